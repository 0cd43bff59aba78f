#include "shim/report/waits/ongoing.h"

#include "shim/base/io/task.h"
#include "shim/profiles/cpu/sampler.h"
#include "shim/profiles/threads/all_threads.h"
#include "shim/profiles/threads/observer.h"
#include "shim/report/waits/lock_names.h"
#include "shim/report/waits/long_holds.h"
#include "shim/stack/capture.h"
#include "shim/support/extremes.h"
#include "shim/support/table.h"

// A shorter wait, or hold, is left to be counted when it ends.
#define LONG_WAIT (50 * MILLISECOND)

// How long a lock must have been held for the history to charge the holder. It waits longer before
// it settles for FRAME_NO_HOLDER, since the unlock would give a name.
#define LONG_HOLD (2 * SECOND)
#define LONG_UNKNOWN_HOLD (10 * SECOND)

// So many threads that wait alike are a pool. Conditions are seldom used for anything else.
enum { SMALLEST_POOL = 8, SMALLEST_POOL_ON_CONDITIONS = 3 };

// Only its stack shows that one of a crowd waits for a lock. It is unwound once it has waited this
// long for each thread in the crowd, which bounds the cost of a large pool whose threads take
// turns.
#define WAIT_FOR_EACH (10 * MILLISECOND)

// A point of the history unwinds only so many threads. The rest wait for a later point or a
// request.
enum { WAITERS_AT_A_POINT = 128, HOLDERS_AT_A_POINT = 16 };

// A point checks that a thread has not run each time that its wait has grown by this part.
enum { CHECKED_PART = 8 };

struct survey {
    bool is_for_history;
    size_t unwound;
    struct arena arena;
    struct table crowds; // how many threads wait alike, by crowd_of
    struct table locks; // the kind of wait, by the address of each lock that has been held for long
    struct ongoing_pools pools;
};

// Threads with the same start routine, at the same depth, almost surely have the same stack. That
// takes no unwinding to find out, so thousands of idle threads cost little.
static uint64_t crowd_of(const struct thread *thread, const struct thread_wait *note) {
    return hash_word(hash_word((uintptr_t)thread->routine, note->function),
                     (uintptr_t)thread->handle - note->registers.sp);
}

static bool copy_note(const struct thread *thread, struct thread_wait *note) {
    return thread->state == THREAD_STARTED && wait_copy_note(thread, note) &&
           wait_is_for_thread(note->kind) && !note->is_nested;
}

static bool may_unwind(const struct survey *survey) {
    return !survey->is_for_history || survey->unwound < WAITERS_AT_A_POINT;
}

// The waiter's stack, which is not held. It is 0 unless the thread is blocked in that wait, and has
// not left it by longjmp. The answer stays true until the thread runs.
static stack_id find_waiter(struct survey *survey, struct thread *thread,
                            const struct thread_wait *note) {
    task_pace();
    struct thread_long_wait *seen = &thread->long_wait;
    int64_t now = clock_coarse();
    bool is_known = seen->since == note->since;
    if (survey->is_for_history && is_known && seen->stack &&
        now - seen->checked < (now - note->since) / CHECKED_PART)
        return seen->stack;
    if ((!is_known && !may_unwind(survey)) || !threads_pin(thread))
        return 0;
    int64_t cpu_time = observer_look(thread).cpu_time;
    if (!is_known || seen->cpu_time != cpu_time) {
        survey->unwound++;
        stacks_release(seen->stack);
        *seen = (struct thread_long_wait){note->since, cpu_time,
                                          .stack = thread_snapshot_waiter(thread, note)};
    }
    seen->checked = now;
    stack_id stack = seen->stack;
    threads_unpin(thread);
    return stack;
}

static enum lock_names_kind judge(const struct thread_wait *note, stack_id stack) {
    stacks_hold(stack);
    enum lock_names_kind kind = lock_names_judge(note->kind, stack);
    stacks_release(stack);
    return kind;
}

static bool is_in_pool(struct survey *survey, struct thread *thread, const struct thread_wait *note,
                       int64_t now) {
    const uint32_t *crowd = table_find(&survey->crowds, crowd_of(thread, note));
    if (!crowd ||
        *crowd < (note->kind == WAIT_CONDITION ? SMALLEST_POOL_ON_CONDITIONS : SMALLEST_POOL))
        return false;
    if ((note->kind != WAIT_FUTEX && note->kind != WAIT_SEMAPHORE) ||
        now - note->since < *crowd * WAIT_FOR_EACH || thread->long_wait.idle_since == note->since)
        return true;
    // The history reads no symbols for what is most likely a pool. It goes on with a wait that a
    // request has begun to count.
    if (survey->is_for_history && note->kind == WAIT_FUTEX && note->is_timed)
        return thread->wait_counted_until <= note->since;
    stack_id stack = find_waiter(survey, thread, note);
    if (stack && judge(note, stack) != LOCK_NAMES_NO_LOCK)
        return false;
    // If the record has been reused while we yielded, this matches no wait of its new thread.
    thread->long_wait.idle_since = stack ? note->since : 0;
    return true;
}

// A futex wait may only look like one for a lock: see hooks/syscall.c. A young wait is taken at its
// word, since some waiters try again every few milliseconds, as those for a GIL do.
static void note_lock(struct survey *survey, const struct thread_wait *note, stack_id stack) {
    if (!settings.mutex_fraction || !wait_has_holder(note->kind, note->is_timed) ||
        clock_now() - contention_held_since((const void *)note->object) < LONG_WAIT ||
        (note->kind == WAIT_FUTEX && (!stack || judge(note, stack) != LOCK_NAMES_ONE_FUTEX)))
        return;
    uint32_t *kind = table_put(&survey->locks, note->object);
    if (kind)
        *kind = (uint32_t)note->kind;
}

static void look_at(struct survey *survey, struct thread *thread, int64_t now) {
    struct thread_wait note;
    if (!copy_note(thread, &note))
        return;
    if (now - note.since < LONG_WAIT)
        return note_lock(survey, &note, 0);
    if (is_in_pool(survey, thread, &note, now)) {
        survey->pools.threads++;
        survey->pools.time += now - larger(note.since, thread->wait_counted_until);
        return;
    }
    stack_id stack = find_waiter(survey, thread, &note);
    if (stack && settings.block_rate)
        wait_count_so_far(thread, &note, stack);
    if (stack || !may_unwind(survey))
        note_lock(survey, &note, stack);
}

// Records are never unmapped, so a thread is pinned only if its stack is to be read.
static void take_survey(struct survey *survey) {
    arena_start(&survey->arena);
    survey->crowds.allocator = survey->locks.allocator = &survey->arena.allocator;
    if (!settings.block_rate && !settings.mutex_fraction)
        return;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next) {
        struct thread_wait note;
        uint32_t *crowd;
        if (copy_note(thread, &note) && !wait_is_for_lock(note.kind) && note.kind != WAIT_GIL &&
            (crowd = table_put(&survey->crowds, crowd_of(thread, &note))))
            ++*crowd;
    }
    int64_t now = clock_coarse();
    for (struct thread *thread = threads_first(); thread; thread = thread->next)
        look_at(survey, thread, now);
}

struct ongoing_pools ongoing_count_waiters(void) {
    struct survey survey = {0};
    take_survey(&survey);
    arena_release(&survey.arena);
    return survey.pools;
}

// False if no thread of ours has that id. The stack is not held, and is 0 if the thread is running
// and has no recent sample.
static bool find_holder(pid_t id, bool takes_old_sample, struct thread_snapshot *snapshot) {
    *snapshot = (struct thread_snapshot){0};
    struct thread *thread = id ? threads_first() : NULL;
    while (thread && (thread->state < THREAD_STARTED || thread->id != id))
        thread = thread->next;
    if (!thread || !threads_pin(thread))
        return false;
    struct thread_sample sample;
    thread_snapshot_take(thread, snapshot);
    if (snapshot->is_running && takes_old_sample && sampler_read(thread, &sample) &&
        observer_look(thread).cpu_time - sample.cpu_time < SAMPLER_RECENT)
        snapshot->stack = sample.stack;
    threads_unpin(thread);
    return true;
}

static void charge_nobody(const void *lock) {
    stack_id stack = capture_made_up(FRAME_NO_HOLDER);
    contention_charge_held(lock, stack);
    stacks_release(stack);
}

// A lock that has changed hands meanwhile has been charged by that release.
static void charge(const void *lock, int64_t held_since, stack_id stack) {
    if (stack && contention_held_since(lock) == held_since)
        contention_charge_held(lock, stack);
}

void ongoing_charge_holders(void) {
    struct survey survey = {0};
    struct all_threads all = {0};
    take_survey(&survey);
    for (size_t i = 0; i < survey.locks.count; i++, task_pace()) {
        uintptr_t address = table_key_at(&survey.locks, i);
        const void *lock = (const void *)address;
        int64_t held_since = contention_held_since(lock);
        pid_t holder = thread_snapshot_holder(*table_find(&survey.locks, address), address);
        struct thread_snapshot seen;
        if (clock_now() - held_since < LONG_WAIT || contention_owed(lock) < LONG_WAIT)
            continue;
        if (!find_holder(holder, false, &seen))
            charge_nobody(lock);
        else if (!seen.stack && !all.count)
            all = all_threads_take(&survey.arena);
        stack_id stack = seen.stack;
        for (size_t j = 0; !stack && j < all.count; j++)
            stack = all.entries[j].id == holder ? all.entries[j].snapshot.stack : 0;
        charge(lock, held_since, stack);
    }
    arena_release(&survey.arena);
}

static int64_t charged_delay(void) {
    int64_t delay = 0;
    for (uint32_t id = 0; (id = counters_next(&contention_counters, id));) {
        const struct counters_row *row = counters_get(&contention_counters, id);
        delay += counters_is_own(row) ? row->values[COUNTERS_AMOUNT] : 0;
    }
    return delay;
}

// False if the lock has not been held for long enough to look.
static bool look_at_holder(uintptr_t address, enum wait_kind kind) {
    const void *lock = (const void *)address;
    int64_t held_since = contention_held_since(lock), held = clock_now() - held_since;
    if (held < LONG_HOLDS_WATCHED)
        return false;
    pid_t holder = thread_snapshot_holder(kind, address);
    struct thread_snapshot seen;
    bool is_found = find_holder(holder, true, &seen);
    long_holds_see(lock, kind, held_since, holder, is_found ? &seen : NULL);
    if (is_found && held >= LONG_HOLD)
        charge(lock, held_since, seen.stack);
    else if (held >= LONG_UNKNOWN_HOLD)
        charge_nobody(lock);
    return true;
}

int64_t ongoing_catch_up(void) {
    static SERVER_STATE int64_t highest;
    static SERVER_STATE size_t turn;
    struct survey survey = {.is_for_history = true};
    take_survey(&survey);
    long_holds_catch_up(&survey.locks);
    for (size_t i = 0, found = 0; i < survey.locks.count && found < HOLDERS_AT_A_POINT; i++) {
        uintptr_t address = table_key_at(&survey.locks, turn++ % survey.locks.count);
        found += look_at_holder(address, *table_find(&survey.locks, address));
    }
    // The table is read first, so what a release moves to it meanwhile is not counted twice.
    int64_t delay = charged_delay();
    for (size_t i = 0; i < survey.locks.count; i++)
        delay += contention_owed((const void *)table_key_at(&survey.locks, i));
    arena_release(&survey.arena);
    return highest = larger(highest, delay);
}
