// In the collector: the tree's profiles, added up in bounded memory. The peak is no sum, but that
// of the process whose heap was largest.
#pragma once

#include "shim/output/tree/census.h"
#include "shim/support/buffer.h"

struct sum {
    struct profile *profile; // or NULL. Some of its locations are for binaries.h to name.
    int64_t total;
    int64_t pid; // of the peak's process
    char name[LINK_NAME_SIZE];
};

// `bytes` are a profile in the form that members send, and are not trusted.
SERVER_ONLY void sums_add(enum link_section section, const struct buffer *bytes,
                          const struct census_process *process);

// After this nothing is added, and the sums may be read.
SERVER_ONLY void sums_close(void);
SERVER_ONLY struct sum *sums_get(enum link_section section);
