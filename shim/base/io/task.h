// Coroutines on the server thread. Each has its own stack, and one poll loop runs them all.
//
// A request reads as straight code that waits. Only one task runs at a time, and others run only
// while it is inside a function below, so tasks need no locks. A task may resume on another thread,
// since the server thread ends and restarts around some of the host's calls.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/io/descriptor.h"

struct task;

// Starts `function(argument)` at the loop's next turn. NULL if there is no memory. The pointer is
// good until the function returns.
SERVER_ONLY struct task *task_start(void (*function)(void *), void *argument);

// The same, for a task that lasts long and never makes a report: it has 64 KiB of stack.
SERVER_ONLY struct task *task_start_small(void (*function)(void *), void *argument);

SERVER_ONLY struct task *task_current(void);

// When this task was started. For a request, that is when its connection was accepted.
SERVER_ONLY int64_t task_began(void);

// True on the thread that runs the loop.
SIGNAL_SAFE bool task_is_this_thread(void);

// Waits until `descriptor` has one of poll's `events`, has failed or is lost. False if the deadline
// came first, or task_wake did.
SERVER_ONLY bool task_wait(struct descriptor *descriptor, short events, int64_t deadline);

// Waits for the deadline or for task_wake.
SERVER_ONLY void task_pause(int64_t deadline);

// Ends a task's present wait, or else its next one.
SERVER_ONLY void task_wake(struct task *task);

// Waits out the deadline. False if this task is, or becomes, hurried.
SERVER_ONLY bool task_sleep(int64_t deadline);

// Asks a task to finish with what it has: from now on its task_sleep returns at once.
SERVER_ONLY void task_hurry(struct task *task);
SERVER_ONLY bool task_is_hurried(void);

// Hurries this task when the peer of `socket` hangs up. NULL stops watching.
SERVER_ONLY void task_watch(struct descriptor *socket);

// Lets other tasks run if this one has used its time slice. Long work calls it at least every few
// milliseconds. Outside a task it does nothing.
SERVER_ONLY void task_pace(void);

// When the loop last ran far too late, as it does after the process has been stopped; or 0.
SERVER_ONLY int64_t task_resumed_at(void);

// The halves of one turn of the loop. The first waits for something to do, but not past `deadline`
// nor once `doorbell` can be read, and is true if it can. The second runs each ready task one step.
SERVER_ONLY bool task_await_events(struct descriptor *doorbell, int64_t deadline);
SERVER_ONLY void task_run_ready(void);

// When the first task will be ready even if nothing happens, or `latest` if that is sooner.
SERVER_ONLY int64_t task_next_deadline(int64_t latest);

// Between the two halves: false if the second would do nothing.
SERVER_ONLY bool task_any_is_ready(void);

// Between the two halves: true if a descriptor has what a task awaits.
SERVER_ONLY bool task_any_has_event(void);

// A whole turn, for a loop that has nothing else to do.
SERVER_ONLY static inline void task_turn(struct descriptor *doorbell, int64_t deadline) {
    task_await_events(doorbell, deadline);
    task_run_ready();
}
