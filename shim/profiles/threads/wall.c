#include "shim/profiles/threads/wall.h"

#include "shim/base/io/task.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/threads/observer.h"
#include "shim/profiles/threads/open_files.h"
#include "shim/profiles/threads/thread_snapshot.h"
#include "shim/stack/capture.h"
#include "shim/support/intern.h"
#include "shim/support/table.h"

// With many threads, we look less often rather than take more than this share of a processor.
enum { BUSY_SHARE = 4 };

// What is remembered of one thread between looks.
struct watch {
    const struct thread *thread;
    unsigned generation, first_serial;
    struct thread_activity seen;  // at the last look
    struct counters_row *waiting; // held; charged with its time until it runs again
    int64_t uncharged;            // time seen running, which awaits a sample's stack
    const char *name;
    // CPU time, and time spent waiting for a processor, that no look has been charged with yet.
    int64_t spare_cpu_time, spare_delay;
    int64_t run_delay; // at the last look
};

struct recorder {
    struct counters *table;
    struct intern names;
    struct open_files files;
    struct watch *watches;
    size_t count, capacity;
    struct table numbers; // of the watches, from 1, by a thread's record
};

// A state is an enum wait_kind, or this.
enum { RUNNABLE = WAIT_KINDS, STATE_BITS = 8 };

static struct counters_label make_label(const struct watch *watch, unsigned state,
                                        const struct open_file *file) {
    return (struct counters_label){{(uintptr_t)watch->name, (uintptr_t)file << STATE_BITS | state}};
}

struct wall_label wall_read_label(struct counters_label label) {
    const struct open_file *file = (const void *)(label.words[1] >> STATE_BITS);
    uint8_t state = (uint8_t)label.words[1];
    return (struct wall_label){(const char *)label.words[0],
                               state == RUNNABLE ? "runnable" : wait_names[state].state,
                               file ? file->name : NULL};
}

// Charges the time in which the thread was seen ready to run. As much of it as its CPU clock has
// gained is running. The rest is runnable, up to the delay that the scheduler reports for it.
static void charge_running(struct recorder *recorder, struct watch *watch, stack_id stack) {
    int64_t time = watch->uncharged, runnable = time - watch->spare_cpu_time;
    if (runnable > 0) {
        int64_t delay = proc_tasks_run_delay(watch->thread->id);
        watch->spare_delay = delay < 0 ? runnable : watch->spare_delay + delay - watch->run_delay;
        watch->run_delay = delay;
    }
    runnable = runnable < watch->spare_delay ? runnable : watch->spare_delay;
    runnable = runnable > 0 ? runnable : 0;
    watch->spare_delay -= runnable;
    watch->spare_cpu_time -= time - runnable;
    watch->uncharged = 0;
    if (runnable)
        counters_record(recorder->table, stack, make_label(watch, RUNNABLE, NULL), 0, runnable);
    counters_record(recorder->table, stack, make_label(watch, WAIT_NONE, NULL), 0, time - runnable);
}

static void stop_waiting(struct watch *watch) {
    if (watch->waiting)
        counters_release(watch->waiting);
    watch->waiting = NULL;
}

static void finish_watch(struct recorder *recorder, struct watch *watch) {
    stop_waiting(watch);
    if (!watch->uncharged)
        return;
    stack_id stack = capture_made_up(FRAME_NOT_SAMPLED);
    charge_running(recorder, watch, stack);
    stacks_release(stack);
}

static struct watch *watch_of(struct recorder *recorder, const struct thread *thread,
                              struct thread_activity seen) {
    uint32_t *number = table_put(&recorder->numbers, (uintptr_t)thread);
    if (number && !*number &&
        allocator_reserve(recorder->numbers.allocator, &recorder->watches, &recorder->capacity,
                          recorder->count + 1, sizeof *recorder->watches))
        *number = (uint32_t)++recorder->count;
    if (!number || !*number)
        return NULL;
    struct watch *watch = &recorder->watches[*number - 1];
    if (watch->thread != thread || watch->generation != thread->generation) {
        finish_watch(recorder, watch);
        *watch = (struct watch){thread, thread->generation, .first_serial = thread->sample_serial,
                                .seen = seen, .run_delay = proc_tasks_run_delay(thread->id)};
    }
    return watch;
}

// Charges `time` to what the thread is doing. For a running thread that is its latest CPU sample,
// which is an unbiased pick of where it runs.
static void look_at(struct recorder *recorder, struct thread *thread, int64_t time) {
    struct thread_activity seen = observer_look(thread);
    struct watch *watch = seen.cpu_time < 0 ? NULL : watch_of(recorder, thread, seen);
    if (!watch)
        return;
    if (!watch->waiting || seen.still_since != watch->seen.still_since) {
        struct thread_snapshot snapshot;
        thread_snapshot_take(thread, &snapshot);
        watch->spare_cpu_time += seen.cpu_time - watch->seen.cpu_time;
        watch->seen = seen;
        watch->name = intern_keep(&recorder->names, snapshot.name);
        const struct open_file *file = open_files_find(&recorder->files, thread->id, snapshot.file);
        stop_waiting(watch);
        if (!snapshot.is_running)
            watch->waiting = counters_row(recorder->table, snapshot.stack,
                                          make_label(watch, snapshot.kind, file));
    }
    if (watch->waiting) {
        counters_add(watch->waiting, COUNTERS_AMOUNT, time);
        return;
    }
    struct thread_sample sample;
    unsigned serial = sampler_read(thread, &sample);
    watch->uncharged += time;
    if (serial && serial != watch->first_serial) {
        charge_running(recorder, watch, sample.stack);
    } else if (watch->uncharged == time) {
        sampling_ask(thread);
    }
}

void wall_record(struct arena *arena, struct counters *table, int64_t period, int64_t deadline) {
    struct recorder recorder = {.table = table,
                                .names = {&arena->allocator, .longest = UINT8_MAX},
                                .files = {arena, .numbers.allocator = &arena->allocator},
                                .numbers.allocator = &arena->allocator};
    struct sampler_recording *samples = sampling_begin(NULL, period, SAMPLING_NOW);
    int64_t last = clock_now(), gap = period;
    for (bool goes_on = true; goes_on && last < deadline;) {
        // Random gaps can't fall into step with the host's own cycles.
        int64_t next = last + gap / 2 + (int64_t)(local_random() % (uint64_t)gap);
        goes_on = task_sleep(next < deadline ? next : deadline);
        int64_t now = clock_now(), cpu_before = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
        int64_t time = (now < deadline ? now : deadline) - last;
        last = now;
        sampling_tend();
        for (struct thread *thread = NULL; (thread = observer_next(thread));)
            look_at(&recorder, thread, time);
        int64_t cost = BUSY_SHARE * (clock_cpu(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
        gap = cost > period ? cost : period;
    }
    for (size_t i = 0; i < recorder.count; i++)
        finish_watch(&recorder, &recorder.watches[i]);
    sampling_end(samples);
    open_files_describe_sockets(&recorder.files);
}
