#include "shim/report/waits/long_holds.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/base/libc.h"
#include "shim/process/peek.h"
#include "shim/profiles/stalls/stall_log.h"
#include "shim/profiles/waits/contention.h"
#include "shim/stack/capture.h"
#include "shim/support/extremes.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_HOLDS = 16 };

// Each holds both of its stacks.
static SERVER_STATE struct hold {
    struct stall stall; // its lock is 0 if this hold is unused
    int64_t held_since; // before `stall.began`, if the process has been stopped since
    int64_t awaited_at; // when it was last seen to have waiters
    int64_t looked_at;
    stack_id latest; // where the holder was then
    int64_t time_in_latest;
} holds[MAX_HOLDS];

int64_t long_holds_threshold(void) {
    return settings.stall && settings.history && settings.mutex_fraction
               ? larger(settings.stall, CONTENTION_LONG_HOLD)
               : 0;
}

static void log_until(const struct hold *hold, int64_t end, bool is_ongoing) {
    struct stall stall = hold->stall;
    stall.length = end - stall.began;
    stall.is_ongoing = is_ongoing;
    // The holder is taken to have stayed where it was last seen.
    if (stall.stack == hold->latest)
        stall.time_in_stack += end - hold->looked_at;
    if (stall.length >= larger(settings.stall, CONTENTION_LONG_HOLD))
        stall_log_put(&stall);
}

static void end_hold(struct hold *hold, int64_t end) {
    log_until(hold, end, false);
    stacks_release(hold->stall.stack);
    stacks_release(hold->latest);
    *hold = (struct hold){0};
}

// A waiter for a GIL tries again every few milliseconds, so one point may miss it. If the waiters
// have given up, the stall ended when they were last seen.
static void follow(struct hold *hold, bool is_awaited) {
    const void *lock = (const void *)hold->stall.lock;
    int64_t held_since = contention_held_since(lock), length = contention_take_long_hold(lock);
    int64_t now = clock_now();
    bool was_stopped = task_resumed_at() > hold->stall.began;
    if (length && !was_stopped)
        return end_hold(hold, larger(hold->held_since + length, hold->awaited_at));
    if (was_stopped || held_since != hold->held_since ||
        (!is_awaited && now - hold->awaited_at > CONTENTION_LONG_HOLD))
        return end_hold(hold, hold->awaited_at);
    if (is_awaited)
        log_until(hold, hold->awaited_at = now, true);
}

void long_holds_catch_up(const struct table *awaited) {
    for (struct hold *hold = holds; hold < holds + MAX_HOLDS; hold++)
        if (hold->stall.lock)
            follow(hold, table_find(awaited, hold->stall.lock));
}

static struct hold *find(uintptr_t lock) {
    for (struct hold *hold = holds; hold < holds + MAX_HOLDS; hold++)
        if (hold->stall.lock == lock)
            return hold;
    return NULL;
}

static void replace_stack(stack_id *held, stack_id stack) {
    stacks_hold(stack);
    stacks_release(*held);
    *held = stack;
}

// The stall gets the stack in which the holder has stayed longest.
static void note_stack(struct hold *hold, stack_id stack, int64_t now) {
    if (stack != hold->latest)
        hold->time_in_latest = 0;
    replace_stack(&hold->latest, stack);
    hold->time_in_latest += now - hold->looked_at;
    hold->looked_at = now;
    if (stack == hold->stall.stack) {
        hold->stall.time_in_stack = larger(hold->stall.time_in_stack, hold->time_in_latest);
    } else if (hold->time_in_latest > hold->stall.time_in_stack) {
        replace_stack(&hold->stall.stack, stack);
        hold->stall.time_in_stack = hold->time_in_latest;
    }
}

// One whose stack ongoing.c has found.
static const struct thread *find_waiter(const void *lock) {
    struct thread_wait note;
    const struct thread *thread = threads_first();
    while (thread && !(thread->state == THREAD_STARTED && wait_copy_note(thread, &note) &&
                       note.object == (uintptr_t)lock && thread->long_wait.since == note.since))
        thread = thread->next;
    return thread;
}

// A compiler may unroll the loop that starts a pool, which gives each thread another creator's
// stack.
static bool are_siblings(const struct thread *one, const struct thread *other) {
    return one->routine == other->routine && (one->creator_stack == other->creator_stack ||
                                              llabs(one->began - other->began) < SECOND);
}

// In some pools one thread waits for work with a lock held, and the rest wait for the lock. A futex
// does not say who holds it, so then any thread of the pool that is parked elsewhere may.
static bool is_idle_pool(const void *lock, enum wait_kind kind, pid_t holder,
                         const struct thread_snapshot *seen) {
    bool may_be = seen ? seen->idle == IDLE_YES : kind == WAIT_FUTEX;
    const struct thread *waiter = may_be ? find_waiter(lock) : NULL;
    for (const struct thread *thread = threads_first(); waiter && thread; thread = thread->next) {
        struct thread_wait note;
        if (thread->state == THREAD_STARTED && are_siblings(thread, waiter) &&
            (seen ? thread->id == holder
                  : wait_copy_note(thread, &note) && note.kind == WAIT_FUTEX &&
                        note.object != (uintptr_t)lock))
            return true;
    }
    return false;
}

// Such a lock may change hands among other processes, where we don't see it.
static bool is_shared(const void *lock, enum wait_kind kind) {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    if (kind == WAIT_MUTEX)
        return peek_copy((uintptr_t)lock, &mutex, sizeof mutex) && libc_mutex_is_shared(&mutex);
    return wait_is_for_lock(kind) && peek_copy((uintptr_t)lock, &rwlock, sizeof rwlock) &&
           libc_rwlock_is_shared(&rwlock);
}

void long_holds_see(const void *lock, enum wait_kind kind, int64_t held_since, pid_t holder,
                    const struct thread_snapshot *seen) {
    struct hold *hold = find((uintptr_t)lock);
    holder = seen ? holder : 0;
    int64_t now = clock_now(), began = larger(held_since, task_resumed_at());
    if (!hold && long_holds_threshold() && (seen || !is_shared(lock, kind)) &&
        !is_idle_pool(lock, kind, holder, seen) && (hold = find(0))) {
        contention_take_long_hold(lock);
        *hold = (struct hold){{kind == WAIT_GIL ? STALL_GIL : STALL_LOCK, holder, (uintptr_t)lock,
                               began, .stack = capture_made_up(FRAME_NO_STACK)},
                              held_since,
                              now,
                              .looked_at = began};
    }
    // A lock that has just changed hands says nothing of this hold.
    if (!hold || hold->stall.thread != holder || hold->held_since != contention_held_since(lock))
        return;
    if (seen)
        memcpy(hold->stall.thread_name, seen->name, sizeof seen->name);
    const struct thread *waiter = seen ? NULL : find_waiter(lock);
    stack_id stack = seen ? seen->stack : waiter ? waiter->long_wait.stack : 0;
    if (stack)
        note_stack(hold, stack, now);
    log_until(hold, now, true);
}
