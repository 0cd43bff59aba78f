// Whose samples a profile has.
#pragma once

#include "shim/tool/section.h"

struct process {
    const char *name;
    int64_t pid; // or 0
};

// The name of the executable, or "".
const char *processes_program(const struct profile *profile);

// By the sample's labels, or else `owner`.
struct process processes_of_sample(const struct profile_sample *sample, struct process owner);

struct process_count {
    size_t all;  // that have a share of the column
    double busy; // how many equal ones would divide it as evenly
};

struct process_count processes_count(const struct section *section);

// Adds a comment with each program's share of the column, or each process's if all have one name,
// unless one process has it all and is the one that the heading names. Returns how many processes
// have a share.
size_t processes_add_shares(struct profile *profile, size_t column);
