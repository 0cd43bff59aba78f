#include "shim/profiles/waits/wait.h"

#include "shim/base/config/settings.h"
#include "shim/base/libc.h"
#include "shim/process/peek.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/stop.h"
#include "shim/profiles/trace/trace.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/delay.h"
#include "shim/support/extremes.h"

const struct wait_names wait_names[WAIT_KINDS] = {
    [WAIT_NONE] = {NULL, "running"},
    [WAIT_MUTEX] = {"mutex", "sync.Mutex.Lock"},
    [WAIT_READ_LOCK] = {"rwlock", "sync.RWMutex.RLock"},
    [WAIT_WRITE_LOCK] = {"rwlock", "sync.RWMutex.Lock"},
    [WAIT_CONDITION] = {"cond", "sync.Cond.Wait"},
    [WAIT_GIL] = {"gil", "GIL wait"},
    [WAIT_SEMAPHORE] = {"semaphore", "semacquire"},
    [WAIT_BARRIER] = {"barrier", "semacquire"},
    [WAIT_JOIN] = {"join", "semacquire"},
    [WAIT_FUTEX] = {"futex", "semacquire"},
    [WAIT_SLEEP] = {NULL, "sleep"},
    [WAIT_POLL] = {NULL, "select"},
    [WAIT_NETWORK] = {NULL, "IO wait"},
    [WAIT_DESCRIPTOR] = {NULL, "IO wait"},
    [WAIT_OTHER] = {NULL, "syscall"},
};

struct counters wait_counters = COUNTERS_TABLE();

_Atomic bool wait_watches_locks;

void wait_apply_settings(void) {
    wait_watches_locks =
        self_is_active() && (settings.block_rate || settings.mutex_fraction || trace_is_on());
}

static void publish(struct thread *thread, const struct thread_wait *note) {
    unsigned serial = seqlock_begin_write(&thread->wait_serial);
    thread->wait = *note;
    seqlock_end_write(&thread->wait_serial, serial);
}

// The kernel's signal frame puts at least this much between a handler and the code it interrupted.
#define SMALLEST_SIGNAL_FRAME (1 * KIB)

// Compares a note with its original in the hook's frame. They differ once that frame is
// overwritten.
static bool is_copy_of(const struct thread_wait *note, const struct thread_wait *original) {
    return original->since == note->since && original->kind == note->kind &&
           original->function == note->function && original->original == note->original;
}

static bool is_on_stack(const struct thread *thread, uintptr_t address) {
    return address >= thread->stack.low && address < thread->stack.high;
}

// True if this thread, now at `sp`, has left the noted wait by longjmp, and is not just in a
// handler that interrupted it. On a fiber or a signal stack, the only evidence is that `sp` is too
// close to the old frame for a signal frame to fit between.
static bool is_abandoned(const struct thread *thread, const struct thread_wait *note,
                         uintptr_t sp) {
    uintptr_t frame_then = (uintptr_t)note->original;
    if (!is_on_stack(thread, sp))
        return frame_then - sp < SMALLEST_SIGNAL_FRAME;
    return !is_on_stack(thread, frame_then) || frame_then < sp + SMALLEST_SIGNAL_FRAME ||
           !is_copy_of(note, note->original);
}

// Swaps the entry out first, so that the wait is ended only once, even if it was wrongly judged
// abandoned.
static void end_lock_wait(struct thread *thread, int64_t now, bool acquired) {
    int64_t began = thread->lock_wait.note.since;
    contention_end_wait(atomic_exchange(&thread->lock_wait.entry, NULL), began, now, acquired);
}

// We don't know when the wait ended, so no holder is charged for the time since the last release.
void wait_abandon_lock(struct thread *thread) {
    end_lock_wait(thread, 0, true);
}

static void end_abandoned_lock_wait(struct thread *thread, uintptr_t sp) {
    if (unlikely(thread->lock_wait.entry) && is_abandoned(thread, &thread->lock_wait.note, sp))
        wait_abandon_lock(thread);
}

// The thread's record holds one such wait. If a signal handler waits for a second lock, that wait
// stays in its hook's frame.
static void begin_lock_wait(struct wait *wait) {
    struct thread *thread = local.thread;
    bool may_be_hot = !self.has_slow_waits && !trace_is_on() && wait->note.kind != WAIT_GIL;
    wait->entry =
        contention_begin_wait((const void *)wait->note.object, wait->note.since, may_be_hot);
    if (!wait->entry || !thread || thread->lock_wait.entry)
        return;
    thread->lock_wait.note = wait->note;
    atomic_store_explicit(&thread->lock_wait.entry, wait->entry, memory_order_release);
    wait->stored_in = thread;
}

static __attribute__((noinline)) void start_timing(struct wait *wait) {
    wait->stored_in = NULL;
    wait->entry = NULL;
    if (wait_has_holder(wait->note.kind, wait->note.is_timed))
        begin_lock_wait(wait);
}

// The server and the waiter share the time of a long wait through `wait_counted_until`. The server
// reads that word, sees that the note is still there, and then moves the word on by
// compare-and-swap. The waiter withdraws its note, and then swaps in a negative number that differs
// from the last. So either the server's swap fails, or the waiter sees how far it got. The server
// goes by the coarse clock, so what is left by a wait that was cancelled is no later than the start
// of the next.
void wait_count_so_far(struct thread *thread, const struct thread_wait *note, stack_id stack) {
    int64_t counted = thread->wait_counted_until, now = clock_coarse();
    struct thread_wait again;
    if (wait_copy_note(thread, &again) && again.since == note->since &&
        atomic_compare_exchange_strong(&thread->wait_counted_until, &counted, now))
        counters_record(&wait_counters, stack, counters_thinned((uint64_t)note->kind, 1),
                        counted > note->since ? 0 : COUNTERS_ONE,
                        now - larger(counted, note->since));
}

// The rest is never sampled or thinned: only the server's looks can make such waits.
bool wait_count_rest(struct thread *thread, int kind, int64_t since, int64_t now) {
    int64_t counted = atomic_exchange(&thread->wait_counted_until, -now);
    if (likely(counted <= since))
        return false;
    if (now > counted && self_is_active())
        delay_add(&wait_counters, counters_thinned((uint64_t)kind, 1), 0, now - counted, false);
    return true;
}

// True if the holder's release may pass no hook of ours. The lock is still there to be read, since
// its hook has not returned. A waiter that gave up leaves its delay for a holder in this process.
// Two last readers that unlock together each see the other, so neither takes a writer's delay.
static bool may_miss_release(const struct thread_wait *note, int64_t now, bool acquired) {
    const void *lock = (const void *)note->object;
    bool is_mutex = note->kind == WAIT_MUTEX;
    if (!wait_is_for_lock(note->kind))
        return false;
    if (likely(!(is_mutex ? libc_mutex_is_shared(lock) : libc_rwlock_is_shared(lock))))
        return acquired && note->kind == WAIT_WRITE_LOCK && now - note->since > 10 * MILLISECOND;
    pid_t owner = is_mutex ? libc_mutex_owner(lock) : libc_rwlock_owner(lock);
    return acquired || (owner && clock_cpu(clock_of_thread(owner)) < 0);
}

static __attribute__((noinline)) void stop_timing(const struct wait *wait, int64_t now,
                                                  bool acquired) {
    const struct thread_wait *note = &wait->note;
    struct thread *thread = local.thread;
    int64_t rate = settings.block_rate;
    if (unlikely(may_miss_release(note, now, acquired)))
        contention_charge_unseen(wait->entry, note->since);
    if (wait->stored_in)
        end_lock_wait(wait->stored_in, now, acquired);
    else
        contention_end_wait(wait->entry, note->since, now, acquired);
    if (thread && !self.has_slow_waits && !trace_is_on() &&
        !wait_has_holder(note->kind, note->is_timed))
        storm_count_wait(thread, now);
    if (rate > 0 &&
        (!thread || note->is_nested || !wait_count_rest(thread, note->kind, note->since, now)))
        delay_record(&wait_counters, (uint64_t)note->kind, now - note->since, rate, 1, 0);
}

// Finds the note to restore when this wait ends. A thread with an open `lock_wait` always keeps a
// note: that sends its next wait down the slow path, which checks whether `lock_wait` was
// abandoned.
static void find_outer(struct thread *thread, struct wait *wait) {
    uintptr_t sp = wait->note.registers.sp;
    end_abandoned_lock_wait(thread, sp);
    if (unlikely(thread->wait.kind != WAIT_NONE) && !is_abandoned(thread, &thread->wait, sp))
        wait->outer = thread->wait;
    else if (unlikely(thread->lock_wait.entry))
        wait->outer = thread->lock_wait.note;
}

static _Atomic bool has_socket_timeouts;

void wait_expect_socket_timeouts(void) {
    has_socket_timeouts = true;
}

// True of the calls that fail with EINTR even though our handler has SA_RESTART.
static bool is_never_restarted(enum wait_kind kind) {
    if (kind == WAIT_NETWORK || kind == WAIT_DESCRIPTOR)
        return has_socket_timeouts;
    return kind == WAIT_SEMAPHORE || kind >= WAIT_FUTEX;
}

void wait_enter(struct wait *wait) {
    wait->is_plain = false;
    if (unlikely(local.in_shim || !self_is_active())) {
        wait->note.kind = WAIT_NONE;
        return;
    }
    stop_if_ending();
    struct thread *thread = local.thread;
    if (trace_is_on())
        trace_end_early_io();
    wait->is_measured =
        wait_is_for_thread(wait->note.kind) &&
        (settings.block_rate ||
         (settings.mutex_fraction && wait_has_holder(wait->note.kind, wait->note.is_timed)));
    wait->note.since = wait->is_measured || trace_is_on() ? clock_now() : clock_coarse();
    wait->note.original = &wait->note;
    wait->note.is_by_tick = wait->note.is_nested = false;
    wait->outer.kind = WAIT_NONE;
    if (likely(thread)) {
        find_outer(thread, wait);
        wait->note.is_nested = wait->outer.kind != WAIT_NONE;
        publish(thread, &wait->note);
    }
    wait->keeps_tick_out = unlikely(signal_ticks_interrupt) &&
                           is_never_restarted(wait->note.kind) && !signal_host_uses_it() &&
                           signal_mask_block_ticks();
    if (wait->is_measured)
        start_timing(wait);
}

// Tells sandbox/grace_period.c that the thread is awake, though it still has its note. Returns the
// old value, since this may be a signal handler that interrupted another wait_leave.
static bool mark_leaving(struct thread *thread, bool is_leaving) {
    if (!thread)
        return false;
    bool was_leaving = thread->is_leaving_wait;
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&thread->is_leaving_wait, is_leaving, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return was_leaving;
}

void wait_leave(struct wait *wait, bool acquired) {
    if (unlikely(wait->note.kind == WAIT_NONE))
        return;
    struct thread *thread = local.thread;
    bool was_leaving = mark_leaving(thread, true);
    if (!wait->is_plain && unlikely(wait->keeps_tick_out) && self_is_active())
        signal_mask_unblock_ticks();
    bool is_timed = !wait->is_plain && wait->is_measured && self_is_active(),
         is_traced = trace_is_on();
    int64_t now = is_timed || is_traced ? clock_now() : 0;
    // The note stays until the trace has the wait, so the server always finds one or the other.
    if (is_traced)
        trace_wait_ended(&wait->note, now);
    if (thread && (wait->is_plain || wait->outer.kind == WAIT_NONE))
        wait_withdraw_note(thread);
    else if (thread)
        publish(thread, &wait->outer);
    mark_leaving(thread, was_leaving);
    if (is_timed)
        stop_timing(wait, now, acquired);
    // No allocator makes these waits with its lock held, so it is safe to create the server thread
    // here.
    int kind = wait->note.kind;
    if (unlikely(self.has_slow_waits) && self_is_active() &&
        (kind == WAIT_POLL || kind == WAIT_JOIN || kind == WAIT_OTHER || kind == WAIT_NETWORK))
        server_thread_return_if_due();
}

int64_t wait_hand_over(const void *lock, enum wait_wakes wakes) {
    if (local.in_shim)
        return 0;
    if (likely(local.thread))
        end_abandoned_lock_wait(local.thread, (uintptr_t)__builtin_frame_address(0));
    wait_wake((uintptr_t)lock, wakes);
    return contention_collect(lock);
}

bool wait_copy_note(const struct thread *thread, struct thread_wait *note) {
    unsigned serial = seqlock_begin_read(&thread->wait_serial);
    *note = thread->wait;
    return seqlock_end_read(&thread->wait_serial, serial) && note->kind != WAIT_NONE;
}

bool wait_read_note(const struct thread *thread, struct thread_wait *note) {
    struct thread_wait original;
    return wait_copy_note(thread, note) &&
           peek_copy((uintptr_t)note->original, &original, sizeof original) &&
           is_copy_of(note, &original);
}
