// The time and memory that one reading of a module may spend.
//
// Files are not trusted, so every loop over their contents calls work_step: that lets other tasks
// run, and ends the loop once the budget is gone.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/symbols/text.h"

#include <stdint.h>

struct work {
    struct allocator allocator; // refuses what is over the budget
    struct arena arena;
    struct arena windows; // for decompressors, with a budget of its own
    struct intern texts;
    int64_t deadline;
    unsigned steps;
    unsigned halvings; // how often the caches of blocks are halved, in a retry after running out
    bool is_late;
    bool is_over_budget; // of memory
    bool is_disturbed;   // a read failed that may succeed another time
};

// For pprofshim-report, which has no host to spare. Call it before any work is started.
SERVER_ONLY void work_raise_limits(void);

// A limit on memory, raised if the limits have been.
SERVER_ONLY size_t work_limit(size_t in_a_host);

SERVER_ONLY void work_start(struct work *work, int64_t deadline, unsigned halvings);

// Memory for a decompressor, or NULL.
SERVER_ONLY void *work_take_window(struct work *work, size_t size);

// Frees everything that came from its allocator.
SERVER_ONLY void work_end(struct work *work);

// True once time or memory has run out, or a read was disturbed: what was found since may be less
// than the files hold.
SERVER_ONLY static inline bool work_fell_short(const struct work *work) {
    return work->is_late || work->is_disturbed || work->allocator.failed;
}

// Lets other tasks run. False if time or memory has run out.
SERVER_ONLY bool work_continues(struct work *work);

// As work_continues, for the inside of a tight loop.
SERVER_ONLY static inline bool work_step(struct work *work) {
    enum { STEPS_BETWEEN_CHECKS = 512 };
    return ++work->steps % STEPS_BETWEEN_CHECKS ? !work->is_late : work_continues(work);
}

#define WORK_NEW(work, type, count)                                                                \
    ((type *)allocator_array(&(work)->allocator, (count), sizeof(type)))
