#include "shim/profiles/trace/trace.h"

#include "shim/base/clock.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/profiles/trace/trace_buffers.h"
#include "shim/profiles/waits/wait.h"
#include "shim/stack/capture.h"

#include <sys/prctl.h>

// A quicker call on a descriptor only did its work. A busy server makes little else.
#define SHORTEST_CALL (20 * MICROSECOND)

static pid_t own_id(void) {
    return local.thread ? local.thread->id : (pid_t)KERNEL(gettid);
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
    trace_buffers_add(
        (struct trace_entry){.time = ended->time,
                             .stack = capture_here(leaf),
                             .thread = own_id(),
                             .kind = TRACE_ENTRY_WAIT,
                             .reason = (uint8_t)wait->kind,
                             .object = wait_is_for_thread(wait->kind) ? wait->object : 0,
                             .wait_start = wait->since});
}

void trace_wait_ended(const struct thread_wait *wait, int64_t now) {
    if (wait_is_for_thread(wait->kind) || now - wait->since >= SHORTEST_CALL)
        spare_stack_call(add_wait, &(struct ended_wait){wait, now});
}

static void add(enum trace_entry_kind kind, uintptr_t object, stack_id stack) {
    trace_buffers_add((struct trace_entry){
        .time = clock_now(), .stack = stack, .thread = own_id(), .kind = kind, .object = object});
}

void trace_wake(uintptr_t object) {
    add(TRACE_ENTRY_WAKE_ONE, object, capture_here(0));
}

void trace_wake_all(uintptr_t object) {
    add(TRACE_ENTRY_WAKE_ALL, object, capture_here(0));
}

void trace_thread_creating(const struct thread *child) {
    stacks_hold(child->creator_stack);
    add(TRACE_ENTRY_CREATE, (uintptr_t)child, child->creator_stack);
}

void trace_thread_started(struct thread *thread) {
    add(TRACE_ENTRY_START, (uintptr_t)thread, 0);
}

// The server may never have seen this thread, so it gives its name. Its end wakes a joiner.
void trace_thread_exiting(struct thread *thread) {
    struct trace_entry naming = {
        .time = clock_now(), .thread = thread->id, .kind = TRACE_ENTRY_NAME};
    KERNEL(prctl, PR_GET_NAME, naming.name);
    trace_buffers_add(naming);
    trace_wake((uintptr_t)thread->handle);
    add(TRACE_ENTRY_EXIT, 0, 0);
}

void trace_cpu_sample(struct thread *thread) {
    stacks_hold(thread->sample.stack);
    add(TRACE_ENTRY_SAMPLE, 0, thread->sample.stack);
}

void trace_stop_for_good(void) {
    trace_on = false;
}

// The buffers stay: the fork may have come from a handler that interrupted a write.
void trace_after_fork(void) {
    trace_on = false;
}
