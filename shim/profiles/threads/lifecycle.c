#include "shim/profiles/threads/lifecycle.h"

#include "shim/base/local.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/stop.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/sampler.h"
#include "shim/profiles/memory/heap_count.h"
#include "shim/profiles/threads/threadcreate.h"
#include "shim/profiles/trace/trace.h"
#include "shim/profiles/waits/wait.h"
#include "shim/stack/capture.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>

// Its destructor runs however a thread ends: by returning, pthread_exit or cancellation.
static pthread_key_t exit_key;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static bool has_exit_key;

// The server thread left because no thread that we knew of was left.
static _Atomic bool server_has_left;

void lifecycle_end(void) {
    struct thread *thread = local.thread;
    if (!thread || (self.mode != SELF_LOADING && !self_is_ours()))
        return;
    if (trace_is_on())
        trace_thread_exiting(thread);
    size_t left = threads_end(thread);
    wait_abandon_lock(thread);
    sampler_thread_exiting(thread);
    budget_thread_exiting();
    heap_count_thread_exiting();
    stacks_release(thread->sample.stack);
    stacks_release(thread->long_wait.stack);
    stacks_release(thread->creator_stack);
    threads_give_back(thread);
    // The server thread must not keep the process alive, nor be the thread that runs exit's
    // handlers.
    if (left == 0 && !atomic_exchange(&server_has_left, true)) {
        server_jobs_finish(SERVER_JOB_FINISH);
        server_thread_step_aside(false);
    }
}

// The host's own destructors may do work worth sampling, so ours sets its key again to run after
// them, in the last round but one.
static void on_thread_exit(void *round) {
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS - 1)
        pthread_setspecific(exit_key, (char *)round + 1);
    else
        lifecycle_end();
    pthread_setcancelstate(cancellation, NULL);
}

static void make_exit_key(void) {
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static void begin(struct thread *thread) {
    int host_errno = errno;
    threads_begin(thread);
    stop_if_ending();
    pthread_setspecific(exit_key, (void *)1);
    local.signal_difference = thread->signal_difference;
    local.hides_faults = thread->hides_faults;
    signal_mask_adopt();
    sampler_thread_started(thread);
    if (trace_is_on())
        trace_thread_started(thread);
    errno = host_errno;
}

static struct thread *take_record(void) {
    pthread_once(&exit_key_once, make_exit_key);
    struct thread *thread = has_exit_key ? threads_take() : NULL;
    if (thread) {
        threads_expect(1);
        thread->signal_difference = local.signal_difference;
        thread->hides_faults = local.hides_faults;
    }
    return thread;
}

void lifecycle_start(void) {
    server_has_left = false;
    struct thread *thread = local.thread ? NULL : take_record();
    if (thread)
        begin(thread);
}

static size_t stack_size_of(const pthread_attr_t *attributes) {
    pthread_attr_t standard;
    size_t size = 0;
    pthread_attr_init(&standard);
    pthread_attr_getstacksize(attributes ? attributes : &standard, &size);
    pthread_attr_destroy(&standard);
    return size;
}

struct thread *lifecycle_prepare(void *(*routine)(void *), void *argument,
                                 const pthread_attr_t *attributes) {
    bool is_followed = !local.in_shim && (self.mode == SELF_LOADING || self_is_ours());
    struct thread *thread = is_followed ? take_record() : NULL;
    if (!thread)
        return NULL;
    thread->routine = routine;
    thread->argument = argument;
    thread->stack_size = stack_size_of(attributes);
    thread->creator = local.thread ? local.thread->id : (pid_t)KERNEL(gettid);
    thread->creator_stack = capture_here(0);
    // The thread may come and go before lifecycle_created, which releases this second hold.
    stacks_hold(thread->creator_stack);
    if (trace_is_on())
        trace_thread_creating(thread);
    if (server_has_left && atomic_exchange(&server_has_left, false))
        server_thread_come_back();
    return thread;
}

void lifecycle_created(struct thread *thread, stack_id creator_stack, bool succeeded) {
    if (succeeded) {
        threadcreate_count(creator_stack);
    } else {
        threads_expect(-1);
        stacks_release(thread->creator_stack);
        threads_give_back(thread);
    }
    stacks_release(creator_stack);
}

// This and the next end in a tail call, so the thread's stack has no frame of ours.
void *lifecycle_run(void *record) {
    struct thread *thread = record;
    if (self_may_record())
        begin(thread);
    return thread->routine(thread->argument);
}

int lifecycle_run_c11(void *record) {
    struct thread *thread = record;
    if (self_may_record())
        begin(thread);
    return ((int (*)(void *))(void (*)(void))thread->routine)(thread->argument);
}
