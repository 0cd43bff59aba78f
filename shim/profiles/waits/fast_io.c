#include "shim/profiles/waits/fast_io.h"

#include "shim/base/io/task.h"
#include "shim/process/threads/server_jobs.h"

// Fewer calls cost less with notes than the server would spend on watching them.
enum { MANY_CALLS = 1000 };

// How long a call that confines the process is given to take effect.
#define CONFINEMENT_TIME (100 * MILLISECOND)

// A forked child starts again with notes.
SERVER_STATE _Atomic bool fast_io_is_on;
static SERVER_STATE _Atomic bool may_have_jumped;
static SERVER_STATE _Atomic unsigned slow_calls;
static SERVER_STATE _Atomic int64_t confined_by;

void fast_io_count_slow_call(void) {
    if (slow_calls < MANY_CALLS && !local.in_shim && self_is_active() && !self.has_slow_waits &&
        ++slow_calls == MANY_CALLS)
        server_jobs_post(SERVER_JOB_WATCH_IO);
}

void fast_io_before_confinement(void) {
    if (local.in_shim || !self_is_active())
        return;
    confined_by = clock_now() + CONFINEMENT_TIME;
    fast_io_is_on = false;
    if (may_have_jumped && threads_expect(0) > 1)
        server_jobs_ask(SERVER_JOB_REMEMBER_IO, clock_now() + SECOND);
}

// This stores the flag and then reads `confined_by`. fast_io_before_confinement does the reverse,
// so the flag ends up false if the two meet.
bool fast_io_start(bool (*can_look)(void)) {
    int64_t until = confined_by;
    if (!task_sleep(until) || !can_look())
        return false;
    may_have_jumped = fast_io_is_on = true;
    if (confined_by != until)
        fast_io_is_on = false;
    return fast_io_is_on;
}

void fast_io_finish(void) {
    may_have_jumped = false;
    slow_calls = 0;
}

// Every function's first instruction has the same unwind rule, so this one stands for the hook.
struct thread_wait fast_io_as_note(const struct thread_io *io) {
    return (struct thread_wait){
        .kind = io->kind,
        .is_timed = true,
        .object = (uintptr_t)io->file,
        .function = io->function,
        .since = io->since,
        .registers = {(uintptr_t)fast_io_as_note, io->sp, io->fp, io->link},
    };
}
