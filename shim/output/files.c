#include "shim/output/files.h"

#include "encoder/pprof.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/group/process_info.h"
#include "shim/output/dir_limit.h"
#include "shim/output/disk.h"
#include "shim/output/threshold.h"
#include "shim/report/callers.h"
#include "shim/report/fold.h"
#include "shim/report/inherited.h"

#include <errno.h>
#include <inttypes.h>

#define WHOLE_RUN (MINUTE * 60 * 24 * 365 * 20)
#define NOTABLE_CPU_TIME (50 * MILLISECOND)

enum { KEPT_ROUNDS = 20 };

// A round is the set of files that are written at one moment. This keeps the times of the latest
// rounds, either of intervals or of dumps, so that older ones can be removed.
struct rounds {
    int64_t times[KEPT_ROUNDS];
    size_t count;
};

// One stretch of the CPU profile. Its task writes the file once it is hurried.
struct recording {
    struct task *task; // NULL once it has ended
    bool since_start;
    bool is_sampling; // if not, the next stretch must not count the CPU time used meanwhile
    int64_t time;
};

static bool is_prepared;
static bool has_begun_before; // in this process or in one that it was forked from
static SERVER_STATE bool has_begun, is_writing;
static SERVER_STATE struct recording recordings[2], *latest;
static SERVER_STATE int64_t cpu_mark;
static SERVER_STATE struct rounds intervals, dumps;

static const char *type_of(const struct report_kind *kind) {
    return kind->file_name ? kind->file_name : kind->name;
}

static struct profile *name(struct report *report) {
    struct process_info own = process_info_own();
    own.pid = own.local_pid; // as in the file's name
    struct profile_label labels[PROCESS_INFO_MAX_LABELS];
    report->keeps_all_frames = settings.keeps_all_frames;
    inherited_mark(report);
    // Totals start again at an exec, and pids are reused, so this says which files are one series.
    profile_add_comment(report->profile, "# run %016" PRIx64, own.identity);
    return fold_report(report,
                       (struct fold_options){FOLD_LARGE_LIMITS, .labels = labels,
                                             .label_count = process_info_labels(&own, labels)});
}

static void save(struct arena *arena, const struct report_kind *kind, struct report *report,
                 int64_t time) {
    struct profile *profile = report ? name(report) : NULL;
    struct buffer out = {.allocator = &arena->allocator};
    if (profile)
        heap_report_add_count(profile);
    if (profile && kind->charges_caller && settings.keeps_all_frames)
        callers_admit_whole(profile);
    if (profile)
        pprof_write(&out, profile, FOLD_LARGE_LIMITS.rows, FOLD_LARGE_LIMITS.bytes);
    if (profile && !arena->allocator.failed)
        disk_write(type_of(kind), time, out.bytes, out.size);
    else
        disk_complain(ENOMEM);
    arena_release(arena);
}

static void record(void *argument) {
    struct recording *recording = argument;
    struct arena arena;
    arena_start(&arena);
    const struct report_kind *kind = kinds_find("profile");
    struct report_request request = {&arena, WHOLE_RUN, .since_start = recording->since_start,
                                     .cpu_mark = &cpu_mark};
    int64_t earlier = recording->since_start ? 0 : clock_cpu(CLOCK_PROCESS_CPUTIME_ID);
    recording->is_sampling = settings.cpu_hz > 0;
    struct report *report = report_take(kind, &request);
    if (report && earlier >= NOTABLE_CPU_TIME)
        profile_add_comment(report->profile,
                            "Left out: %" PRId64 " ms of CPU time from before the shim was loaded, "
                            "in the loader, in libraries' constructors or before an exec.",
                            earlier / MILLISECOND);
    task_sleep(NEVER);
    save(&arena, kind, report, recording->time);
    recording->task = NULL;
}

static void start_recording(bool since_start) {
    latest = &recordings[latest == recordings];
    *latest = (struct recording){.task = task_start(record, latest), .since_start = since_start};
    if (!latest->task)
        disk_complain(ENOMEM);
}

// Starts the next stretch one turn of the loop after this one has ended, so that no sample is in
// both. The next one counts the CPU time of that gap, and runs while this one is being named.
static void write_recording(int64_t time) {
    struct recording *ending = latest;
    ending->time = time;
    if (ending->task)
        task_hurry(ending->task);
    task_pause(0);
    start_recording(ending->is_sampling);
    while (ending->task)
        task_pause(clock_now() + MILLISECOND / 4);
}

static void remember(struct rounds *rounds, int64_t time) {
    int64_t *oldest = &rounds->times[rounds->count++ % KEPT_ROUNDS];
    for (const struct report_kind *kind = report_kinds; *oldest && kind->name; kind++)
        disk_remove(type_of(kind), *oldest);
    *oldest = time;
}

// Without `rounds`, the files are never removed.
static void write_round(struct rounds *rounds) {
    while (is_writing)
        task_pause(clock_now() + MILLISECOND);
    is_writing = true;
    int64_t time = disk_new_time();
    if (rounds != &dumps)
        write_recording(time);
    for (const struct report_kind *kind = report_kinds; kind->name; kind++) {
        if (rounds == &dumps ? !kind->is_memory : !kind->file_name || kind->is_timed)
            continue;
        if (kind->is_rare && kind->table->rows.count == 0)
            continue;
        struct arena arena;
        arena_start(&arena);
        save(&arena, kind, report_take(kind, &(struct report_request){.arena = &arena}), time);
    }
    if (rounds)
        remember(rounds, time);
    dir_limit_enforce();
    is_writing = false;
}

static void write_at_intervals(void *unused) {
    (void)unused;
    int64_t interval = settings.interval;
    for (int64_t due = clock_now() + interval; task_sleep(due);) {
        write_round(&intervals);
        due += ((clock_now() - due) / interval + 1) * interval;
    }
}

static void write_dump(void) {
    write_round(&dumps);
}

static void watch_memory(void *is_forked) {
    threshold_watch(is_forked, write_dump);
}

bool files_prepare(void) {
    return is_prepared = settings.directory && disk_prepare(settings.directory);
}

void files_begin(void) {
    if (!is_prepared || has_begun)
        return;
    // A forked child's clock starts at zero, and an exec's has the last program's time on it.
    start_recording(has_begun_before);
    if (settings.interval && !task_start(write_at_intervals, NULL))
        disk_complain(ENOMEM);
    if (settings.dump_at && !task_start(watch_memory, (void *)has_begun_before))
        disk_complain(ENOMEM);
    has_begun = has_begun_before = true;
    // The host is waiting for this at load, so the timers are set before its main begins.
    task_pause(0);
}

void files_finish(void) {
    files_begin();
    if (has_begun)
        write_round(NULL);
}
