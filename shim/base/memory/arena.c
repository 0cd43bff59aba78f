#include "shim/base/memory/arena.h"

#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// Small pieces share a block. A large one has its own, so that growing it leaves no copy behind.
#define FIRST_BLOCK (36 * KIB)
#define SHARED_BLOCK (256 * KIB)
#define LARGE (32 * KIB)
#define LARGEST (4 * GIB)

struct arena_block {
    struct arena_block *next;
    size_t size;
    alignas(max_align_t) char bytes[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*function)(void *);
    void *argument;
};

static void *add_block(struct arena *arena, size_t size) {
    struct arena_block *block = pages_map(sizeof *block + size, PAGES_NOT_INHERITED);
    if (!block)
        return NULL;
    *block = (struct arena_block){arena->blocks, sizeof *block + size};
    arena->blocks = block;
    arena->mapped += block->size;
    return block->bytes;
}

static void *grow_block(struct arena *arena, const void *bytes, size_t size) {
    struct arena_block **link = &arena->blocks;
    while ((*link)->bytes != bytes)
        link = &(*link)->next;
    struct arena_block *block = pages_grow(*link, (*link)->size, sizeof *block + size);
    if (!block)
        return NULL;
    arena->mapped += sizeof *block + size - block->size;
    block->size = sizeof *block + size;
    *link = block;
    return block->bytes;
}

static void *take(struct arena *arena, size_t size) {
    if (size >= LARGE)
        return add_block(arena, size);
    size = (size + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (!arena->next || size > (size_t)(arena->end - arena->next)) {
        size_t capacity = (arena->next ? SHARED_BLOCK : FIRST_BLOCK) - sizeof(struct arena_block);
        char *bytes = add_block(arena, capacity);
        if (!bytes)
            return NULL;
        arena->next = bytes;
        arena->end = bytes + capacity;
    }
    arena->next += size;
    return arena->next - size;
}

static void *grow(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    struct arena *arena = (struct arena *)self;
    if (new_size > LARGEST)
        return NULL;
    if (block && old_size >= LARGE)
        return grow_block(arena, block, new_size);
    void *larger = take(arena, new_size);
    if (larger && block)
        memcpy(larger, block, old_size);
    return larger;
}

void arena_start(struct arena *arena) {
    *arena = (struct arena){.allocator = {.grow = grow, .pace = task_pace}};
}

bool arena_on_release(struct arena *arena, void (*function)(void *), void *argument) {
    struct arena_cleanup *cleanup = ARENA_NEW(arena, struct arena_cleanup, 1);
    if (!cleanup)
        return false;
    *cleanup = (struct arena_cleanup){arena->cleanups, function, argument};
    arena->cleanups = cleanup;
    return true;
}

void arena_release(struct arena *arena) {
    for (const struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->function(cleanup->argument);
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        pages_unmap(block, block->size);
    }
    arena_start(arena);
}

const char *arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : ARENA_NEW(arena, char, (size_t)length + 1);
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}
