#include "shim/report/waits/asleep.h"

#include "shim/base/clock.h"
#include "shim/process/self.h"
#include "shim/profiles/threads/idle.h"
#include "shim/profiles/threads/observer.h"
#include "shim/support/extremes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NOTE "# Milliseconds that threads slept: "

// Nearly every program has threads that sleep elsewhere. That is worth a word only if the profile
// has less than this part of their time.
enum { SMALL_PART = 10 };
#define NOTABLE_SECONDS 0.5

// A running thread keeps what it was last seen doing.
static void look_again(const struct thread *thread, struct thread_asleep *seen) {
    struct proc_tasks_call call = proc_tasks_call_of(thread->id);
    if (call.state == PROC_TASKS_BLOCKED)
        seen->waits_for_work = idle_guess(thread, WAIT_OTHER, &call) >= IDLE_LIKELY;
    seen->run_delay = larger(proc_tasks_run_delay(thread->id), seen->run_delay);
}

int64_t asleep_time(void) {
    static SERVER_STATE int64_t total;
    for (struct thread *thread = NULL; (thread = observer_next(thread));) {
        struct thread_asleep *seen = &thread->asleep;
        int64_t cpu_time = thread->began ? observer_look(thread).cpu_time : -1;
        if (cpu_time < 0)
            continue;
        if (cpu_time != seen->cpu_time)
            look_again(thread, seen);
        seen->cpu_time = cpu_time;
        int64_t time = larger(clock_now() - thread->began - cpu_time - seen->run_delay, seen->time);
        total += seen->waits_for_work ? 0 : time - seen->time;
        seen->time = time;
    }
    return total;
}

// A process that has seldom slept has no waiting to explain.
void asleep_note(struct profile *profile, int64_t time) {
    int64_t elapsed =
        profile->duration_nanos ? profile->duration_nanos : clock_now() - self.started;
    if (time >= elapsed / SMALL_PART)
        profile_add_comment(profile, NOTE "%" PRId64, time / MILLISECOND);
}

double asleep_noted(const struct profile *profile) {
    for (size_t i = 0; i < profile->comment_count; i++)
        if (strncmp(profile->comments[i], NOTE, strlen(NOTE)) == 0)
            return (double)strtoll(profile->comments[i] + strlen(NOTE), NULL, 10) / 1000;
    return 0;
}

void asleep_compare(struct profile *profile, double seconds, double delay) {
    if (seconds >= NOTABLE_SECONDS && delay / SECOND < seconds / SMALL_PART)
        profile_add_comment(
            profile, "Threads waited for %.1f s, of which block has %.1f s: see wall for the rest.",
            seconds, delay / SECOND);
}
