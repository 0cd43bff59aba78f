#include "shim/profiles/threads/wall.h"

#include "shim/base/io/task.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/threads/coroutine_sampler.h"
#include "shim/profiles/threads/observer.h"
#include "shim/profiles/threads/open_files.h"
#include "shim/profiles/threads/thread_snapshot.h"
#include "shim/runtimes/functions.h"
#include "shim/stack/capture.h"
#include "shim/support/extremes.h"
#include "shim/support/table.h"

// With many threads, we look less often rather than take more than this share of a processor.
enum { BUSY_SHARE = 4 };

// About how many threads a look for the history checks, and how many of those that have run it
// unwinds. The first takes half a microsecond, and the second fifty.
enum { UNASKED_CHECKS = 256, UNASKED_SNAPSHOTS = 16 };

// What is remembered of one thread between looks.
struct watch {
    const struct thread *thread;
    unsigned generation, first_serial;
    struct thread_activity seen;  // at the last snapshot
    uint64_t epoch;               // in which it was last found not to have run
    struct counters_row *waiting; // held; charged with its time until it runs again
    int64_t uncharged;            // time seen running, which awaits a sample's stack
    frame name;
    // CPU time, and time spent waiting for a processor, that no look has been charged with yet.
    int64_t spare_cpu_time, spare_delay;
    int64_t run_delay; // at the last look
};

// Picks about `most` of the items that one look offers it, evenly from a random start.
struct picker {
    int64_t most; // 0 to pick all
    int64_t offered, picked, stride, skip;
};

struct wall_recorder {
    struct counters *table;
    int64_t period;
    struct open_files *files; // NULL for the history
    struct watch *watches;
    size_t count, capacity;
    struct table numbers; // of the watches, from 1, by a thread's record
    struct picker checks, snapshots;
    struct coroutine_sampler coroutines;
    uint64_t epoch;               // it stays the same while no thread runs
    int64_t last_look, host_time; // for wall_look
};

// A label's second word is the thread's name. Its first has a state, which is an enum wait_kind or
// one of these, then an enum idle_guess, and then a file: the address of an open_file, or a name's
// frame. Names are kept as functions are, so they last as long as a row has them.
enum { RUNNABLE = WAIT_KINDS, AWAITING, STATE_BITS = 6, FILE_SHIFT = 8 };
enum { NAME_SIZE = sizeof((struct thread_snapshot *)NULL)->name };

struct wall_label wall_read_label(struct counters_label label, char *text, size_t size) {
    uint64_t word = label.words[0], state = word & ((1 << STATE_BITS) - 1);
    struct wall_label read = {
        state == RUNNABLE   ? "runnable"
        : state == AWAITING ? "await"
                            : wait_names[state].state,
        (word & WALL_LABEL_STATE) >> STATE_BITS,
        .thread = functions_copy_name(label.words[1], text, NAME_SIZE) ? text : NULL};
    if (functions_copy_name(word, text + NAME_SIZE, size - NAME_SIZE))
        read.file = text + NAME_SIZE;
    else if (word >> FILE_SHIFT && !(word & FRAME_INTERPRETED))
        read.file = ((const struct open_file *)(word >> FILE_SHIFT))->name;
    return read;
}

// 0 if there is no space for it.
static frame keep_name(const char *name) {
    struct host_text text = {(uintptr_t)name, (uint32_t)strlen(name), 1};
    frame kept = functions_intern(&(struct peek){.floor = text.address, .span = text.length},
                                  &(struct function){text, .is_name_utf8 = true});
    return kept & FRAME_INTERPRETED ? kept : 0;
}

// The history leaves out the number of a socket or a pipe, or each would have rows of its own.
static uint64_t label_file(struct wall_recorder *recorder, pid_t thread, int descriptor) {
    if (recorder->files)
        return (uintptr_t)open_files_find(recorder->files, thread, descriptor) << FILE_SHIFT;
    char name[OPEN_FILES_NAME_SIZE];
    if (!open_files_read_name(thread, descriptor, name))
        return 0;
    if (strncmp(name, "socket:", strlen("socket:")) == 0 ||
        strncmp(name, "pipe:", strlen("pipe:")) == 0)
        name[strcspn(name, ":")] = '\0';
    return keep_name(name);
}

static void set_stride(struct picker *picker, int64_t stride) {
    picker->stride = stride;
    picker->skip = (int64_t)local_below((uint64_t)stride);
}

static void begin_picking(struct picker *picker, int64_t expected) {
    picker->offered = picker->picked = 0;
    set_stride(picker, picker->most ? larger(expected - 1, 0) / picker->most + 1 : 1);
}

// How many items the next one stands for, or 0. If far more come than expected, the stride grows.
static int64_t pick(struct picker *picker) {
    int64_t stride = picker->stride;
    picker->offered++;
    if (picker->skip-- > 0)
        return 0;
    picker->skip = stride - 1;
    if (++picker->picked == 2 * picker->most) {
        picker->picked = 0;
        set_stride(picker, 4 * stride);
    }
    return stride;
}

// The amount of a row of the history may wrap around: with 100,000 tasks that takes a day.
static void charge(const struct wall_recorder *recorder, struct counters_row *row, int64_t time) {
    uint64_t period = (uint64_t)recorder->period;
    int64_t uncounted = (int64_t)(((uint64_t)row->values[COUNTERS_AMOUNT] + period / 2) % period);
    counters_add(row, COUNTERS_AMOUNT, time);
    counters_add(row, COUNTERS_COUNT, (uncounted + time) / recorder->period);
}

static void charge_stack(const struct wall_recorder *recorder, stack_id stack,
                         struct counters_label label, int64_t time) {
    struct counters_row *row = counters_row(recorder->table, stack, label);
    charge(recorder, row, time);
    counters_release(row);
}

// Charges the time in which the thread was seen ready to run. As much of it as its CPU clock has
// gained is running. The rest is runnable, up to the delay that the scheduler reports for it.
static void charge_running(struct wall_recorder *recorder, struct watch *watch, stack_id stack) {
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
        charge_stack(recorder, stack, (struct counters_label){{RUNNABLE, watch->name}}, runnable);
    charge_stack(recorder, stack, (struct counters_label){{WAIT_NONE, watch->name}},
                 time - runnable);
}

static void stop_waiting(struct watch *watch) {
    if (watch->waiting)
        counters_release(watch->waiting);
    watch->waiting = NULL;
}

static void finish_watch(struct wall_recorder *recorder, struct watch *watch) {
    stop_waiting(watch);
    if (!watch->uncharged)
        return;
    stack_id stack = capture_made_up(FRAME_NOT_SAMPLED);
    charge_running(recorder, watch, stack);
    stacks_release(stack);
}

// NULL if the thread has none yet.
static struct watch *find_watch(const struct wall_recorder *recorder, const struct thread *thread) {
    const uint32_t *number = thread ? table_find(&recorder->numbers, (uintptr_t)thread) : NULL;
    struct watch *watch = number && *number ? &recorder->watches[*number - 1] : NULL;
    return watch && watch->generation == thread->generation ? watch : NULL;
}

// It takes the place of the watch of an earlier thread with the same record.
static struct watch *add_watch(struct wall_recorder *recorder, const struct thread *thread,
                               struct thread_activity seen) {
    uint32_t *number = table_put(&recorder->numbers, (uintptr_t)thread);
    if (number && !*number &&
        allocator_reserve(recorder->numbers.allocator, &recorder->watches, &recorder->capacity,
                          recorder->count + 1, sizeof *recorder->watches))
        *number = (uint32_t)++recorder->count;
    if (!number || !*number)
        return NULL;
    struct watch *watch = &recorder->watches[*number - 1];
    finish_watch(recorder, watch);
    *watch = (struct watch){thread, thread->generation, .first_serial = thread->sample_serial,
                            .seen = seen, .run_delay = proc_tasks_run_delay(thread->id)};
    return watch;
}

static void take_snapshot(struct wall_recorder *recorder, struct thread *thread,
                          struct watch *watch, struct thread_activity seen) {
    struct thread_snapshot snapshot;
    thread_snapshot_take(thread, &snapshot);
    watch->spare_cpu_time += seen.cpu_time - watch->seen.cpu_time;
    watch->seen = seen;
    // The history has no space for a row for each of very many threads.
    watch->name = !recorder->files && threads_expect(0) > UNASKED_CHECKS ? 0
                  : snapshot.runtime_name                                ? snapshot.runtime_name
                                                                         : keep_name(snapshot.name);
    stop_waiting(watch);
    if (snapshot.is_running)
        return;
    uint64_t word = label_file(recorder, thread->id, snapshot.file) | snapshot.idle << STATE_BITS |
                    snapshot.kind;
    watch->waiting =
        counters_row(recorder->table, snapshot.stack, (struct counters_label){{word, watch->name}});
}

// A running thread's time goes to its latest CPU sample, which is an unbiased pick of where it
// runs. Only a request may ask for one, and wait for it.
static void charge_sample(struct wall_recorder *recorder, struct thread *thread,
                          struct watch *watch, int64_t time) {
    struct thread_sample sample;
    unsigned serial = sampler_read(thread, &sample);
    watch->uncharged += time;
    if (serial && (recorder->files ? serial != watch->first_serial
                                   : watch->seen.cpu_time - sample.cpu_time < SAMPLER_RECENT))
        charge_running(recorder, watch, sample.stack);
    else if (!recorder->files)
        finish_watch(recorder, watch);
    else if (watch->uncharged == time)
        sampling_ask(thread);
}

// Charges `time` to what the pinned thread is doing.
static void look_at(struct wall_recorder *recorder, struct thread *thread, int64_t time) {
    struct watch *watch = find_watch(recorder, thread);
    bool was_waiting = watch && watch->waiting;
    struct thread_activity seen =
        was_waiting && watch->epoch == recorder->epoch ? watch->seen : observer_look(thread);
    if (!was_waiting || seen.still_since != watch->seen.still_since) {
        if (seen.cpu_time < 0 || !(time *= pick(&recorder->snapshots)) ||
            (!watch && !(watch = add_watch(recorder, thread, seen))))
            return;
        take_snapshot(recorder, thread, watch, seen);
    }
    watch->epoch = recorder->epoch;
    if (watch->waiting)
        charge(recorder, watch->waiting, time);
    else
        charge_sample(recorder, thread, watch, time);
}

// Unless `has_run`, no thread has run since the last look.
static void look(struct wall_recorder *recorder, int64_t time, bool has_run) {
    recorder->epoch += has_run;
    begin_picking(&recorder->checks, (int64_t)threads_expect(0));
    begin_picking(&recorder->snapshots, recorder->snapshots.offered);
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        int64_t weight = thread->state >= THREAD_STARTED ? pick(&recorder->checks) : 0;
        if (!weight || !threads_pin(thread))
            continue;
        look_at(recorder, thread, time * weight);
        threads_unpin(thread);
        task_pace();
    }
    if (has_run || recorder->coroutines.is_stale)
        coroutine_sampler_look(&recorder->coroutines);
    for (size_t i = 0; i < recorder->coroutines.count; i++) {
        const struct coroutine_pick *picked = &recorder->coroutines.picks[i];
        const struct watch *watch = find_watch(recorder, picked->thread);
        charge_stack(recorder, picked->stack,
                     (struct counters_label){{AWAITING, watch ? watch->name : 0}},
                     time * picked->weight);
    }
}

void wall_record(struct arena *arena, struct counters *table, int64_t period, int64_t deadline) {
    struct open_files files = {arena, .numbers.allocator = &arena->allocator};
    struct wall_recorder recorder = {table, period, &files, .numbers.allocator = &arena->allocator};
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
        look(&recorder, time, true);
        int64_t cost = BUSY_SHARE * (clock_cpu(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
        gap = cost > period ? cost : period;
    }
    for (size_t i = 0; i < recorder.count; i++)
        finish_watch(&recorder, &recorder.watches[i]);
    coroutine_sampler_clear(&recorder.coroutines);
    sampling_end(samples);
    open_files_describe_sockets(&files);
}

// Our own thread's clock moves while the process's is read, so the host's time is known only to lie
// between two figures, about a microsecond apart.
static bool has_host_run(int64_t *highest) {
    int64_t own_before = server_thread_cpu_time(), process = clock_cpu(CLOCK_PROCESS_CPUTIME_ID);
    bool has_run = process < 0 || process - server_thread_cpu_time() > *highest;
    *highest = has_run ? process - own_before : smaller(*highest, process - own_before);
    return has_run;
}

struct wall_recorder *wall_open_unasked(struct arena *arena, struct counters *table) {
    struct wall_recorder *recorder = ARENA_NEW(arena, struct wall_recorder, 1);
    if (!recorder)
        return NULL;
    recorder->table = table;
    recorder->period = WALL_PAST_PERIOD;
    recorder->numbers.allocator = &arena->allocator;
    recorder->checks.most = UNASKED_CHECKS;
    recorder->snapshots.most = UNASKED_SNAPSHOTS;
    recorder->snapshots.offered = smaller((int64_t)threads_expect(0), UNASKED_CHECKS);
    recorder->coroutines.is_background = true;
    recorder->last_look = self.started;
    return recorder;
}

void wall_look(struct wall_recorder *recorder) {
    int64_t time = clock_now() - recorder->last_look;
    recorder->last_look += time;
    bool has_run = has_host_run(&recorder->host_time);
    if (has_run && !sampler_period)
        sampling_scan_threads();
    look(recorder, time, has_run);
}

void wall_look_unasked(struct counters *table) {
    static SERVER_STATE struct arena arena;
    static SERVER_STATE struct wall_recorder *recorder;
    static SERVER_STATE bool is_looking; // on another task
    if (!recorder) {
        arena_start(&arena);
        recorder = wall_open_unasked(&arena, table);
    }
    if (!recorder || is_looking)
        return;
    is_looking = true;
    wall_look(recorder);
    is_looking = false;
}
