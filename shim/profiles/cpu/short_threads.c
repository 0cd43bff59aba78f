#include "shim/profiles/cpu/short_threads.h"

#include "shim/process/gate.h"

#include <sys/prctl.h>

// Once every pool is taken, a new start routine shares another's.
enum { POOLS = 128 };

// Both totals only rise, so the time between them is a stretch like that of a thread's clock.
static struct time_pool {
    _Atomic uintptr_t routine;
    _Atomic int64_t deposited, withdrawn;
    _Atomic uint64_t name[2];
    _Atomic bool is_named;
} pools[POOLS];

static struct time_pool *pool_of(const struct thread *thread) {
    uintptr_t routine = (uintptr_t)thread->routine;
    struct time_pool *pool = NULL;
    for (size_t step = 0; step < POOLS; step++) {
        pool = &pools[(hash_word(0, routine) + step) % POOLS];
        uintptr_t owner = 0;
        if (atomic_compare_exchange_strong(&pool->routine, &owner, routine) || owner == routine)
            break;
    }
    return pool;
}

static struct stretch withdraw(struct time_pool *pool) {
    int64_t from = pool->withdrawn, to;
    do
        to = pool->deposited;
    while (!atomic_compare_exchange_weak(&pool->withdrawn, &from, to));
    return (struct stretch){from, to};
}

void short_threads_deposit(const struct thread *thread, struct stretch stretch) {
    struct time_pool *pool = pool_of(thread);
    // The name is for time that gets no sample. One thread's will do until that is flushed.
    if (!pool->is_named) {
        uint64_t name[2] = {0};
        KERNEL(prctl, PR_GET_NAME, name);
        pool->name[0] = name[0];
        pool->name[1] = name[1];
        pool->is_named = true;
    }
    pool->deposited += stretch.to - stretch.from;
}

struct stretch short_threads_withdraw(const struct thread *thread) {
    return withdraw(pool_of(thread));
}

void short_threads_flush(void) {
    for (struct time_pool *pool = pools; pool < pools + POOLS; pool++) {
        if (pool->withdrawn == pool->deposited)
            continue;
        stack_id stack = short_threads_unsampled_stack(pool->routine);
        pool->is_named = false;
        recordings_charge(RECORDINGS_CPU, withdraw(pool),
                          (uint64_t[]){pool->name[0], pool->name[1]}, stack);
        stacks_release(stack);
    }
}

stack_id short_threads_unsampled_stack(uintptr_t routine) {
    struct local_outside outside;
    const struct module *module = NULL;
    if (routine && gate_enter(GATE_UNLOAD, &outside)) {
        module = modules_find(routine);
        gate_leave(GATE_UNLOAD, outside);
    }
    frame frames[] = {FRAME_NOT_SAMPLED, frame_in(module, routine)};
    // A library that can be unloaded may not be the one that the routine was in.
    return stacks_intern(frames, module && module->is_permanent ? 2 : 1);
}

void short_threads_after_fork(void) {
    for (struct time_pool *pool = pools; pool < pools + POOLS; pool++)
        if (pool->withdrawn != pool->deposited)
            pool->withdrawn = pool->deposited;
}
