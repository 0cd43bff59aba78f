// Hooks don't count themselves in and out, which would cost every call. And elapsed time proves
// nothing of a thread that is waiting for a processor. So we watch each thread's own clock.
#include "shim/sandbox/grace_period.h"

#include "shim/base/futex.h"
#include "shim/process/threads/proc_tasks.h"

// More CPU time than a hook or the handler takes, even for a stack of new addresses.
#define LONGEST_VISIT (10 * MILLISECOND)
// Where /proc can't say, a thread whose clock stands for this long is taken to be asleep.
#define STILLNESS (500 * MILLISECOND)
#define TIMEOUT (5 * SECOND)
#define NAP MILLISECOND

// A thread can sleep in our code, waiting for a lock of ours. The first pass sees off the holder.
enum { PASSES = 2 };

struct watch {
    pid_t except;
    bool reads_proc;
    int64_t deadline;
};

// -1 if the record has no thread to watch.
static int64_t cpu_time_of(const struct watch *watch, const struct thread *thread) {
    return thread->state == THREAD_UNUSED || !thread->id || thread->id == watch->except
               ? -1
               : clock_cpu(clock_of_thread(thread->id));
}

CHECKS_ITS_CONTEXT static bool is_asleep(const struct watch *watch, struct thread *thread,
                                         int64_t cpu_time) {
    char name[PROC_TASKS_NAME_SIZE], state;
    if (watch->reads_proc && proc_tasks_describe(thread->id, name, &state))
        return state == 'S';
    struct thread_straggle *straggle = &thread->straggle;
    if (!straggle->still_since || cpu_time != straggle->still_at) {
        straggle->still_at = cpu_time;
        straggle->still_since = clock_now();
    }
    return (thread->wait.kind != 0 && !straggle->is_leaving_wait) ||
           clock_now() - straggle->still_since > STILLNESS;
}

// Clears the threads that have left, and says whether any has not.
static bool look(const struct watch *watch) {
    bool has_any = false;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        int64_t now = thread->straggle.until ? cpu_time_of(watch, thread) : -1;
        if (now < 0 || now >= thread->straggle.until || is_asleep(watch, thread, now))
            thread->straggle.until = 0;
        else
            has_any = true;
    }
    return has_any;
}

static bool has_company(pid_t id) {
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread->state != THREAD_UNUSED && thread->id != id)
            return true;
    return false;
}

void grace_period_wait(pid_t except, bool are_all_known) {
    if (are_all_known && !has_company(except))
        return;
    // For threads that have no record, or have yet to fill it in.
    futex_nap(LONGEST_VISIT);
    struct watch watch = {except, are_all_known, clock_now() + TIMEOUT};
    for (int pass = 0; pass < PASSES; pass++) {
        for (struct thread *thread = threads_first(); thread; thread = thread->next)
            thread->straggle.until = cpu_time_of(&watch, thread) + LONGEST_VISIT;
        while (look(&watch) && clock_now() < watch.deadline)
            futex_nap(NAP);
    }
}
