#include "shim/profiles/trace.h"

_Atomic bool trace_on;

void trace_wait_began(const struct thread_wait *wait) {
    (void)wait;
}

void trace_wait_ended(const struct thread_wait *wait) {
    (void)wait;
}

void trace_wake(uintptr_t object) {
    (void)object;
}

void trace_thread_creating(const struct thread *child) {
    (void)child;
}

void trace_thread_started(struct thread *thread) {
    (void)thread;
}

void trace_thread_exiting(struct thread *thread) {
    (void)thread;
}

void trace_cpu_sample(struct thread *thread) {
    (void)thread;
}

void trace_stop_for_good(void) {
    trace_on = false;
}

void trace_after_fork(void) {
    trace_on = false;
}
