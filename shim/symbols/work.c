#include "shim/symbols/work.h"

#include "shim/base/task.h"

// The heaviest reading leaves room for the others.
#define MOST_FOR_ALL (44 * MIB)
#define MOST_FOR_ONE (32 * MIB)

static SERVER_STATE size_t mapped_by_all;

static void *grow(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    struct arena *arena = &((struct work *)self)->arena;
    size_t before = arena->mapped, more = new_size - old_size;
    if (more > MOST_FOR_ONE || before + more > MOST_FOR_ONE || mapped_by_all + more > MOST_FOR_ALL)
        return NULL;
    block = arena->allocator.grow(&arena->allocator, block, old_size, new_size);
    mapped_by_all += arena->mapped - before;
    return block;
}

void work_start(struct work *work, int64_t deadline) {
    *work = (struct work){.allocator = {.grow = grow, .pace = task_pace},
                          .texts = text_table(&work->allocator),
                          .deadline = deadline};
    arena_start(&work->arena);
}

void work_end(struct work *work) {
    mapped_by_all -= work->arena.mapped;
    arena_release(&work->arena);
}

bool work_continues(struct work *work) {
    task_pace();
    if (clock_coarse() > work->deadline)
        work->is_late = true;
    return !work->is_late && !work->allocator.failed;
}
