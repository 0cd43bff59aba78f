#include "shim/symbols/work.h"

#include "shim/base/io/task.h"

// With the 4 MiB of the cache, this keeps the naming of one report within 12 MiB.
#define MAX_FOR_ONE (7 * MIB)
// Three reports may read debug information at once, and any number may read symbol tables.
#define MAX_FOR_ALL (24 * MIB)

// xz asks for 8 MiB by default, and zstd for 2 MiB a section. Only what is filled is resident.
#define MAX_WINDOWS (14 * MIB)

// Outside a host, every limit on memory is this many times as large.
enum { RAISED = 256 };

static SERVER_STATE size_t mapped_by_all;
static SERVER_STATE bool has_raised_limits;

void work_raise_limits(void) {
    has_raised_limits = true;
}

size_t work_limit(size_t in_a_host) {
    return has_raised_limits ? in_a_host * RAISED : in_a_host;
}

static bool fits(size_t more, size_t before, size_t most) {
    return more <= work_limit(most) && before + more <= work_limit(most) &&
           mapped_by_all + more <= work_limit(MAX_FOR_ALL);
}

static void *grow(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    struct work *work = (struct work *)self;
    struct arena *arena = &work->arena;
    size_t before = arena->mapped, more = new_size - old_size;
    if (!fits(more, before, MAX_FOR_ONE)) {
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
    if (!fits(size, before, MAX_WINDOWS)) {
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
