#include "shim/profiles/threads/observer.h"

#include "shim/base/io/task.h"

struct thread *observer_next(struct thread *previous) {
    if (previous) {
        threads_unpin(previous);
        task_pace();
    }
    struct thread *thread = previous ? previous->next : threads_first();
    while (thread && !threads_pin(thread))
        thread = thread->next;
    return thread;
}

struct thread_activity observer_look(struct thread *thread) {
    int64_t cpu_time = clock_cpu(clock_of_thread(thread->id));
    if (cpu_time != thread->activity.cpu_time || !thread->activity.still_since)
        thread->activity = (struct thread_activity){cpu_time, clock_now()};
    return thread->activity;
}
