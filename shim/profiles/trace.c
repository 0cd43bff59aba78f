#include "shim/profiles/trace.h"

#include "shim/base/clock.h"
#include "shim/profiles/trace_buffers.h"
#include "shim/profiles/wait.h"
#include "shim/stack/unwind.h"

#include <sys/prctl.h>

// A quicker call on a descriptor only did its work. A busy server makes little else.
#define SHORTEST_CALL (20 * MICROSECOND)

static pid_t own_id(void) {
    return local.thread ? local.thread->id : (pid_t)KERNEL(gettid);
}

// As in a glimpse of the same wait, libc's function is the leaf.
static void add_wait(void *argument) {
    const struct thread_wait *wait = argument;
    int64_t now = clock_now();
    frame frames[1 + FRAME_MOST];
    frames[0] = frame_in(modules_find(wait->function), wait->function);
    size_t depth = unwind_here(frames + 1), leaves = wait->function && depth < FRAME_MOST;
    trace_buffers_add(
        (struct trace_entry){.time = now,
                             .thread = own_id(),
                             .kind = TRACE_ENTRY_WAIT,
                             .reason = (uint8_t)wait->kind,
                             .object = wait_is_for_thread(wait->kind) ? wait->object : 0,
                             .wait_start = wait->since},
        frames + 1 - leaves, depth + leaves);
}

void trace_wait_ended(const struct thread_wait *wait) {
    if (wait_is_for_thread(wait->kind) || clock_now() - wait->since >= SHORTEST_CALL)
        threads_call_with_room(add_wait, (void *)wait);
}

static void add(enum trace_entry_kind kind, uintptr_t object, const frame *frames, size_t depth) {
    trace_buffers_add(
        (struct trace_entry){
            .time = clock_now(), .thread = own_id(), .kind = kind, .object = object},
        frames, depth);
}

struct wake {
    enum trace_entry_kind kind;
    uintptr_t object;
};

static void add_wake(void *argument) {
    const struct wake *wake = argument;
    frame frames[FRAME_MOST];
    add(wake->kind, wake->object, frames, unwind_here(frames));
}

void trace_wake(uintptr_t object) {
    threads_call_with_room(add_wake, &(struct wake){TRACE_ENTRY_WAKE_ONE, object});
}

void trace_wake_all(uintptr_t object) {
    threads_call_with_room(add_wake, &(struct wake){TRACE_ENTRY_WAKE_ALL, object});
}

void trace_thread_creating(const struct thread *child) {
    const struct tally_stack *stack = child->creator_stack;
    add(TRACE_ENTRY_CREATE, (uintptr_t)child, stack ? stack->frames : NULL,
        stack ? stack->depth : 0);
}

void trace_thread_started(struct thread *thread) {
    add(TRACE_ENTRY_START, (uintptr_t)thread, NULL, 0);
}

// The server may never have seen this thread, so it gives its name. Its end wakes a joiner.
void trace_thread_exiting(struct thread *thread) {
    struct trace_entry naming = {
        .time = clock_now(), .thread = thread->id, .kind = TRACE_ENTRY_NAME};
    KERNEL(prctl, PR_GET_NAME, naming.name);
    trace_buffers_add(naming, NULL, 0);
    trace_wake((uintptr_t)thread->handle);
    add(TRACE_ENTRY_EXIT, 0, NULL, 0);
}

void trace_cpu_sample(struct thread *thread) {
    add(TRACE_ENTRY_SAMPLE, 0, thread->sample.frames, thread->sample.depth);
}

void trace_stop_for_good(void) {
    trace_on = false;
}

// The buffers stay: the fork may have come from a handler that interrupted a write.
void trace_after_fork(void) {
    trace_on = false;
}
