#include "shim/profiles/stalls/watchdog.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/stalls/loops.h"
#include "shim/profiles/stalls/turn.h"
#include "shim/support/extremes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The gap between looks is this part of PPROF_STALL, or of the turn so far if that is more. It has
// a limit only for a stall that is on show: any other thread may have left its loop for good.
enum { LOOKS_IN_A_STALL = 5, LOOKS_AS_IT_GROWS = 16 };
#define LONGEST_GAP SECOND

// A stall that is still going on joins the profile after this long.
#define LONG_STALL SECOND

// A look that is this late means that the whole process has been stopped.
#define LATE (50 * MILLISECOND)

struct watch {
    struct thread *thread;
    int64_t found;     // as the thread's loop has it
    int64_t dismissed; // the start of a turn that needs no more looks
    int64_t judged;    // the start of the latest long turn that is known to have ended
    int64_t due;       // for the next look at `turn`
    struct turn turn;
};

static SERVER_STATE struct task *task;
static SERVER_STATE struct arena arena;
static SERVER_STATE struct watch *watches;
static SERVER_STATE size_t watch_count, watch_capacity;
static SERVER_STATE struct watchdog_tally tally;

static void find_new_loops(void) {
    static SERVER_STATE uint32_t known;
    if (known == loops_found)
        return;
    known = loops_found;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        int64_t found = thread->loop.found;
        if (found && found != thread->loop.watched &&
            allocator_reserve(&arena.allocator, &watches, &watch_capacity, watch_count + 1,
                              sizeof *watches)) {
            thread->loop.watched = found;
            watches[watch_count++] = (struct watch){.thread = thread, .found = found};
        }
    }
}

// A loop has ended if its descriptor is closed, or is by now a plain file's. One that polls a
// terminal is a prompt, as in a shell, and its turns are the user's commands. Without /proc,
// nothing can be known.
static bool is_no_loop(const struct thread *thread) {
    char path[64], name[sizeof "anon_inode:[eventpoll]"] = "", state;
    int file = thread->loop.file;
    if (file < 0)
        return false;
    snprintf(path, sizeof path, "/proc/self/task/%d/fd/%d", thread->id, file);
    if (readlink(path, name, sizeof name - 1) <= 0)
        return errno == ENOENT && proc_tasks_describe(thread->id, name, &state);
    if (thread->loop.is_epoll)
        return !strstr(name, "eventpoll");
    struct stat status;
    return strstr(name, "/dev/pts/") == name || strstr(name, "/dev/tty") == name ||
           (*name == '/' && KERNEL(newfstatat, AT_FDCWD, path, &status, 0) == 0 &&
            S_ISREG(status.st_mode));
}

// make polls for a job slot while it has jobs to start, and otherwise waits for any child to end.
static bool awaits_any_child(const struct thread *thread) {
    if (thread->loop.is_epoll || thread->loop.file < 0)
        return false;
    struct proc_tasks_call call = proc_tasks_call_of(thread->id);
    return call.state == PROC_TASKS_BLOCKED && call.number == SYS_wait4 &&
           (pid_t)call.arguments[0] <= 0;
}

static bool has_partner(const struct thread *thread) {
    for (const struct thread *other = threads_first(); other; other = other->next)
        if (other != thread && other->state == THREAD_STARTED && other->loop.is_epoll &&
            other->loop.file == thread->loop.file)
            return true;
    return false;
}

// True if the thread waits for its turn at a descriptor that it shares. Once that sharing is known,
// the hooks end the turn at such a wait themselves.
static bool is_parked(struct thread *thread) {
    struct thread_wait note;
    if (thread->loop.is_epoll && !thread->loop.is_shared && has_partner(thread))
        thread->loop.is_shared = true;
    return thread->loop.is_shared && wait_copy_note(thread, &note) &&
           wait_is_for_work(note.kind, note.is_timed);
}

static int64_t time_stopped(const struct watch *watch, int64_t now) {
    return now - watch->due > smaller(LATE, settings.stall) ? now - watch->due : 0;
}

static void stop_looking(struct watch *watch) {
    sampling_stop_asking(watch->thread);
    watch->dismissed = watch->turn.stall.began;
    turn_clear(&watch->turn);
}

// Only a return to the poll proves that the thread has not left its loop for good. Until then a
// stall is shown if the loop's epoll descriptor is still open, and no other poll may have taken
// over.
static void look(struct watch *watch, int64_t began, int64_t now) {
    struct thread *thread = watch->thread;
    struct turn *turn = &watch->turn;
    if (!turn->stall.began)
        turn_start(turn, thread->id, began, thread->loop.cpu_time);
    if (is_no_loop(thread) && thread->loop.turn_began == began)
        thread->loop.is_gone = true;
    if (thread->loop.is_gone || is_parked(thread) || awaits_any_child(thread))
        return stop_looking(watch);
    turn_look(turn, thread, now, time_stopped(watch, now));
    int64_t gap = turn->stall.length / LOOKS_AS_IT_GROWS;
    if (turn->is_counted ||
        (thread->loop.is_epoll && loops_has_loop(thread) && !thread->loop.may_have_moved)) {
        turn_report(turn, turn->stall.length >= LONG_STALL);
        gap = smaller(gap, LONGEST_GAP);
    } else {
        stall_log_remove(&turn->stall);
        if (gap > LONGEST_GAP)
            sampling_stop_asking(thread);
    }
    watch->due = now + larger(gap, settings.stall / LOOKS_IN_A_STALL);
}

// A long turn has ended, perhaps before the watchdog got to look at it.
static void judge(struct watch *watch) {
    struct thread *thread = watch->thread;
    struct turn *turn = &watch->turn;
    const struct thread_long_turn *end = &thread->loop.long_turn;
    watch->judged = end->began;
    if (watch->judged == watch->dismissed)
        return;
    if (turn->stall.began != watch->judged) {
        if (is_no_loop(thread))
            return;
        turn_clear(turn);
        turn_start(turn, thread->id, watch->judged, end->cpu_began);
    }
    turn_end(turn, thread, time_stopped(watch, end->ended));
    turn_report(turn, true);
    if (!turn->is_counted) {
        tally.excused++;
        tally.excused_time += end->ended - watch->judged;
    }
}

// Returns when the loop next needs a visit, or NEVER if it has no turn to be looked at.
static int64_t visit(struct watch *watch) {
    struct thread *thread = watch->thread;
    struct turn *turn = &watch->turn;
    int64_t began = thread->loop.turn_began, now = clock_now();
    if (thread->loop.long_turn.began != watch->judged)
        judge(watch);
    if (turn->stall.began && (turn->stall.began != began || began == watch->judged))
        stop_looking(watch);
    if (!turn->stall.began) {
        watch->due = thread->loop.look_due;
        if (now < watch->due)
            return thread->loop.has_alarm ? NEVER : watch->due;
    }
    if (!began || began == watch->dismissed || began == watch->judged)
        return NEVER;
    if (now >= watch->due)
        look(watch, began, now);
    return began == watch->dismissed ? NEVER : watch->due;
}

static int64_t visit_all(void) {
    int64_t due = NEVER;
    find_new_loops();
    for (struct watch *watch = watches; watch < watches + watch_count; task_pace()) {
        struct thread *thread = watch->thread;
        bool is_pinned = threads_pin(thread);
        if (is_pinned && thread->loop.found == watch->found) {
            due = smaller(due, visit(watch++));
        } else {
            if (is_pinned && watch->turn.stall.began)
                sampling_stop_asking(thread);
            turn_clear(&watch->turn);
            *watch = watches[--watch_count];
        }
        if (is_pinned)
            threads_unpin(thread);
    }
    return due;
}

static void run(void *unused) {
    (void)unused;
    for (;;)
        task_pause(visit_all());
}

void watchdog_job(void) {
    if (task)
        return task_wake(task);
    arena_start(&arena);
    task = task_start_small(run, NULL);
}

struct watchdog_tally watchdog_tally(void) {
    return tally;
}
