// Reads a stack that may be corrupt, or not a stack at all.
#pragma once

#include "shim/base/probe.h"
#include "shim/process/threads.h"

// A leaf function may keep things this far below the stack pointer.
enum { READER_RED_ZONE = 128 };

struct reader {
    struct thread_stack stack;
    uintptr_t floor, span; // known to be mapped; everything else is probed
    struct probe probe;
};

// Tells the reader of a true stack pointer. If it is in the thread's stack, all above it is mapped.
SIGNAL_SAFE static inline void reader_anchor(struct reader *reader, uintptr_t sp) {
    if (sp >= reader->stack.low + READER_RED_ZONE && sp + sizeof sp < reader->stack.high) {
        reader->floor = sp - READER_RED_ZONE;
        reader->span = reader->stack.high - sizeof sp - reader->floor;
    }
}

SIGNAL_SAFE __attribute__((no_sanitize("address", "thread", "alignment"))) static inline bool
reader_word(struct reader *reader, uintptr_t address, uintptr_t *word) {
    if (unlikely(address - reader->floor >= reader->span)) {
        uintptr_t copy = 0;
        bool is_read = probe_read(&reader->probe, address, &copy, sizeof copy);
        *word = copy;
        return is_read;
    }
    *word = *(const volatile uintptr_t *)address;
    return true;
}
