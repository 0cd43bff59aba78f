// Ways to use memory, of which some leak. A host plays them in real time, and a unit test on a
// clock that it drives. Every leak is allocated by a function whose name starts with `leak`.
//
// The includer defines TAKE(size), RESIZE(block, size) and GIVE(block), as malloc, realloc and
// free.
#pragma once

#include <stdint.h>
#include <stdlib.h>

// In real time, a step takes 20 ms.
enum { STEPS_A_SECOND = 50, MAX_STEPS = 1000, MAX_BLOCKS = 1 << 14 };

// What a seed decides.
static struct {
    size_t block;  // 16 to 64 KiB
    size_t count;  // the blocks of a step: 5 to 10 MiB a second
    size_t period; // 1.5 to 3 s, in steps
    size_t slots;  // of a cache: 40 to 120 MiB
    size_t delay;  // under half a second, in steps
    size_t steps;  // before the question: 10.5 to 16.5 s
} plan;

static size_t below(size_t limit) {
    return (size_t)random() % limit;
}

static void make_plan(unsigned seed) {
    srandom(seed);
    plan.block = (16 + below(48)) << 10;
    plan.count = ((100 + below(100)) << 10) / plan.block + 1;
    plan.period = 75 + below(75);
    plan.slots = ((40 + below(80)) << 20) / plan.block;
    plan.delay = below(25);
    plan.steps = 525 + below(300);
}

static void *volatile last_block;

#define ALLOCATOR(name)                                                                            \
    static __attribute__((noinline, noipa)) void *name(size_t size) {                              \
        return last_block = TAKE(size);                                                            \
    }
ALLOCATOR(leak)
ALLOCATOR(leak_array)
ALLOCATOR(fill)
ALLOCATOR(refresh)
ALLOCATOR(refresh_too)
ALLOCATOR(churn)
ALLOCATOR(load)

static __attribute__((noinline, noipa)) void *leak_by_realloc(void *block, size_t size) {
    return last_block = RESIZE(block, size);
}

typedef void *allocator(size_t size);

// Blocks that come from here have one stack for each allocator and each caller of this.
static __attribute__((noinline, noipa)) void put(void **place, allocator *allocate, size_t size) {
    void *block = allocate ? allocate(size) : NULL;
    GIVE(*place);
    *place = block;
}

static void keep(allocator *allocate, size_t count) {
    while (count-- > 0)
        allocate(plan.block);
}

static size_t bytes_after(size_t step) {
    return (step + 1) * plan.count * plan.block;
}

static void steady(size_t step) {
    (void)step;
    keep(leak, plan.count);
}

static void doubling_by_realloc(size_t step) {
    static void *vector;
    static size_t size = 64;
    while (size < bytes_after(step))
        vector = leak_by_realloc(vector, size *= 2);
}

static void grow_vector(allocator *allocate, size_t needed, size_t percent) {
    static void *vector;
    static size_t size;
    size = needed && size ? size : 24;
    while (size < needed)
        put(&vector, allocate, size = size * percent / 100);
}

static void doubling_by_copy(size_t step) {
    grow_vector(leak_array, bytes_after(step), 200);
}

static void growing_by_half(size_t step) {
    grow_vector(leak_array, bytes_after(step), 150);
}

static void rehashing(size_t step) {
    steady(step);
    doubling_by_copy(step);
}

static void steps(size_t step) {
    keep(leak, step % plan.period == plan.delay ? plan.period * plan.count : 0);
}

static void bursts(size_t step) {
    static size_t done, next;
    if (step < next)
        return;
    next = step + 25 + below(100);
    keep(leak, (next - done) * plan.count);
    done = next;
}

// A map gains entries, and others of them are overwritten. The loop is not to be unrolled.
static void freeing_some(size_t step) {
    static void *entries[MAX_BLOCKS];
    size_t size = plan.block * plan.count;
    for (volatile size_t i = 0; i < 3; i++)
        put(&entries[i < 2 ? 2 * step + i : below(2 * step + 2)], leak, size);
}

static void churning(size_t step) {
    static void *blocks[1024];
    (void)step;
    for (size_t i = 0; i < 16; i++)
        put(&blocks[below(1024)], churn, 1 + below(4 * plan.block));
}

static void churning_large_blocks(size_t step) {
    static void *blocks[32];
    (void)step;
    put(&blocks[below(32)], below(2) ? churn : NULL, (2 + below(14)) << 20);
}

static void sawtooth(size_t step) {
    static void *batch[MAX_BLOCKS];
    static size_t count, next;
    if (step == next) {
        next += plan.period + below(plan.period / 2);
        while (count > 0)
            put(&batch[--count], NULL, 0);
    }
    for (size_t i = 0; i < 2 * plan.count; i++)
        put(&batch[count++], fill, plan.block);
}

static void sawtooth_vector(size_t step) {
    grow_vector(fill, step % plan.period * plan.count * plan.block, 200);
}

// It fills in 1 to 5 s, and then turns over in about 2 s, from the same stack.
static void one_stack_cache(size_t step, int is_random) {
    static void *cache[MAX_BLOCKS];
    static size_t next;
    size_t count = plan.slots / (next < plan.slots ? 50 + 8 * plan.delay : 100) + 1;
    (void)step;
    for (; count-- > 0; next++)
        put(&cache[is_random && next >= plan.slots ? below(plan.slots) : next % plan.slots], fill,
            plan.block);
}

static void first_in_cache(size_t step) {
    one_stack_cache(step, 0);
}

static void random_cache(size_t step) {
    one_stack_cache(step, 1);
}

// It is filled at once, and then refreshed in about 20 s.
static void two_stack_cache(size_t step, int is_random, allocator *other) {
    static void *cache[MAX_BLOCKS];
    static size_t next;
    for (size_t i = 0; step == 0 && i < plan.slots; i++)
        put(&cache[i], fill, plan.block);
    for (; next < step * plan.slots / MAX_STEPS; next++)
        put(&cache[is_random ? below(plan.slots) : next % plan.slots], below(3) ? refresh : other,
            plan.block);
}

static void refreshed_first_in(size_t step) {
    two_stack_cache(step, 0, refresh);
}

static void refreshed_at_random(size_t step) {
    two_stack_cache(step, 1, refresh);
}

static void refreshed_by_two(size_t step) {
    two_stack_cache(step, (int)plan.delay % 2, refresh_too);
}

static void start_up(size_t step) {
    keep(load, step < 100 + 4 * plan.delay ? 2 * plan.count : 0);
    grow_vector(fill, bytes_after(step < plan.period ? step : plan.period), 200);
}

static void beside_churn(size_t step) {
    steady(step);
    churning(step);
    sawtooth(step);
}

// Each path is a stack of its own.
static __attribute__((noinline, noipa)) void churn_by_path(void **place, size_t path) {
    if (path < 2)
        put(place, churn, plan.block);
    else if (path % 2)
        churn_by_path(place, path / 2), last_block = NULL;
    else
        churn_by_path(place, path / 2), last_block = place;
}

// Some of a thousand stacks are busy, and most are rare.
static void beside_many_stacks(size_t step) {
    static void *blocks[MAX_BLOCKS];
    for (size_t i = 0; i < (step ? 2 * plan.count : plan.slots); i++)
        churn_by_path(&blocks[step ? below(plan.slots) : i], below(1 + below(1000)));
    steady(step);
}

static void filled_by_many(size_t step) {
    static void *cache[MAX_BLOCKS];
    static size_t next;
    for (size_t i = 0; step == 0 && i < plan.slots; i++)
        churn_by_path(&cache[i], below(1 + below(200)));
    for (; next < step * plan.slots / MAX_STEPS; next++)
        put(&cache[next], refresh, plan.block);
}

// Of as much as the leak gains in 10 s, all at once.
static void beside_a_drop(size_t step) {
    static void *blocks[MAX_BLOCKS];
    for (size_t i = 0; (step == 0 || step == 2 * plan.period) && i < 500 * plan.count; i++)
        put(&blocks[i], step ? NULL : load, plan.block);
    steady(step);
}

// Four times as fast as the leak.
static void beside_a_long_fall(size_t step) {
    static void *blocks[MAX_BLOCKS];
    for (size_t i = 0; step == 0 && i < MAX_STEPS; i++)
        put(&blocks[i], load, 4 * plan.count * plan.block);
    put(&blocks[step], NULL, 0);
    steady(step);
}

static void beside_a_refreshed_cache(size_t step) {
    refreshed_at_random(step);
    leak(2 * plan.count * plan.block);
}

static const struct pattern {
    const char *name;
    void (*play)(size_t step);
    size_t leaks;     // how many stacks do
    size_t leak_rate; // of each, in plan.count blocks a step
} patterns[] = {
#define PATTERN(name, ...)                                                                         \
    { #name, name, __VA_ARGS__ }
    PATTERN(steady, 1, 1),
    PATTERN(doubling_by_realloc, 1, 1),
    PATTERN(doubling_by_copy, 1, 1),
    PATTERN(growing_by_half, 1, 1),
    PATTERN(rehashing, 2, 1),
    PATTERN(steps, 1, 1),
    PATTERN(bursts, 1, 1),
    PATTERN(freeing_some, 1, 2),
    PATTERN(beside_churn, 1, 1),
    PATTERN(beside_many_stacks, 1, 1),
    PATTERN(beside_a_drop, 1, 1),
    PATTERN(beside_a_long_fall, 1, 1),
    PATTERN(beside_a_refreshed_cache, 1, 2),
    PATTERN(churning, 0, 0),
    PATTERN(churning_large_blocks, 0, 0),
    PATTERN(sawtooth, 0, 0),
    PATTERN(sawtooth_vector, 0, 0),
    PATTERN(first_in_cache, 0, 0),
    PATTERN(random_cache, 0, 0),
    PATTERN(refreshed_first_in, 0, 0),
    PATTERN(refreshed_at_random, 0, 0),
    PATTERN(refreshed_by_two, 0, 0),
    PATTERN(filled_by_many, 0, 0),
    PATTERN(start_up, 0, 0),
};
