#include "shim/profiles/trace/trace.h"

#include "shim/base/clock.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/profiles/trace/trace_buffers.h"
#include "shim/profiles/waits/wait.h"
#include "shim/stack/capture.h"

#include <sys/prctl.h>

// A shorter call on a descriptor did not block, and is left out: a busy server makes millions.
#define SHORTEST_CALL (20 * MICROSECOND)

// A record about the calling thread.
static struct trace_record record_of(enum trace_kind kind, int64_t time, uintptr_t object,
                                     stack_id stack) {
    uint32_t id = (uint32_t)(local.thread ? local.thread->id : KERNEL(gettid));
    return (struct trace_record){time, id, kind, .object = object, .stack = stack};
}

struct ended_wait {
    const struct thread_wait *wait;
    int64_t time;
};

// As in a snapshot of the same wait, libc's function is the leaf.
static void add_wait(void *argument) {
    const struct ended_wait *ended = argument;
    const struct thread_wait *wait = ended->wait;
    frame leaf = wait->function ? frame_in(modules_find(wait->function), wait->function) : 0;
    uintptr_t object = wait_is_for_thread(wait->kind) ? wait->object : 0;
    struct trace_record record = record_of(TRACE_RESUME, ended->time, object, capture_here(leaf));
    record.reason = (uint8_t)wait->kind;
    trace_buffers_add((struct trace_entry){record, wait->since});
}

void trace_wait_ended(const struct thread_wait *wait, int64_t now) {
    if (wait_is_for_thread(wait->kind) || now - wait->since >= SHORTEST_CALL)
        spare_stack_call(add_wait, &(struct ended_wait){wait, now});
}

// The thread is taken to have run without a break since it woke.
void trace_end_early_io(void) {
    struct thread *thread = local.thread;
    int64_t blocked_at =
        thread && thread->early_io.cpu_time ? atomic_exchange(&thread->early_io.cpu_time, 0) : 0;
    if (!blocked_at)
        return;
    int64_t now = clock_now(), woke = now - (clock_cpu(CLOCK_THREAD_CPUTIME_ID) - blocked_at);
    trace_buffers_add((struct trace_entry){.record = record_of(TRACE_RESUME, woke, 0, 0)});
}

static void add(enum trace_kind kind, uintptr_t object, stack_id stack) {
    trace_end_early_io();
    trace_buffers_add((struct trace_entry){.record = record_of(kind, clock_now(), object, stack)});
}

void trace_wake(uintptr_t object, bool wakes_all) {
    add(wakes_all ? TRACE_WAKE_ALL : TRACE_WAKE_ONE, object, capture_here(0));
}

void trace_thread_creating(const struct thread *child) {
    stacks_hold(child->creator_stack);
    add(TRACE_CREATE, (uintptr_t)child, child->creator_stack);
}

void trace_thread_started(struct thread *thread) {
    add(TRACE_START, (uintptr_t)thread, 0);
}

// The server may never have seen this thread, so the thread records its own name. Its end wakes
// whoever is joining it.
void trace_thread_exiting(struct thread *thread) {
    struct trace_entry naming = {.record = record_of(TRACE_NAME, clock_now(), 0, 0)};
    KERNEL(prctl, PR_GET_NAME, naming.record.name);
    trace_buffers_add(naming);
    trace_wake((uintptr_t)thread->handle, false);
    add(TRACE_EXIT, 0, 0);
}

void trace_cpu_sample(struct thread *thread) {
    stacks_hold(thread->sample.stack);
    add(TRACE_SAMPLE, 0, thread->sample.stack);
}

void trace_stop(void) {
    trace_on = false;
}
