#include "shim/symbols/work.h"

#include "shim/base/io/task.h"

// With the 4 MiB of the cache, this keeps the naming of one report within 12 MiB.
#define MAX_FOR_ONE (7 * MIB)
// Three reports may read debug information at once, and any number may read symbol tables.
#define MAX_FOR_ALL (24 * MIB)

// xz asks for 8 MiB by default, and zstd for 2 MiB a section. Only what is filled is resident.
#define MAX_WINDOWS (14 * MIB)

static SERVER_STATE size_t mapped_by_all;

static void *grow(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    struct work *work = (struct work *)self;
    struct arena *arena = &work->arena;
    size_t before = arena->mapped, more = new_size - old_size;
    if (more > MAX_FOR_ONE || before + more > MAX_FOR_ONE || mapped_by_all + more > MAX_FOR_ALL) {
        work->is_over_budget = true;
        return NULL;
    }
    block = arena->allocator.grow(&arena->allocator, block, old_size, new_size);
    mapped_by_all += arena->mapped - before;
    return block;
}

void work_start(struct work *work, int64_t deadline, unsigned halvings) {
    *work = (struct work){.allocator = {.grow = grow, .pace = task_pace},
                          .texts = text_table(&work->allocator),
                          .deadline = deadline,
                          .halvings = halvings};
    arena_start(&work->arena);
    arena_start(&work->windows);
}

void *work_take_window(struct work *work, size_t size) {
    size_t before = work->windows.mapped;
    if (size > MAX_WINDOWS || before + size > MAX_WINDOWS || mapped_by_all + size > MAX_FOR_ALL) {
        work->allocator.failed = true;
        return NULL;
    }
    void *window = ARENA_NEW(&work->windows, char, size);
    mapped_by_all += work->windows.mapped - before;
    return window;
}

void work_end(struct work *work) {
    mapped_by_all -= work->arena.mapped + work->windows.mapped;
    arena_release(&work->windows);
    arena_release(&work->arena);
}

bool work_continues(struct work *work) {
    task_pace();
    if (clock_coarse() > work->deadline)
        work->is_late = true;
    return !work->is_late && !work->allocator.failed;
}
