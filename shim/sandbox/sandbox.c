#include "shim/sandbox/sandbox.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/log.h"
#include "shim/base/io/task.h"
#include "shim/base/real.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/cpu/timer.h"
#include "shim/profiles/trace/trace.h"
#include "shim/profiles/waits/fast_io.h"
#include "shim/sandbox/grace_period.h"
#include "shim/sandbox/seccomp.h"

#include <errno.h>

// Longer than any thread holds the lock, unless a signal handler has jumped out and left it held.
#define TURN_TIMEOUT (12 * SECOND)

static _Atomic bool is_turn_taken;
static pid_t installer;

static bool is_allowed(enum call_use use, const char *otherwise) {
    const char *call = preflight_forbidden_call(use);
    if (call)
        log_error("%s: the seccomp filter (SystemCallFilter= in systemd) forbids %s", otherwise,
                  call);
    return !call;
}

struct sandbox_allowance sandbox_start(void) {
    preflight_run();
    if (!is_allowed(CALL_FOR_EVERYTHING, "not profiling"))
        return (struct sandbox_allowance){0};
    return (struct sandbox_allowance){
        .anything = true,
        .serving = settings.address.kind == ADDRESS_OFF ||
                   (is_allowed(CALL_FOR_SOCKETS, "not serving") &&
                    (!settings.tls_cert || is_allowed(CALL_FOR_HTTPS, "not serving https"))),
        .files = !settings.directory || is_allowed(CALL_FOR_FILES, "not writing to PPROF_DIR"),
        .summary = settings.summary && is_allowed(CALL_FOR_SOCKETS, "no summary will be printed"),
    };
}

// It spins, since the filter that is going in may forbid any call that would sleep.
void sandbox_take_turn(void) {
    if (self_is_unnoticed_copy() || !atomic_exchange(&is_turn_taken, true))
        return;
    int64_t deadline = clock_coarse() + TURN_TIMEOUT;
    while (atomic_exchange(&is_turn_taken, true) && clock_coarse() < deadline)
        ;
}

void sandbox_end_turn(void) {
    is_turn_taken = false;
}

static void go_passive(void) {
    self.mode = SELF_PASSIVE;
    trace_stop();
    signal_action_restore(~SIGNAL_BAD_ADDRESS);
}

// A thread that is still in our code may set its timer again, so timers are removed twice.
static void stop_every_thread(void) {
    bool are_all_known = task_is_this_thread() && sampling_scan_threads();
    go_passive();
    timer_remove_all();
    grace_period_wait(installer, are_all_known);
    signal_action_restore(UINT64_MAX); // until now, a peek could still fault
    timer_remove_all();
}

// We stay passive even if the host's call then fails, since from here on we don't see threads start
// or end.
static void retire(void) {
    log_info("no longer profiling: the program's seccomp filter forbids calls that we need");
    server_jobs_finish(SERVER_JOB_BEFORE_EXEC);
    perf_before_exec();
    installer = (pid_t)KERNEL(gettid);
    server_thread_retire(stop_every_thread);
    signal_mask_make_real();
}

// For a filter that is installed before our constructor has run. That will now do nothing, so we
// set up here the little that a passive hook needs.
static void never_start(void) {
    int host_errno = errno;
    self_identity();
    go_passive();
    real_find_all();
    clock_start();
    errno = host_errno;
}

void sandbox_before_filter(uintptr_t program) {
    sandbox_take_turn();
    // An excluded program's exit may still make calls, for PPROF_SUMMARY.
    if (self.mode == SELF_EXCLUDED)
        self.mode = SELF_PASSIVE;
    if (!self_may_record())
        return;
    if (seccomp_spares_us(program) || seccomp_will_be_refused(program)) {
        fast_io_before_confinement();
        server_thread_step_aside(true);
    } else if (self_is_ours()) {
        retire();
    } else if (self.mode == SELF_LOADING) {
        never_start();
    } else if (self_is_unnoticed_copy()) {
        go_passive(); // there is no server thread and no timer
        signal_action_restore(SIGNAL_BAD_ADDRESS);
        signal_mask_make_real();
    }
}

void sandbox_after_filter(void) {
    server_thread_come_back();
    sandbox_end_turn();
}
