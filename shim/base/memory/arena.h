// The server thread's memory: taken piece by piece through `allocator`, given back all at once.
// A forked child inherits none of it.
#pragma once

#include "shim/base/context.h"
#include "shim/support/allocator.h"

struct arena {
    struct allocator allocator;
    size_t mapped; // bytes taken from the kernel
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *next, *end;
};

// Takes no memory yet.
SERVER_ONLY void arena_start(struct arena *arena);

// Frees everything, and leaves the arena as if just started.
SERVER_ONLY void arena_release(struct arena *arena);

// Has arena_release call `function(argument)` while the memory is still there. The latest is called
// first. False if there is no memory, and then it is never called.
SERVER_ONLY bool arena_on_release(struct arena *arena, void (*function)(void *), void *argument);

// `count` zeroed items of `type`, or NULL.
#define ARENA_NEW(arena, type, count)                                                              \
    ((type *)allocator_array(&(arena)->allocator, (count), sizeof(type)))

// Formatted text; "" if there is no memory.
SERVER_ONLY const char *arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
