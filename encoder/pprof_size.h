// An upper bound on the bytes that pprof_write makes of some of a profile's samples, before
// compression. It is kept up as samples are added, so that a caller can stop at a limit.
#pragma once

#include "encoder/profile.h"
#include "encoder/support/intern.h"

struct pprof_size {
    size_t samples; // to be read

    const struct profile *profile;
    bool takes_any_values;
    size_t bytes, frames, locations;
    bool *has_location;
    struct intern strings;
    struct index functions;
};

// With `takes_any_values`, the bound holds however the samples' values grow. False if there is no
// memory.
bool pprof_size_prepare(struct pprof_size *size, const struct profile *profile,
                        bool takes_any_values);

// Begins each count, with what is written whichever samples are.
void pprof_size_restart(struct pprof_size *size);

void pprof_size_add_sample(struct pprof_size *size, const struct profile_sample *sample);

// For a sample that is not in the profile yet, and takes at most `bytes`.
void pprof_size_add_other(struct pprof_size *size, size_t bytes);

size_t pprof_size_bytes(const struct pprof_size *size);
