#include "shim/profiles/wait.h"

#include "shim/base/clock.h"
#include "shim/base/probe.h"
#include "shim/base/settings.h"
#include "shim/process/self.h"
#include "shim/profiles/contention.h"
#include "shim/profiles/delay.h"
#include "shim/profiles/trace.h"

const struct wait_names wait_names[WAIT_KINDS] = {
    [WAIT_NONE] = {NULL, "running"},
    [WAIT_MUTEX] = {"mutex", "sync.Mutex.Lock"},
    [WAIT_READ_LOCK] = {"rwlock", "sync.RWMutex.RLock"},
    [WAIT_WRITE_LOCK] = {"rwlock", "sync.RWMutex.Lock"},
    [WAIT_CONDITION] = {"cond", "sync.Cond.Wait"},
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

struct tally wait_tally = TALLY_OF(DELAY_COLUMNS);

// Only this thread writes the serial number, so it needs no locked instruction. It is made odd, not
// raised, in case a signal handler jumped out of an earlier change.
static void publish(struct thread *thread, const struct thread_wait *note) {
    unsigned serial = atomic_load_explicit(&thread->wait_serial, memory_order_relaxed) | 1;
    atomic_store_explicit(&thread->wait_serial, serial, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    if (note->kind == WAIT_NONE)
        thread->wait.kind = WAIT_NONE;
    else
        thread->wait = *note;
    atomic_store_explicit(&thread->wait_serial, serial + 1, memory_order_release);
}

// Timing a hand-over adds about 0.3 us to the time that a lock is held, which would halve the
// throughput of one that changes hands a million times a second. So a thread that finds a lock held
// again this soon stands back this long, as part of its wait, and hand-overs become fewer.
#define SOON (2 * MICROSECOND)
#define STANDING_BACK (1 * MICROSECOND)

static __attribute__((noinline)) void start_timing(struct wait *wait) {
    wait->began = clock_now();
    wait->account = NULL;
    if (!wait_is_for_lock(wait->note.kind))
        return;
    wait->account = contention_arrive((const void *)wait->note.object, wait->began);
    if (wait->began - local.last_waited < SOON)
        while (clock_now() - wait->began < STANDING_BACK)
            ;
}

static __attribute__((noinline)) void stop_timing(const struct wait *wait, bool acquired) {
    int64_t now = clock_now(), rate = settings.block_rate;
    local.last_waited = now;
    contention_depart(wait->account, wait->began, now, acquired);
    if (rate > 0)
        delay_record(&wait_tally, (uint64_t)wait->note.kind, now - wait->began, rate, 1);
}

void wait_enter(struct wait *wait) {
    wait->began = 0;
    if (unlikely(local.inside || !self_is_active())) {
        wait->note.kind = WAIT_NONE;
        return;
    }
    struct thread *thread = local.thread;
    wait->note.since = trace_is_on() ? clock_now() : clock_coarse();
    wait->note.original = &wait->note;
    wait->outer.kind = WAIT_NONE;
    if (likely(thread)) {
        // A note from lower on the same stack was left behind by longjmp.
        uintptr_t sp = wait->note.registers.sp;
        if (unlikely(thread->wait.kind != WAIT_NONE) &&
            (thread->wait.registers.sp > sp || sp < thread->stack.low || sp > thread->stack.high))
            wait->outer = thread->wait;
        publish(thread, &wait->note);
    }
    if (wait_is_for_thread(wait->note.kind))
        start_timing(wait);
}

void wait_end(struct wait *wait, bool acquired) {
    if (unlikely(wait->note.kind == WAIT_NONE))
        return;
    if (likely(local.thread))
        publish(local.thread, &wait->outer);
    if (wait->began && self_is_active())
        stop_timing(wait, acquired);
    if (trace_is_on())
        trace_wait_ended(&wait->note);
}

int64_t wait_hand_over(const void *lock, enum wait_wakes wakes) {
    if (local.inside)
        return 0;
    wait_wake((uintptr_t)lock, wakes);
    return contention_collect(lock);
}

bool wait_read_note(const struct thread *thread, struct thread_wait *note) {
    unsigned serial = thread->wait_serial;
    *note = thread->wait;
    atomic_thread_fence(memory_order_acquire);
    if (serial % 2 != 0 || serial != thread->wait_serial || note->kind == WAIT_NONE)
        return false;
    bool is_pinned = note->registers.sp >= thread->stack.low &&
                     (uintptr_t)(note->original + 1) <= thread->stack.high;
    struct probe probe = is_pinned ? (struct probe){0} : probe_copying();
    struct thread_wait original;
    return probe_read(&probe, (uintptr_t)note->original, &original, sizeof original) &&
           original.since == note->since && original.kind == note->kind &&
           original.registers.ip == note->registers.ip && original.original == note->original;
}
