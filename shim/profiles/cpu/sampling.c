#include "shim/profiles/cpu/sampling.h"

#include "shim/base/io/task.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/short_threads.h"
#include "shim/profiles/cpu/timer.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/stack/capture.h"

#define TEND_INTERVAL (250 * MILLISECOND)

// Looking at a thread takes about a microsecond, so it is worth it once this much time is
// uncharged.
#define SLACK_PER_THREAD (200 * MICROSECOND)

// A host that has used less CPU time than this has no thread worth a timer. Its timers are still
// reviewed at long intervals, since the user's other processes may need them.
#define NOTICEABLE_WORK MILLISECOND
#define IDLE_TEND_INTERVAL (30 * SECOND)

static SERVER_STATE int64_t last_tended, host_time_when_tended, latest_host_time;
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

// A thread that we have just found may be one that is ending, and has been counted already.
static void adopt(struct thread *thread, int64_t now) {
    if (thread->phase == 0 && thread->state == THREAD_FOUND && !thread->is_kernel_worker)
        thread->counted = now;
    sampler_give_phase(thread);
}

static void charge_thread(struct thread *thread, int64_t now) {
    adopt(thread, now);
    sampler_charge_remainder(thread, now);
}

// What the thread has done so far is for the recordings that are open already, if any.
static void begin_for_thread(struct thread *thread, int64_t now) {
    charge_thread(thread, now);
    thread->recording_began = now;
    if (sampler_period == 0)
        thread->is_young = false;
}

// A kernel's worker ends without notice, so it is charged each time.
static void time_thread(struct thread *thread, int64_t now) {
    adopt(thread, now);
    if (thread->is_kernel_worker)
        sampler_charge_remainder(thread, now);
    else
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

int64_t sampling_host_time(void) {
    int64_t process = clock_cpu(CLOCK_PROCESS_CPUTIME_ID);
    return latest_host_time = process - server_thread_cpu_time();
}

struct sampler_recording *sampling_begin(struct counters *table, int64_t wanted, int64_t origin) {
    signal_action_reclaim();
    sampling_scan_threads();
    if (table && origin == SAMPLING_NOW) {
        each_thread(begin_for_thread, false);
        short_threads_flush();
    }
    struct sampler_recording *recording = recordings_open(RECORDINGS_CPU, wanted, table);
    if (recording)
        recording->origin = origin == SAMPLING_NOW ? sampling_host_time() : origin;
    follow_recordings();
    last_tended = clock_now();
    return recording;
}

// The process's clock is read before the threads', so that no time is taken for missing only
// because it passed in between.
static void charge_all(struct sampler_recording *recording) {
    int64_t used = sampling_host_time() - recording->origin;
    sampling_scan_threads();
    each_thread(charge_thread, false);
    short_threads_flush();
    struct stretch rest = {recording->rest, recording->rest + used - recording->charged};
    if (rest.to <= rest.from)
        return;
    stack_id stack = capture_made_up(FRAME_NOT_SAMPLED);
    recordings_charge_one(recording, rest, (uint64_t[2]){0}, stack);
    stacks_release(stack);
    recording->rest = rest.to;
}

void sampling_catch_up(struct sampler_recording *recording) {
    if (recording && sampling_host_time() - recording->origin - recording->charged >
                         recording->period + (int64_t)threads_expect(0) * SLACK_PER_THREAD)
        charge_all(recording);
}

void sampling_tend(void) {
    if (clock_now() - last_tended < TEND_INTERVAL / 2)
        return;
    // The history has just read the process's clock, which takes time for each thread.
    if (unasked_ticks_only()) {
        if (latest_host_time - host_time_when_tended < NOTICEABLE_WORK &&
            clock_now() - last_tended < IDLE_TEND_INTERVAL)
            return;
        host_time_when_tended = latest_host_time;
        unasked_look_for_ring();
    }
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

int64_t sampling_end(struct sampler_recording *recording) {
    if (!recording)
        return 0;
    if (recording->table)
        charge_all(recording);
    recordings_close(recording);
    int64_t reached = recording->origin + recording->charged;
    follow_recordings();
    return reached;
}

struct sampler_recording *sampling_begin_faults(struct counters *table) {
    struct sampler_recording *recording =
        recordings_open(RECORDINGS_FAULTS, SAMPLER_FAULTS_PERIOD, table);
    perf_set(PERF_FAULTS, SAMPLER_FAULTS_PERIOD);
    return recording;
}

void sampling_end_faults(struct sampler_recording *recording) {
    recordings_close(recording);
    perf_set(PERF_FAULTS, recordings_shortest_period(RECORDINGS_FAULTS, true));
}

bool sampling_ask(struct thread *thread) {
    if (unasked_must_stop())
        return false;
    if (sampler_period == 0 && !thread->timer) {
        signal_action_reclaim();
        bool is_asked = timer_review_limit() > 0 && timer_set(thread, 1, SAMPLER_EVERY_TICK);
        timer_allow_none();
        return is_asked;
    }
    return (thread->timer && thread->timer_period == SAMPLER_EVERY_TICK) ||
           !sampler_may_change_timer(thread) || timer_set(thread, 1, SAMPLER_EVERY_TICK);
}

void sampling_stop_asking(struct thread *thread) {
    if (sampler_period == 0 && sampler_may_change_timer(thread))
        timer_remove(thread);
}

size_t sampling_untimed(void) {
    return untimed;
}
