// Hooks don't count themselves in and out, which would cost every call. Elapsed time proves
// nothing either, since a thread may be waiting for a processor. So a thread is taken to have left
// our code once it has used enough CPU time, or is seen asleep.
#include "shim/sandbox/grace_period.h"

#include "shim/base/futex.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/threads/observer.h"

// More CPU time than a hook or the handler takes, even for a stack of new addresses.
#define LONGEST_VISIT (10 * MILLISECOND)
// Where /proc can't say, a thread whose clock stands still for this long is taken to be asleep.
#define STILLNESS (500 * MILLISECOND)
#define TIMEOUT (5 * SECOND)
#define NAP MILLISECOND

// A thread may be asleep inside our code, waiting for a lock of ours. After the first pass the
// lock's holder has left, and the second pass waits for the thread that it woke.
enum { PASSES = 2 };

struct period {
    pid_t except;
    bool reads_proc;
    int64_t began;
};

// The CPU time is -1 if the record has no thread to wait for.
static struct thread_activity look_at(const struct period *period, struct thread *thread) {
    return thread->state == THREAD_UNUSED || !thread->id || thread->id == period->except
               ? (struct thread_activity){.cpu_time = -1}
               : observer_look(thread);
}

// Stillness from before the period doesn't count: gVisor's CPU clocks miss a short run.
CHECKS_ITS_CONTEXT static bool is_asleep(const struct period *period, const struct thread *thread,
                                         int64_t still_since) {
    char name[PROC_TASKS_NAME_SIZE], state;
    if (period->reads_proc && proc_tasks_describe(thread->id, name, &state))
        return state == 'S';
    return (thread->wait.kind != 0 && !thread->is_leaving_wait) ||
           clock_now() - (still_since > period->began ? still_since : period->began) > STILLNESS;
}

// Clears `grace_until` of the threads that have left our code.
static bool have_all_left(const struct period *period) {
    bool all = true;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (!thread->grace_until)
            continue;
        struct thread_activity seen = look_at(period, thread);
        if (seen.cpu_time < 0 || seen.cpu_time >= thread->grace_until ||
            is_asleep(period, thread, seen.still_since))
            thread->grace_until = 0;
        else
            all = false;
    }
    return all;
}

static bool has_other_threads(pid_t id) {
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread->state != THREAD_UNUSED && thread->id != id)
            return true;
    return false;
}

void grace_period_wait(pid_t except, bool are_all_known) {
    if (are_all_known && !has_other_threads(except))
        return;
    // For threads that have no record, or have yet to fill it in.
    futex_nap(LONGEST_VISIT);
    struct period period = {except, are_all_known, clock_now()};
    for (int pass = 0; pass < PASSES; pass++) {
        for (struct thread *thread = threads_first(); thread; thread = thread->next)
            thread->grace_until = look_at(&period, thread).cpu_time + LONGEST_VISIT;
        while (!have_all_left(&period) && clock_now() < period.began + TIMEOUT)
            futex_nap(NAP);
    }
}
