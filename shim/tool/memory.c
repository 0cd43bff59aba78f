#include "shim/tool/memory.h"

#include "shim/tool/message.h"

static __typeof__(((struct allocator *)0)->grow) arena_grow;

static void *grow_or_fail(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    if (new_size > 2 * GIB || ((struct arena *)self)->mapped + new_size - old_size > 2 * GIB)
        message_fail("the sources need over 2 GiB of memory, which is the limit");
    void *grown = arena_grow(self, block, old_size, new_size);
    if (!grown)
        message_fail("out of memory");
    return grown;
}

void memory_start(struct arena *arena) {
    arena_start(arena);
    arena_grow = arena->allocator.grow;
    arena->allocator.grow = grow_or_fail;
}

struct arena *memory_lasting(void) {
    static struct arena lasting;
    if (!lasting.allocator.grow)
        memory_start(&lasting);
    return &lasting;
}
