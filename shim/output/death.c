#include "shim/output/death.h"

#include "encoder/escape.h"
#include "shim/base/config/moment.h"
#include "shim/base/futex.h"
#include "shim/base/io/log.h"
#include "shim/base/libc.h"
#include "shim/output/disk.h"
#include "shim/output/tree/root.h"
#include "shim/process/signals/fatal_signals.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/process/signals/stop.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/thread_dump.h"
#include "shim/stack/capture.h"
#include "shim/stack/interrupted.h"
#include "shim/symbols/symbols.h"

#include <inttypes.h>
#include <stdlib.h>

// The longest that a death is delayed, and how much of that may go to debug information.
#define TIMEOUT (3 * SECOND)
#define DEBUG_TIME SECOND

// What is allowed for the part of an exit that comes after our destructor.
#define EXIT_TIME (2 * SECOND)

static void (*finish_as_at_exit)(int signal);
static bool writes_crashes;

// The signals that dump core, which leave a crash file too.
static const struct crash {
    const char *name, *meaning;
} crashes[SIGSYS + 1] = {
    [SIGSEGV] = {"SIGSEGV", "segmentation violation"},
    [SIGBUS] = {"SIGBUS", "bus error"},
    [SIGABRT] = {"SIGABRT", "abort"},
    [SIGFPE] = {"SIGFPE", "floating-point exception"},
    [SIGILL] = {"SIGILL", "illegal instruction"},
    [SIGTRAP] = {"SIGTRAP", "trace trap"},
    [SIGSYS] = {"SIGSYS", "bad system call"},
    [SIGQUIT] = {"SIGQUIT", "quit"},
    [SIGXCPU] = {"SIGXCPU", "cpu limit exceeded"},
    [SIGXFSZ] = {"SIGXFSZ", "file size limit exceeded"},
};

bool death_is_crash(int signal) {
    return signal > 0 && signal <= SIGSYS && crashes[signal].name;
}

struct death_signal death_describe(int signal) {
    static const char others[SIGTERM + 1][8] = {
        [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGUSR1] = "SIGUSR1", [SIGUSR2] = "SIGUSR2",
        [SIGPIPE] = "SIGPIPE", [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM"};
    struct death_signal described;
    if (death_is_crash(signal))
        snprintf(described.text, sizeof described.text, "%s (%s)", crashes[signal].name,
                 crashes[signal].meaning);
    else if (signal > 0 && signal <= SIGTERM && *others[signal])
        snprintf(described.text, sizeof described.text, "%s", others[signal]);
    else
        snprintf(described.text, sizeof described.text, "signal %d", signal);
    return described;
}

// Written by the dying thread before it asks for the job.
static struct {
    const struct crash *crash; // or NULL
    siginfo_t information;
    struct fatal_fault handled;
    struct thread_dump_first thread;
} death;

// A crash reporter handles a fault and then raises a signal itself. The faulting instruction is
// then still on the stack.
static bool follows_handled_fault(void) {
    frame frames[SETTINGS_DEFAULT_STACK_DEPTH];
    size_t depth = stacks_read(death.thread.stack, frames, COUNT_OF(frames));
    for (size_t i = 0; death.handled.number && i < depth; i++)
        if (frame_address(frames[i]) == death.handled.ip)
            return true;
    return false;
}

static void write_cause(struct buffer *out) {
    const siginfo_t *information = &death.information;
    const struct fatal_fault *handled = &death.handled;
    if (signal_is_fault(information->si_signo, information))
        buffer_format(out, "address 0x%" PRIxPTR ", code %d\n", (uintptr_t)information->si_addr,
                      information->si_code);
    else if (information->si_code > 0)
        buffer_format(out, "sent by the kernel\n");
    else if (information->si_pid == self.id && follows_handled_fault())
        buffer_format(out, "address 0x%" PRIxPTR ", code %d, of a %s that the program handled\n",
                      handled->address, handled->code, crashes[handled->number].name);
    else
        buffer_format(out, "sent by process %d\n", (int)information->si_pid);
}

static void write_heading(struct buffer *out, int64_t time) {
    buffer_format(out, "%s: %s\n", death.crash->name, death.crash->meaning);
    write_cause(out);
    buffer_format(out, "process %d (", (int)self.id);
    escape_line(out, self.name);
    buffer_format(out, "), thread %d, at %s\n", (int)death.thread.id, moment_format(time).text);
}

static void write_crash(void) {
    struct arena arena;
    arena_start(&arena);
    struct buffer text = {.allocator = &arena.allocator};
    int64_t time = disk_new_time();
    write_heading(&text, time);
    thread_dump_write(&arena, &text, &death.thread);
    disk_write(DISK_CRASH, time, text.bytes, text.size);
    arena_release(&arena);
}

static void write_files(void) {
    symbols_set_last_deadline(clock_now() + DEBUG_TIME);
    if (death.crash)
        write_crash();
    finish_as_at_exit(death.information.si_signo);
}

SIGNAL_SAFE static void capture_crash(void *context) {
    death.thread.stack = capture_context(context, UNWIND_CRASH);
}

static SERVER_STATE _Atomic bool has_exit_begun, is_exit_delayed;
static THREAD_LOCAL bool is_exiting;

void death_note_delayed_exit(bool is_delayed) {
    is_exiting = true;
    is_exit_delayed = is_delayed;
    has_exit_begun = true;
}

// But for our delay, this thread would have been gone before it could trip over what the
// destructors have freed. The wait has an end, since the rest of the exit may need this thread.
SIGNAL_SAFE static void let_exit_win(void) {
    while (is_exit_delayed)
        futex_nap(EXIT_TIME / 100);
    futex_nap(EXIT_TIME);
}

SIGNAL_SAFE static void before_death(int number, siginfo_t *information, void *context) {
    if (has_exit_begun && !is_exiting && death_is_crash(number))
        let_exit_win();
    stop_other_threads(context);
    death.crash = writes_crashes && death_is_crash(number) ? &crashes[number] : NULL;
    death.handled = fatal_signals_last_fault();
    death.information = *information;
    death.thread.id = (pid_t)KERNEL(gettid);
    if (death.crash)
        spare_stack_call(capture_crash, context);
    struct wait wait;
    wait_begin(&wait, WAIT_SLEEP, 0, NULL);
    server_jobs_insist(SERVER_JOB_DEATH, clock_now() + TIMEOUT);
    wait_end(&wait, true);
    log_flush();
    root_end(number);
}

static uintptr_t abort_start;

static bool is_abort(uintptr_t function_start) {
    return function_start == abort_start;
}

static bool is_in_abort(void) {
    return interrupted_in(is_abort);
}

void death_start(void (*finish)(int signal), bool has_directory) {
    writes_crashes = has_directory;
    finish_as_at_exit = finish;
    abort_start = (uintptr_t)libc_next("abort");
    server_jobs_assign(SERVER_JOB_DEATH, write_files, NULL);
    fatal_signals_watch(before_death, is_in_abort);
}
