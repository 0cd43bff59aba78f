// Load, fork and exit: the only file that knows every folder.
#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/descriptor.h"
#include "shim/base/io/log.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/real.h"
#include "shim/group/give_way.h"
#include "shim/group/process_info.h"
#include "shim/group/question.h"
#include "shim/hooks/lock.h"
#include "shim/output/death.h"
#include "shim/output/files.h"
#include "shim/output/quit.h"
#include "shim/output/tree/reporter.h"
#include "shim/output/tree/root.h"
#include "shim/process/budget.h"
#include "shim/process/gate.h"
#include "shim/process/loader.h"
#include "shim/process/memory_lock.h"
#include "shim/process/self.h"
#include "shim/process/signals/fatal_signals.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_stack.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampler.h"
#include "shim/profiles/memory/bypass.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/linked/linked.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/stalls/loops.h"
#include "shim/profiles/stalls/watchdog.h"
#include "shim/profiles/store/counters.h"
#include "shim/profiles/store/reclaim.h"
#include "shim/profiles/threads/io_watch.h"
#include "shim/profiles/threads/lifecycle.h"
#include "shim/profiles/trace/trace.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/unwind_tables.h"
#include "shim/runtimes/runtimes.h"
#include "shim/sandbox/sandbox.h"
#include "shim/server/server.h"
#include "shim/stack/unwind.h"
#include "shim/stack/work_stack.h"
#include "shim/symbols/sources.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// How long the host's start may wait for the server thread to have the port.
#define BEGIN_TIMEOUT (2 * SECOND)

// A process that execs after less than this was only a step on the way, and leaves no files.
#define NOTICEABLE_CPU_TIME (100 * MILLISECOND)

extern char __start_server_state[] __attribute__((visibility("hidden")));
extern char __stop_server_state[] __attribute__((visibility("hidden")));

static bool serves, writes_files, reports;
static SERVER_STATE _Atomic int64_t cpu_time_at_exec;

// Ticks are blocked during a fork. The kernel restarts a fork when a signal arrives, so a large one
// might never finish.
static THREAD_LOCAL bool fork_blocked_ticks;

static void begin(void) {
    // A member drops its warnings: the leader has the same settings, and has printed them already.
    if (serves && server_begin())
        log_discard();
    if (writes_files)
        files_begin();
    if (reports)
        reporter_begin();
}

// An exec can fail and be tried again, so CPU time is counted from the previous attempt.
static bool has_files_before_exec(void) {
    return writes_files &&
           clock_cpu(CLOCK_PROCESS_CPUTIME_ID) - cpu_time_at_exec >= NOTICEABLE_CPU_TIME;
}

static bool has_work_before_exec(void) {
    return has_files_before_exec() || (reports && reporter_has_news()) ||
           (serves && server_has_unfinished_work());
}

static bool has_work_at_exit(void) {
    return writes_files || reports || has_work_before_exec();
}

static void finish_before_exec(void) {
    if (serves)
        server_finish();
    if (has_files_before_exec()) {
        files_finish();
        cpu_time_at_exec = clock_cpu(CLOCK_PROCESS_CPUTIME_ID);
    }
    if (reports)
        reporter_finish(LINK_EXECS, 0);
}

static void finish(int signal) {
    if (writes_files)
        files_finish();
    if (reports)
        reporter_finish(LINK_EXITS, signal);
    if (serves)
        server_finish();
}

static void finish_at_exit(void) {
    finish(0);
}

static void end_summary(void) {
    root_end(0);
}

static void quick_unload(void) {
    death_note_delayed_exit(true);
    server_jobs_finish(SERVER_JOB_FINISH);
    end_summary();
    death_note_delayed_exit(false);
}

static void before_fork(void) {
    fork_blocked_ticks = self_is_active() && signal_mask_block_ticks();
    gate_close(GATE_FORK);
}

static void after_fork_in_parent(void) {
    gate_open(GATE_FORK);
    if (fork_blocked_ticks && self_is_active())
        signal_mask_unblock_ticks();
}

static void after_fork_in_child(void) {
    gate_after_fork();
    sandbox_end_turn();
    if (!self_is_active())
        return;
    descriptor_after_fork();
    bool is_in_profile = question_awaits_children();
    memset(__start_server_state, 0, (size_t)(__stop_server_state - __start_server_state));
    counters_after_fork(self.identity);
    self_after_fork();
    budget_after_fork();
    heap_after_fork();
    pages_after_fork();
    log_after_fork();
    bool had_threads = threads_expect(0) > 1;
    threads_after_fork();
    server_thread_after_fork();
    if (had_threads)
        server_jobs_post(SERVER_JOB_RECLAIM);
    work_stack_after_fork();
    sampler_after_fork(is_in_profile);
    server_after_fork(is_in_profile);
    contention_after_fork();
    loops_after_fork();
    mappings_after_fork();
    runtimes_stop_duty_cycles();
    trace_stop();
    wait_apply_settings();
    fatal_signals_after_fork();
    if (fork_blocked_ticks)
        signal_mask_unblock_ticks();
}

static void start_server_thread(void) {
    server_jobs_assign(SERVER_JOB_BEGIN, begin, NULL);
    server_jobs_assign(SERVER_JOB_FINISH, finish_at_exit, has_work_at_exit);
    server_jobs_assign(SERVER_JOB_BEFORE_EXEC, finish_before_exec, has_work_before_exec);
    server_jobs_assign(SERVER_JOB_RECLAIM, reclaim_job, NULL);
    server_jobs_assign(SERVER_JOB_GIVE_WAY, serves ? give_way_ask_group : NULL, NULL);
    server_jobs_assign(SERVER_JOB_UNWIND_TABLES, unwind_tables_job, NULL);
    server_jobs_assign(SERVER_JOB_RUNTIMES, runtimes_job, NULL);
    server_jobs_assign(SERVER_JOB_DUTY_CYCLE, runtimes_duty_cycle_job, NULL);
    server_jobs_assign(SERVER_JOB_BEFORE_CHROOT, sources_keep_executable, NULL);
    server_jobs_assign(SERVER_JOB_PERF, perf_job, NULL);
    server_jobs_assign(SERVER_JOB_WATCH_IO, io_watch_job, NULL);
    server_jobs_assign(SERVER_JOB_REMEMBER_IO, io_watch_remember, NULL);
    server_jobs_assign(SERVER_JOB_WATCH_LOOPS, watchdog_job, NULL);
    server_jobs_assign(SERVER_JOB_LOCK_MEMORY, memory_lock_job, NULL);
    server_jobs_assign(SERVER_JOB_NARROW_GAPS, heap_narrow_gaps_job, NULL);
    server_thread_on_leaving(runtimes_stop_duty_cycles);
    if (!server_thread_start())
        log_error("not serving: there is no room for one more thread");
    else
        server_jobs_ask(SERVER_JOB_BEGIN, clock_now() + BEGIN_TIMEOUT);
}

static bool join_tree(bool is_allowed) {
    if (!settings.summary || !root_start(is_allowed))
        return false;
    server_jobs_on_exit(end_summary);
    return true;
}

static void start(void) {
    if (!loader_executable_has_libraries()) {
        log_info("not profiling: the program does not use libc, so a sample could crash it");
        self.mode = SELF_EXCLUDED;
        return;
    }
    struct sandbox_allowance allows = sandbox_start();
    reports = join_tree(allows.summary);
    if (!allows.anything) {
        self.mode = SELF_PASSIVE;
        return;
    }
    serves = allows.serving && server_prepare();
    writes_files = allows.files && files_prepare();
    if (!serves && !writes_files && !reports && !settings.sigquit) {
        self.mode = SELF_EXCLUDED;
        return;
    }
    process_info_prepare();
    fatal_signals_start();
    loader_start();
    linked_start();
    bypass_check();
    unwind_start();
    lock_start();
    lifecycle_start();
    signal_stack_start();
    sampler_start();
    if (settings.sigquit)
        quit_start();
    if (writes_files || reports)
        death_start(finish, writes_files);
    at_quick_exit(quick_unload);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    self.mode = SELF_ACTIVE;
    start_server_thread();
}

static void set_up(void) {
    int host_errno = errno;
    local.in_shim = true;
    arch_start();
    real_find_all();
    clock_start();
    log_start();
    self_start();
    if (!settings.stack_depth) // see linked_before_thread
        settings_load();
    if (settings_exclude(self.name)) {
        self.mode = SELF_EXCLUDED;
        join_tree(settings.summary && sandbox_start().summary);
        log_discard();
    } else {
        start();
    }
    wait_apply_settings();
    log_release((enum log_level)settings.log);
    local_clear_heap_gaps();
    local.in_shim = false;
    errno = host_errno;
}

__attribute__((constructor)) static void load(void) {
    sandbox_take_turn();
    // Unless an earlier constructor has installed a filter that forbids it.
    if (self.mode == SELF_LOADING)
        set_up();
    sandbox_end_turn();
}

__attribute__((destructor)) static void unload(void) {
    root_flush_stdout();
    quick_unload();
}
