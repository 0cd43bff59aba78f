// The profiles that the shim writes, by the names of their files and routes. The library's own
// table, report/kinds/kinds.c, would bring every recorder into the tool.
#pragma once

#include "encoder/profile.h"

struct catalog_entry {
    const char *name, *route; // the second if it differs
    const char *column;       // the one to show
    size_t column_count;
    bool is_timed; // one process's files add up; the others are running totals
    bool is_part;  // of another profile in the same bundle, so it is shown only on request
};

// In the order of a report. Ends with a row of zeros.
extern const struct catalog_entry catalog[];

// By name or route, in any letter case. NULL if there is none.
const struct catalog_entry *catalog_find(const char *name);

bool catalog_fits(const struct catalog_entry *entry, const struct profile *profile);

// What the name of a file or a route says.
struct catalog_name {
    const struct catalog_entry *entry; // the profile that it starts with, or NULL
    enum {
        NAME_OTHER,
        NAME_IN_BUNDLE,    // cpu.pb.gz
        NAME_IN_DIRECTORY, // cpu-PID-STAMP.pb.gz
        NAME_OF_CRASH,     // crash-PID-STAMP.txt
    } form;
    int64_t pid;       // or 0
    const char *stamp; // or ""
};

struct catalog_name catalog_read_name(const char *path);
