#include "shim/profiles/cpu/sampler.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/base/seqlock.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/short_threads.h"
#include "shim/profiles/cpu/timer.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/trace/trace.h"
#include "shim/profiles/waits/ring_wait.h"
#include "shim/stack/capture.h"
#include "shim/support/extremes.h"

#include <string.h>
#include <sys/prctl.h>

// After a sample, a thread runs this many times as long as the sample took before it gives another.
enum { REST_FACTOR = 4 };

// A signal can be this late: a tick of the slowest kernel, and as much again for a thread whose
// bursts of work keep missing the tick.
#define LATENESS (20 * MILLISECOND)

// With a perf event, this much of a thread's time may wait for a tick that finds it in the kernel.
#define BACKLOG (16 * MILLISECOND)

// The server can't change the timer of a thread that waits in io_uring. So that timer fires at
// least this often, and the handler adjusts it for any new request.
#define LONGEST_UNTENDED_PERIOD (10 * MILLISECOND)

// What it takes to make, set and delete a timer.
#define TIMER_COST (5 * MICROSECOND)

// What ticks leave unused of their budget is kept this long, so that one slow sample thins none.
#define BUDGET_KEPT SECOND

enum cause { EVENT, TICK, TICK_IN_KERNEL };

_Atomic int64_t sampler_period;
static _Atomic uint64_t phases_given;

// Young threads don't live to pay for their ticks, so they share the budget of one processor. This
// is on the coarse clock, and a thread that starts before it gets its timer only from the server.
static _Atomic int64_t young_paid_until;

// Threads' clocks all start at zero, so a thread that uses a tenth of a period would never be
// counted. With offsets that spread evenly, it is counted one time in ten. Each process starts at a
// random one, or every run of a short program would be rounded the same way.
void sampler_give_phase(struct thread *thread) {
    if (thread->phase != 0)
        return;
    uint64_t turn = (self.identity + ++phases_given) * HASH_GOLDEN;
    thread->phase = (turn >> 32) * (uint64_t)SECOND / UINT32_MAX + 1;
}

// Takes the CPU time since the thread was last charged. The caller must charge it.
static struct stretch take_stretch(struct thread *thread, int64_t now) {
    int64_t counted = thread->counted;
    while (counted < now && !atomic_compare_exchange_weak(&thread->counted, &counted, now))
        ;
    int64_t phase = (int64_t)thread->phase;
    return (struct stretch){(counted < now ? counted : now) + phase, now + phase};
}

bool sampler_may_change_timer(const struct thread *thread) {
    return !local.runs_tasks || !thread->waits_in_ring || !thread->timer;
}

bool sampler_set_timer(struct thread *thread, int64_t now) {
    int64_t wanted = unasked_must_stop() ? 0 : sampler_period;
    if (!sampler_may_change_timer(thread))
        return true;
    if (thread->waits_in_ring && wanted > LONGEST_UNTENDED_PERIOD)
        wanted = LONGEST_UNTENDED_PERIOD;
    if (wanted == 0) {
        timer_remove(thread);
        return true;
    }
    int64_t present = thread->timer ? thread->timer_period : 0;
    if (thread->is_young)
        return present == SAMPLER_EVERY_TICK || timer_set(thread, 1, SAMPLER_EVERY_TICK);
    // A timer on every tick is left until it has given the thread's first sample.
    return present == wanted || (present == SAMPLER_EVERY_TICK && !thread->sample.is_taken) ||
           timer_set(thread, wanted - (now + (int64_t)thread->phase) % wanted, wanted);
}

// Fills in a name as recordings_charge wants it. False if the thread's runtime has given it none.
static bool read_runtime_name(const struct thread *thread, uint64_t name[2]) {
    name[0] = 0;
    return (name[1] = thread->runtime_name) != 0;
}

// Whether the latest tick found the thread in the kernel.
static bool tick_was_in_kernel(struct thread *thread) {
    int64_t before = thread->kernel_time;
    bool has_event = thread->events[PERF_CLOCK].period && !thread->is_young;
    thread->kernel_time = has_event ? clock_kernel_time() + 1 : 0;
    return before && thread->kernel_time > before;
}

// The reading of the thread's clock up to which a sample is charged. A perf event never fires in
// the kernel, so its sample stands for one period, plus one for each signal that came during a
// rest. The time that is left over was spent in the kernel, and goes to the next tick that finds
// the thread there.
static int64_t end_of_charge(struct thread *thread, enum cause cause, int64_t now) {
    int64_t period = thread->events[PERF_CLOCK].period, end = thread->counted;
    uint32_t received = thread->events[PERF_CLOCK].received;
    if (period == 0 || thread->is_young) {
        thread->events_charged = received;
        return now;
    }
    if (cause == TICK_IN_KERNEL)
        return now - period; // the next event may come at once, and stands for a whole period
    if (cause == EVENT) {
        end += period * (received - thread->events_charged);
        thread->events_charged = received;
    }
    return end > now ? now : end < now - BACKLOG ? now - BACKLOG : end;
}

// What the handler passes to its work, which runs on the spare stack.
struct tick {
    struct thread *thread;
    const ucontext_t *context;
    enum cause cause;
    int64_t now;
};

static void take_fault(void *argument) {
    const struct tick *tick = argument;
    uint64_t name[2];
    if (!self_is_active())
        return;
    bool was_in_shim = local.in_shim;
    local.in_shim = true;
    stack_id stack = capture_context(tick->context, UNWIND_SAMPLE);
    if (!read_runtime_name(tick->thread, name))
        KERNEL(prctl, PR_GET_NAME, name);
    recordings_charge(RECORDINGS_FAULTS, (struct stretch){0, SAMPLER_FAULTS_PERIOD}, name, stack);
    stacks_release(stack);
    local.in_shim = was_in_shim;
}

static void take_sample(void *argument) {
    const struct tick *tick = argument;
    struct thread *thread = tick->thread;
    int64_t now = tick->now;
    struct thread_sample *sample = &thread->sample;
    // No tick can land in the handler. So once it has used about as much time as this sample
    // stands for, the sample is ours.
    bool is_own = thread->handler_time > 0 && 2 * thread->handler_time > now - thread->counted;
    stack_id last = sample->stack;
    stack_id stack = capture_context(tick->context, is_own ? UNWIND_OWN_TIME : UNWIND_SAMPLE);
    unsigned serial = seqlock_begin_write(&thread->sample_serial);
    sample->cpu_time = now;
    if (!read_runtime_name(thread, sample->name))
        KERNEL(prctl, PR_GET_NAME, sample->name);
    sample->stack = stack;
    sample->is_taken = true;
    seqlock_end_write(&thread->sample_serial, serial);
    stacks_release(last);
    if (sampler_period == 0)
        return;

    struct stretch stretch = take_stretch(thread, end_of_charge(thread, tick->cause, now));
    thread->handler_time -= is_own ? stretch.to - stretch.from : 0;
    if (thread->is_young) {
        recordings_charge(RECORDINGS_CPU, short_threads_withdraw(thread), sample->name, stack);
        thread->is_young = now < SHORT_THREADS_YOUTH && !thread->events[PERF_CLOCK].period;
    }
    if (thread->is_young)
        short_threads_deposit(thread, stretch);
    else
        recordings_charge(RECORDINGS_CPU, stretch, sample->name, stack);
    if (trace_is_on())
        trace_cpu_sample(thread);
}

static void pay(_Atomic int64_t *paid_until, int64_t now, int64_t cost) {
    *paid_until = larger(*paid_until, now - BUDGET_KEPT) + budget_charge_tick(cost);
}

// A thread's clock starts at zero, and it starts with as much saved as it may keep.
static int64_t paid_until(const struct thread *thread) {
    return thread->paid_until - BUDGET_KEPT;
}

// A tick that is skipped loses no time, since the next sample is charged by the clock.
static bool is_over_budget(const struct thread *thread, int64_t now) {
    return now < paid_until(thread) && thread->timer_period != SAMPLER_EVERY_TICK &&
           unasked_ticks_only();
}

static void sampler_on_signal(int number, siginfo_t *information, void *context) {
    enum perf_kind event = perf_take_signal(local.thread, information);
    if (event == PERF_FAULTS)
        return spare_stack_call(take_fault,
                                &(struct tick){.thread = local.thread, .context = context});
    struct thread *thread = event == PERF_CLOCK ? local.thread : signal_owner(information);
    if (!thread && perf_may_have_sent(information))
        return;
    if (!thread) {
        perf_make_way(local.thread);
        signal_pass_on(number, information, context);
        // Our own signals would queue up behind the host's, for it to find.
        if (local.signal_held && local.thread && self_is_ours()) {
            local.thread->holds_host_signal = true;
            timer_remove(local.thread);
        }
        return;
    }
    // A record that the server made may be dropped, and reused, with a signal still on its way.
    if (!self_is_active() ||
        (local.thread ? thread != local.thread
                      : thread->state != THREAD_FOUND || thread->id != KERNEL(gettid)))
        return;
    int64_t now = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    // A tick that falls while an event's signal is being delivered finds the thread in the kernel,
    // on our behalf. It is skipped, since the thread is resting. Its kernel time is still read
    // here, or else the next tick would be taken for one in the kernel.
    enum cause cause = event == PERF_CLOCK          ? EVENT
                       : tick_was_in_kernel(thread) ? TICK_IN_KERNEL
                                                    : TICK;
    if (now >= thread->rests_until && !is_over_budget(thread, now)) {
        int64_t began = clock_now();
        bool was_in_shim = local.in_shim;
        local.in_shim = true;
        spare_stack_call(take_sample, &(struct tick){thread, context, cause, now});
        local.in_shim = was_in_shim;
        // Elapsed time is cheaper to read. If it was long, the thread may just have been preempted.
        int64_t spent = clock_now() - began;
        if (spent > SAMPLER_EVERY_TICK / REST_FACTOR)
            spent = clock_cpu(CLOCK_THREAD_CPUTIME_ID) - now;
        thread->rests_until = now + spent * (REST_FACTOR + 1);
        thread->handler_time = sampler_period ? thread->handler_time + spent : 0;
        budget_note_cost(spent);
        if (thread->is_young && unasked_ticks_only())
            pay(&young_paid_until, clock_coarse(), spent);
        else if (unasked_ticks_only())
            pay(&thread->paid_until, now + BUDGET_KEPT, spent);
    }
    sampler_set_timer(thread, now);
    ring_wait_after_tick(thread, context, unasked_ticks_only());
}

unsigned sampler_read(const struct thread *thread, struct thread_sample *sample) {
    unsigned serial = seqlock_begin_read(&thread->sample_serial);
    *sample = thread->sample;
    return seqlock_end_read(&thread->sample_serial, serial) && sample->is_taken ? serial : 0;
}

CHECKS_ITS_CONTEXT static void read_name(const struct thread *thread, uint64_t name[2]) {
    char state;
    if (read_runtime_name(thread, name))
        return;
    if (thread == local.thread || !task_is_this_thread())
        KERNEL(prctl, PR_GET_NAME, name);
    else
        proc_tasks_describe(thread->id, (char *)name, &state);
}

// The time goes to the last sample's stack if that is recent, and otherwise to a made-up frame.
void sampler_charge_remainder(struct thread *thread, int64_t now) {
    struct stretch stretch = take_stretch(thread, now);
    struct thread_sample sample = {0};
    if (stretch.from == stretch.to)
        return;
    if (sampler_read(thread, &sample) && sample.cpu_time > thread->recording_began &&
        now - larger(sample.cpu_time, paid_until(thread)) <= 2 * sampler_period + LATENESS) {
        stacks_hold(sample.stack);
    } else {
        // Another thread's name comes from /proc, which is slow.
        if (recordings_would_count(stretch))
            read_name(thread, sample.name);
        sample.stack = thread->is_kernel_worker
                           ? capture_made_up(FRAME_KERNEL_THREAD)
                           : short_threads_unsampled_stack((uintptr_t)thread->routine);
    }
    recordings_charge(RECORDINGS_CPU, stretch, sample.name, sample.stack);
    stacks_release(sample.stack);
}

void sampler_start(void) {
    signal_start((int)settings.signal, sampler_on_signal);
}

void sampler_before_raise(void) {
    if (!local.thread || !self_is_ours())
        return;
    timer_remove(local.thread);
    perf_make_way(local.thread);
    perf_discard_pending();
}

void sampler_after_raise(void) {
    if (local.thread && self_is_ours())
        sampler_set_timer(local.thread, clock_cpu(CLOCK_THREAD_CPUTIME_ID));
}

// The thread is already listed, so either the server sees it or it sees the period.
void sampler_thread_started(struct thread *thread) {
    perf_thread_started();
    if (sampler_period == 0)
        return;
    sampler_give_phase(thread);
    thread->is_young = true;
    if (unasked_ticks_only()) {
        if (clock_coarse() < young_paid_until)
            return;
        pay(&young_paid_until, clock_coarse(), TIMER_COST);
    }
    sampler_set_timer(thread, 0);
}

void sampler_thread_exiting(struct thread *thread) {
    timer_remove(thread);
    if (sampler_period == 0)
        return;
    int64_t now = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    if (thread->is_young && now < SHORT_THREADS_YOUTH + LATENESS)
        return short_threads_deposit(thread, take_stretch(thread, now));
    struct local_outside outside = local_enter();
    sampler_charge_remainder(thread, now);
    local_leave(outside);
}

// A child inherits no timers, and its CPU clock starts again from zero.
void sampler_after_fork(bool is_in_profile) {
    sampler_period = 0;
    recordings_after_fork();
    timer_after_fork(is_in_profile);
    short_threads_after_fork();
    struct thread *thread = local.thread;
    if (thread) {
        thread->timer = thread->alarm = 0;
        thread->timer_period = thread->counted = thread->rests_until = thread->handler_time = 0;
        thread->recording_began = 0;
        thread->paid_until = 0;
        thread->is_young = false;
        memset(thread->events, 0, sizeof thread->events);
        thread->events_charged = 0;
        thread->sample.is_taken = false;
        thread->phase = 0;
        if (is_in_profile)
            timer_set(thread, 1, SAMPLER_EVERY_TICK);
    }
}
