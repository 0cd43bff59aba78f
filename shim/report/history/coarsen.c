#include "shim/report/history/coarsen.h"

#include "shim/base/clock.h"
#include "shim/process/gate.h"
#include "shim/runtimes/functions.h"
#include "shim/stack/cfi.h"
#include "shim/support/extremes.h"
#include "shim/support/hash.h"
#include "shim/support/table.h"

#include <string.h>

// A path is a hash of some frames, from the root. It ends at an address, or in a whole function.
struct work {
    struct counters *table;
    int64_t grain;
    struct table paths;   // the milliseconds that each has
    struct table offsets; // by a native frame: 1 plus its offset in its function
    frame *frames;        // one stack, leaf first
    size_t depth;
};

// Where a change is to go.
struct target {
    stack_id stack; // held
    struct counters_label label;
    size_t first; // the first change that goes there, whose label is the one that counts
};

static uint32_t find_offset(frame of) {
    struct local_outside outside;
    if (!gate_enter(GATE_UNLOAD, &outside))
        return 0;
    uintptr_t address = frame_address(of);
    uintptr_t start = modules_confirm(frame_module_id(of), address)
                          ? cfi_function_at(frame_module(of), address).start
                          : 0;
    gate_leave(GATE_UNLOAD, outside);
    return start ? (uint32_t)(address - start) : 0;
}

// The frame that stands for all of its function. Code with no unwind entry stands for itself.
static frame function_of(struct work *work, frame of) {
    uint32_t *offset = frame_module_id(of) ? table_put(&work->offsets, of) : NULL;
    if (offset && !*offset)
        *offset = 1 + find_offset(of);
    return offset ? of - (*offset - 1) : functions_at_line(of, 0);
}

static uint64_t path_into(struct work *work, uint64_t path, frame of) {
    return hash_word(~path, function_of(work, of));
}

static void add_time(struct work *work, uint64_t path, const struct change *change) {
    uint32_t *time = table_put(&work->paths, path);
    if (time)
        *time = (uint32_t)smaller(*time + change->values[COUNTERS_AMOUNT] / MILLISECOND, INT32_MAX);
}

static bool is_common(const struct work *work, uint64_t path) {
    const uint32_t *time = table_find(&work->paths, path);
    return time && *time * MILLISECOND >= work->grain;
}

static const struct counters_row *read_row(struct work *work, const struct change *change) {
    const struct counters_row *row = counters_get(work->table, change->id);
    work->depth =
        change->id < COUNTERS_LIMIT ? stacks_read(row->stack, work->frames, frame_max_depth()) : 0;
    return row;
}

static void add_to_addresses(struct work *work, const struct change *change) {
    read_row(work, change);
    uint64_t path = 0;
    for (size_t i = work->depth; i-- > 0;)
        add_time(work, path = hash_word(path, work->frames[i]), change);
}

// Finding a function is slow, and is needed only under a common path.
static void add_to_functions(struct work *work, const struct change *change) {
    read_row(work, change);
    uint64_t path = 0;
    for (size_t i = work->depth; i-- > 0 && (!path || is_common(work, path));) {
        add_time(work, path_into(work, path, work->frames[i]), change);
        path = hash_word(path, work->frames[i]);
    }
}

// A neighbour's time counts twice, since it may have been kept at a finer grain.
static void add_all(struct work *work, void (*add)(struct work *, const struct change *),
                    const struct change *changes, size_t count,
                    const struct intervals_reader neighbours[2]) {
    for (size_t i = 0; i < count; i++)
        add(work, &changes[i]);
    for (size_t side = 0; side < 2; side++) {
        for (struct intervals_reader in = neighbours[side]; intervals_next(&in);) {
            in.change.values[COUNTERS_AMOUNT] *= 2;
            add(work, &in.change);
        }
    }
}

// For the stack that has just been read. The caller holds the result.
static stack_id cut_stack(struct work *work, bool *has_lost) {
    frame *leaf = work->frames + work->depth;
    uint64_t path = 0;
    for (; leaf > work->frames && is_common(work, hash_word(path, leaf[-1])); leaf--)
        path = hash_word(path, leaf[-1]);
    if (leaf > work->frames && is_common(work, path_into(work, path, leaf[-1]))) {
        leaf--;
        *leaf = function_of(work, *leaf);
    }
    if (leaf > work->frames) {
        *--leaf = FRAME_OTHER_STACKS;
        *has_lost = true;
    }
    return stacks_intern(leaf, (size_t)(work->frames + work->depth - leaf));
}

bool coarsen(struct counters *table, uint64_t essential, struct change *changes, size_t count,
             int64_t grain, const struct intervals_reader neighbours[2]) {
    struct arena arena;
    arena_start(&arena);
    struct work work = {table, grain, .paths.allocator = &arena.allocator,
                        .offsets.allocator = &arena.allocator,
                        .frames = ARENA_NEW(&arena, frame, frame_max_depth())};
    struct target *targets = ARENA_NEW(&arena, struct target, count);
    struct table firsts = {.allocator = &arena.allocator};
    bool has_lost = false;
    if (!arena.allocator.failed) {
        add_all(&work, add_to_addresses, changes, count, neighbours);
        add_all(&work, add_to_functions, changes, count, neighbours);
    }
    for (size_t i = 0; i < count && !arena.allocator.failed; i++) {
        struct counters_label label = read_row(&work, &changes[i])->label;
        struct counters_label bare = {{label.words[0] & essential}};
        stack_id stack = work.depth ? cut_stack(&work, &has_lost) : 0;
        uint32_t *first = table_put(&firsts, bare.words[0] << 32 | stack);
        if (first && !*first)
            *first = (uint32_t)i + 1;
        targets[i] = (struct target){stack, label, first ? *first - 1 : i};
        if (memcmp(&targets[targets[i].first].label, &label, sizeof label) != 0)
            targets[targets[i].first].label = bare;
    }
    for (size_t i = 0; targets && i < count; i++) {
        if (targets[i].stack)
            changes[i].id = counters_id(table, targets[i].stack, targets[targets[i].first].label);
        stacks_release(targets[i].stack);
    }
    arena_release(&arena);
    return has_lost;
}
