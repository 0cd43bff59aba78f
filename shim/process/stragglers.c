// Hooks don't count themselves in and out, which would cost every call. And elapsed time proves
// nothing of a thread that is waiting for a processor. So we watch each thread's own clock.
#include "shim/process/stragglers.h"

#include "shim/base/futex.h"
#include "shim/process/threads.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

// More CPU time than a hook or the handler takes, even for a stack of new addresses.
#define LONGEST_VISIT (10 * MILLISECOND)
#define PATIENCE (5 * SECOND)
#define NAP MILLISECOND

// A thread can sleep in our code, waiting for a lock of ours. The first pass sees off the holder.
enum { PASSES = 2 };

// The server thread has gone, so this reads /proc for itself. Without it, only a hook's note tells.
static bool is_asleep(const struct thread *thread) {
    char path[48], status[64] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread->id);
    long file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return thread->wait.kind != 0;
    KERNEL(read, file, status, sizeof status - 1);
    KERNEL(close, file);
    const char *name_end = strrchr(status, ')');
    return name_end && strncmp(name_end, ") S", strlen(") S")) == 0;
}

// -1 if the record has no thread, or has this one.
static int64_t cpu_time_of(const struct thread *thread) {
    return thread->state == THREAD_UNUSED || !thread->id || thread->id == KERNEL(gettid)
               ? -1
               : clock_cpu(clock_of_thread(thread->id));
}

static bool may_straggle(const struct thread *thread) {
    int64_t now = cpu_time_of(thread);
    return now >= 0 && now < thread->straggles_until && !is_asleep(thread);
}

void stragglers_await(void) {
    // For threads that have no record, or have yet to fill it in.
    futex_nap(LONGEST_VISIT);
    int64_t deadline = clock_now() + PATIENCE;
    for (int pass = 0; pass < PASSES; pass++) {
        for (struct thread *thread = threads_first(); thread; thread = thread->next)
            thread->straggles_until = cpu_time_of(thread) + LONGEST_VISIT;
        for (const struct thread *thread = threads_first(); thread; thread = thread->next)
            while (may_straggle(thread) && clock_now() < deadline)
                futex_nap(NAP);
    }
}
