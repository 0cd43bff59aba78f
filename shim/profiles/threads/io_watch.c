#include "shim/profiles/threads/io_watch.h"

#include "shim/base/io/task.h"
#include "shim/profiles/threads/observer.h"
#include "shim/profiles/threads/thread_snapshot.h"
#include "shim/profiles/waits/fast_io.h"

#define INTERVAL SECOND

// More stack than we use to read a file.
#define READING_FRAMES (8 * KIB)

// Under an emulator, /proc gives the emulator's registers.
static bool can_look(void) {
    struct proc_tasks_call call = proc_tasks_call_of((pid_t)KERNEL(gettid));
    return (uintptr_t)__builtin_frame_address(0) - call.sp < READING_FRAMES;
}

// False if no call is new.
static bool date_calls(void) {
    int64_t now = clock_now();
    bool any = false;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        for (struct thread_io *io = thread->io; io < thread->io + THREAD_IO_DIRECTIONS; io++) {
            if (io->function && !io->since) {
                io->since = now;
                any = true;
            }
        }
    }
    return any;
}

void io_watch_remember(void) {
    for (struct thread *thread = NULL; (thread = observer_next(thread));)
        thread_snapshot_remember_io(thread);
}

void io_watch_job(void) {
    fast_io_start(can_look);
    while (task_sleep(clock_now() + INTERVAL) && fast_io_is_on && date_calls() && can_look())
        ;
    fast_io_is_on = false;
    io_watch_remember();
    fast_io_finish();
}
