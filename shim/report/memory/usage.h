// The kernel's totals of memory use and its limits, in bytes, and its count of CPU throttling. All
// but one are cheap, and none yields.
#pragma once

#include "shim/base/context.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

// Each of these is 0 if /proc can't say.
SERVER_ONLY int64_t usage_resident(void);
SERVER_ONLY int64_t usage_anonymous(void); // resident, and neither a file's nor shared
SERVER_ONLY int64_t usage_highest_resident(void);
SERVER_ONLY int64_t usage_swapped(void);
SERVER_ONLY int64_t usage_machine_total(void);
// Each page is divided among those that share it. It holds up mmap while the kernel counts pages.
SERVER_ONLY int64_t usage_proportional(void);

// Of a process's cgroup and those above it, the one with the lowest limit.
struct usage_cgroup {
    int64_t limit; // 0 if none has one
    const struct usage_version *version;
    char directory[PATH_MAX];
};

SERVER_ONLY void usage_find_cgroup(struct usage_cgroup *cgroup);

// The same, from the text of /proc/PID/cgroup and the directory where cgroups are mounted.
SERVER_ONLY void usage_find_cgroup_in(struct usage_cgroup *cgroup, const char *membership,
                                      const char *root);

// What all of its processes use, less the file cache, which the kernel drops before it kills.
SERVER_ONLY int64_t usage_of_cgroup(const struct usage_cgroup *cgroup);

// Of the cgroup with the lowest quota of CPU time, since it was made. Zeros if none has one.
struct usage_throttling {
    double cores;
    int64_t periods, throttled;
};

SERVER_ONLY struct usage_throttling usage_throttling(void);
