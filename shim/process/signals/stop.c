#include "shim/process/signals/stop.h"

#include "shim/base/futex.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/process/threads/threads.h"

// No program can block libc's private signal, and a process that is ending no longer needs it.
enum { STOP_SIGNAL = LIBC_PRIVATE_SIGNAL };

// The thread that is ending the process, or 0.
static SERVER_STATE _Atomic pid_t ender;

bool stop_is_ending(void) {
    return ender;
}

static bool is_to_stop(void) {
    return ender && !local.runs_tasks && self_is_ours() && ender != KERNEL(gettid);
}

// Without a context, the stop signal stays unblocked: if it still comes, its handler records one.
__attribute__((noreturn)) static void stop(const ucontext_t *context) {
    change_real_mask(SIG_SETMASK, context ? UINT64_MAX : ~bit_of(STOP_SIGNAL));
    pid_t id = (pid_t)KERNEL(gettid);
    if (local.thread)
        local.thread->stopped_at = context;
    for (struct thread *thread = threads_first(); thread && !local.thread; thread = thread->next)
        if (thread->id == id)
            thread->stopped_at = context;
    for (;;)
        futex_nap(MINUTE);
}

static void on_stop_signal(int number, siginfo_t *information, void *context) {
    (void)number, (void)information;
    if (is_to_stop())
        stop(context);
}

void stop_if_ending(void) {
    if (unlikely(is_to_stop()))
        stop(NULL);
}

static void stop_listed_threads(void) {
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread->state != THREAD_UNUSED && thread->id && thread->id != ender &&
            !thread->stopped_at && !thread->is_kernel_worker)
            KERNEL(tgkill, self.id, thread->id, STOP_SIGNAL);
}

static void forget_nothing(struct thread *thread) {
    (void)thread;
}

void stop_unlisted_threads(void) {
    if (ender && proc_tasks_scan(forget_nothing))
        stop_listed_threads();
}

// libc refuses to set an action for the stop signal, so we use the system call, and copy libc's
// sa_restorer from another action. A debugger needs it to unwind the stopped threads in a core
// dump.
void stop_other_threads(const ucontext_t *context) {
    pid_t id = (pid_t)KERNEL(gettid), first = 0;
    if (!atomic_compare_exchange_strong(&ender, &first, id) && first != id)
        stop(context);
    // Signals take a while to send. Meanwhile a thread stops at its next read, write or wait.
    self.has_slow_waits = true;
    struct signal_kernel_action action = {0};
    KERNEL(rt_sigaction, signal_sampling, NULL, &action, sizeof action.mask);
    action.handler = (void *)on_stop_signal;
    action.flags = (action.flags & SIGNAL_HAS_RESTORER) | SA_SIGINFO | SA_ONSTACK;
    action.mask = UINT64_MAX;
    if (KERNEL(rt_sigaction, STOP_SIGNAL, &action, NULL, sizeof action.mask) == 0)
        stop_listed_threads();
}
