// The process that prints a tree's summary: see link.h.
//
// It is a copy of the root from before main, which runs only our tasks, and stands outside the tree
// as `time` does. So it still has stderr if the root closes that, execs or is killed, and its
// memory and CPU time are not the tree's. It keeps nothing on disk, and ends when the root has.
#pragma once

#include "shim/output/tree/link.h"

// The root, as the summary begins.
struct collector_root {
    struct link_usage usage;
    int64_t cpu;
    char number[16]; // its pid in /proc, which may be of another namespace
};

// In a copy of the root: closes every descriptor but stderr, and listens. Returns an errno or 0.
SERVER_ONLY int collector_open(const struct collector_root *root);

// Returns once the summary is printed.
SERVER_ONLY void collector_run(void);
