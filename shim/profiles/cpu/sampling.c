#include "shim/profiles/cpu/sampling.h"

#include "shim/base/io/task.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/short_threads.h"
#include "shim/profiles/cpu/timer.h"

#define TEND_INTERVAL (250 * MILLISECOND)

static SERVER_STATE int64_t last_tended;
static SERVER_STATE size_t untimed;

static void each_thread(void (*visit)(struct thread *, int64_t now), bool only_untimed) {
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if ((only_untimed && thread->timer) || !threads_pin(thread))
            continue;
        int64_t now = clock_cpu(clock_of_thread(thread->id));
        if (now >= 0)
            visit(thread, now);
        threads_unpin(thread);
    }
}

static void start_counting(struct thread *thread, int64_t now) {
    sampler_give_phase(thread);
    thread->counted = now;
    thread->is_young = false;
}

// A thread that we have just found may have run for long before the recording, which doesn't count.
static void time_thread(struct thread *thread, int64_t now) {
    if (thread->phase == 0 && thread->state == THREAD_FOUND)
        start_counting(thread, now);
    sampler_give_phase(thread);
    untimed += !sampler_set_timer(thread, now);
}

static void set_timers(bool only_untimed) {
    int64_t spare = sampler_period ? timer_review_limit() : 0;
    size_t before = SIZE_MAX, last_untimed = untimed;
    for (;; before = untimed) {
        untimed = 0;
        each_thread(time_thread, only_untimed);
        if (!untimed || untimed == before || !timer_is_at_limit() ||
            (spare = timer_review_limit()) <= 0)
            break;
    }
    for (struct thread *thread = threads_first(); thread && spare < 0; thread = thread->next) {
        spare += thread->timer != 0;
        untimed += thread->timer != 0;
        timer_remove(thread);
    }
    if (sampler_period == 0) {
        untimed = last_untimed;
        timer_allow_none();
    }
}

// A timer fires once a tick at most, so a shorter period needs perf events. Recordings without a
// table make do with the timer.
static void follow_recordings(void) {
    int64_t counted = recordings_shortest_period(RECORDINGS_CPU, true);
    sampler_period = recordings_shortest_period(RECORDINGS_CPU, false);
    set_timers(false);
    perf_set(PERF_CLOCK, counted && counted < clock_tick() ? counted : 0);
}

static void forget_thread(struct thread *thread) {
    timer_remove(thread);
    stacks_release(thread->sample.stack);
}

bool sampling_scan_threads(void) {
    return proc_tasks_scan(forget_thread);
}

struct sampler_recording *sampling_begin(struct counters *table, int64_t wanted, int64_t deadline,
                                         bool since_start) {
    signal_action_reclaim();
    sampling_scan_threads();
    if (sampler_period == 0)
        short_threads_flush();
    if (sampler_period == 0 && !since_start)
        each_thread(start_counting, false);
    else if (table && !since_start)
        each_thread(sampler_charge_remainder, true);
    struct sampler_recording *recording = recordings_open(RECORDINGS_CPU, wanted, deadline, table);
    follow_recordings();
    last_tended = clock_now();
    return recording;
}

void sampling_tend(void) {
    if (clock_now() - last_tended < TEND_INTERVAL / 2)
        return;
    last_tended = clock_now();
    signal_action_reclaim();
    sampling_scan_threads();
    set_timers(true);
}

void sampling_sleep(int64_t deadline) {
    for (int64_t now; (now = clock_now()) < deadline &&
                      task_sleep(deadline - now < TEND_INTERVAL ? deadline : now + TEND_INTERVAL);)
        sampling_tend();
}

void sampling_end(struct sampler_recording *recording) {
    if (!recording)
        return;
    // Charges the time since each thread's last sample, unless we are so late that most of it may
    // lie after the deadline.
    if (recording->table && clock_now() - TEND_INTERVAL < recording->deadline) {
        recording->deadline = NEVER;
        each_thread(sampler_charge_remainder, false);
        short_threads_flush();
    }
    recordings_close(recording);
    follow_recordings();
}

struct sampler_recording *sampling_begin_faults(struct counters *table) {
    struct sampler_recording *recording =
        recordings_open(RECORDINGS_FAULTS, SAMPLER_FAULTS_PERIOD, NEVER, table);
    perf_set(PERF_FAULTS, SAMPLER_FAULTS_PERIOD);
    return recording;
}

void sampling_end_faults(struct sampler_recording *recording) {
    recordings_close(recording);
    perf_set(PERF_FAULTS, recordings_shortest_period(RECORDINGS_FAULTS, true));
}

bool sampling_ask(struct thread *thread) {
    return (thread->timer && thread->timer_period == SAMPLER_EVERY_TICK) ||
           !sampler_may_change_timer(thread) || timer_set(thread, 1, SAMPLER_EVERY_TICK);
}

size_t sampling_untimed(void) {
    return untimed;
}
