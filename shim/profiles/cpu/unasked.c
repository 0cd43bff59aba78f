#include "shim/profiles/cpu/unasked.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/file.h"
#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/profiles/cpu/sampler.h"
#include "shim/profiles/cpu/timer.h"

#include <stdio.h>
#include <string.h>

#define PERIOD (SECOND / SETTINGS_DEFAULT_HISTORY_HZ)

// The kernel's own limit on queued signals is over this on a machine with 512 MiB. A smaller one
// was set on purpose, and may all be needed.
enum { SMALLEST_AMPLE_LIMIT = 1024 };

// Looking for a ring may take one part in this many of the time.
enum { LOOK_FACTOR = 5000 };

static _Atomic bool has_found_ring, has_hooked_ring;

const char *unasked_obstacle(void) {
    if (preflight_forbidden_call(CALL_FOR_TIMERS))
        return "a seccomp filter may forbid timers";
    if (signal_ticks_interrupt)
        return "on this kernel a sample could cut a system call short";
    if (has_found_ring)
        return "the program uses io_uring, where a sample could cut a wait short";
    if (signal_host_has_timer())
        return "the program has a timer of its own that sends PPROF_SIGNAL";
    if (timer_limit() < SMALLEST_AMPLE_LIMIT)
        return "each thread's timer would count against a small limit (ulimit -i)";
    return NULL;
}

int64_t unasked_review_history_hz(void) {
    if (!settings.is_history_hz_given)
        settings.history_hz = unasked_obstacle() ? 0 : SETTINGS_DEFAULT_HISTORY_HZ;
    return settings.history_hz;
}

const char *unasked_history_caveat(void) {
    static SERVER_STATE char sentence[256];
    const char *obstacle =
        settings.history && !settings.is_history_hz_given ? unasked_obstacle() : NULL;
    if (!obstacle)
        return NULL;
    snprintf(sentence, sizeof sentence, "Past CPU samples are not kept, since %s. %s", obstacle,
             preflight_forbidden_call(CALL_FOR_TIMERS) ? "PPROF_HISTORY_HZ needs them."
             : signal_host_has_timer()                 ? "Set PPROF_SIGNAL=SIGRTMAX-5 to keep them."
                                       : "Set PPROF_HISTORY_HZ=19 to keep them anyway.");
    return sentence;
}

// A thread that runs for less than half a period is unlikely to be sampled.
void unasked_await_start(void) {
    if (settings.is_history_hz_given)
        return;
    task_pause(self.started + PERIOD / 2);
    unasked_look_for_ring();
}

bool unasked_ticks_only(void) {
    return sampler_period == PERIOD && !settings.is_history_hz_given && settings.history &&
           settings.history_hz && recordings_count(RECORDINGS_CPU) == 1;
}

void unasked_note_ring_requests(void) {
    if (!has_found_ring)
        has_found_ring = true;
    if (local.thread && local.thread->timer && unasked_ticks_only() && self_is_ours())
        timer_remove(local.thread);
}

void unasked_note_hooked_ring(void) {
    has_hooked_ring = true;
}

static void note_if_ring(const char *line, void *is_found) {
    *(bool *)is_found |= strstr(line, " anon_inode:[io_uring]") != NULL;
}

void unasked_look_for_ring(void) {
    static SERVER_STATE int64_t next_look;
    if (has_found_ring || has_hooked_ring || clock_now() < next_look)
        return;
    bool is_found = false;
    int64_t before = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    file_each_line(file_of_thread("maps").path, note_if_ring, &is_found);
    next_look = clock_now() + (clock_cpu(CLOCK_THREAD_CPUTIME_ID) - before) * LOOK_FACTOR;
    if (is_found && !has_hooked_ring)
        has_found_ring = true;
}

void unasked_note_host_timer(int number) {
    if (number != signal_sampling || signal_host_has_timer() || !self_is_ours())
        return;
    if (unasked_ticks_only())
        timer_remove_all();
    signal_mask_note_host_timer();
}

bool unasked_must_stop(void) {
    return (has_found_ring || signal_host_has_timer()) && unasked_ticks_only();
}
