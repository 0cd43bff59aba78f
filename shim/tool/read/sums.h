// The profiles of all the sources, added up by kind.
#pragma once

#include "shim/support/intern.h"
#include "shim/tool/options.h"
#include "shim/tool/read/catalog.h"

// The figures of PROFILE_COUNTED_BYTES.
struct counted {
    int64_t bytes, error, sampled;
};

struct sum {
    const struct catalog_entry *entry; // or NULL, if no file's name has said
    struct profile *profile;
    size_t programs; // how many of its files are from a PPROF_DIR
    struct counted counted;
    struct span *spans;
    size_t span_count, span_capacity;
};

enum { SUMS_MOST = 32 };

struct sums {
    struct sum items[SUMS_MOST]; // in the catalog's order, once finished
    size_t count;
    bool is_collection;       // there are several, or they are from a directory or a bundle
    const char *latest_crash; // the path of its text, or NULL
    size_t crash_count;

    bool names_comments; // by their process, since the files are of several
    const char *column;  // what the reader must keep of a profile with many
    const char *process; // the glob, or NULL
    bool has_process;
    struct intern processes; // the names that it has been tried on
    struct intern totals;    // the running totals that have been taken
};

struct sums *sums_create(const struct options *options);

// The files of a PPROF_DIR must come newest first: only a program's latest running totals count.
void sums_add(struct sums *sums, struct profile *profile, const char *path,
              const struct catalog_name *name);

// Fails if --process has matched nothing.
void sums_finish(struct sums *sums);
