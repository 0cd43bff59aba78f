#include "shim/profiles/glimpse.h"

#include "shim/base/futex.h"
#include "shim/base/libc.h"
#include "shim/base/probe.h"
#include "shim/process/gate.h"
#include "shim/stack/capture.h"

// The most stack that libc uses between a hook and the kernel.
#define LIBC_FRAMES (2 * KIB)

// What a thread waits for in a contended mutex's word.
enum { MUTEX_CONTENDED = 2 };

static const struct {
    short number;
    enum wait_kind kind;
} calls[] = {
    {SYS_futex, WAIT_FUTEX},       {SYS_nanosleep, WAIT_SLEEP},  {SYS_clock_nanosleep, WAIT_SLEEP},
    {SYS_ppoll, WAIT_POLL},        {SYS_pselect6, WAIT_POLL},    {SYS_epoll_pwait, WAIT_POLL},
    {SYS_read, WAIT_DESCRIPTOR},   {SYS_write, WAIT_DESCRIPTOR}, {SYS_readv, WAIT_DESCRIPTOR},
    {SYS_writev, WAIT_DESCRIPTOR}, {SYS_recvfrom, WAIT_NETWORK}, {SYS_recvmsg, WAIT_NETWORK},
    {SYS_accept4, WAIT_NETWORK},   {SYS_connect, WAIT_NETWORK},
#ifdef SYS_poll
    {SYS_poll, WAIT_POLL},         {SYS_select, WAIT_POLL},      {SYS_epoll_wait, WAIT_POLL},
#endif
};

static enum wait_kind kind_of(long number) {
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i].number == number)
            return calls[i].kind;
    return WAIT_OTHER;
}

static pid_t find_thread(pid_t id, uintptr_t handle) {
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread->state >= THREAD_STARTED &&
            (id ? thread->id == id : (uintptr_t)thread->handle == handle))
            return thread->id;
    return 0;
}

static pid_t holder_of(enum wait_kind kind, uintptr_t object) {
    struct probe probe = wait_is_for_lock(kind) ? probe_copying() : (struct probe){0};
    pthread_mutex_t mutex;
    pthread_rwlock_t lock;
    if (kind == WAIT_MUTEX)
        return probe_read(&probe, object, &mutex, sizeof mutex) ? libc_mutex_owner(&mutex) : 0;
    if (wait_is_for_lock(kind))
        return probe_read(&probe, object, &lock, sizeof lock) ? libc_rwlock_owner(&lock) : 0;
    return kind == WAIT_JOIN ? find_thread(0, object) : 0;
}

// Some waits for a mutex pass no hook: taking it back after a condition wait, or losing a race for
// one that looked free. The futex call shows them.
static void notice_mutex(const struct census_call *call, struct glimpse *glimpse) {
    uintptr_t word = call->arguments[0];
    if (call->state != CENSUS_BLOCKED || call->number != SYS_futex ||
        (uint32_t)call->arguments[2] != MUTEX_CONTENDED ||
        (glimpse->kind == WAIT_CONDITION ? word - glimpse->object < sizeof(pthread_cond_t)
                                         : glimpse->kind != WAIT_FUTEX || glimpse->since))
        return;
    pid_t holder = holder_of(WAIT_MUTEX, word);
    if (holder > 0 && find_thread(holder, 0)) {
        glimpse->kind = WAIT_MUTEX;
        glimpse->object = word;
        glimpse->is_timed = call->arguments[3] != 0;
    }
}

// The stack gets libc's function as its leaf, in place of our hook.
static void unwind_note(const struct thread *thread, const struct thread_wait *note,
                        struct glimpse *glimpse) {
    frame leaf = 0;
    struct local_outside outside;
    if (note->function && gate_enter(GATE_UNLOAD, &outside)) {
        leaf = frame_in(modules_find(note->function), note->function);
        gate_leave(GATE_UNLOAD, outside);
    }
    glimpse->stack = capture_waiting(thread, note->registers, leaf);
    glimpse->kind = note->kind;
    glimpse->object = wait_is_for_thread(note->kind) ? note->object : 0;
    glimpse->since = note->since;
    glimpse->is_timed = note->is_timed;
}

void glimpse_take(const struct thread *thread, struct glimpse *glimpse) {
    *glimpse = (struct glimpse){0};
    unsigned serial = thread->wait_serial;
    struct thread_wait note;
    bool is_noted = wait_read_note(thread, &note);
    // Without /proc, as after chroot, the note is all that we have.
    char state = is_noted ? 'S' : 'R';
    if (!census_describe(thread->id, glimpse->name, &state))
        memcpy(glimpse->name, thread->sample.name, sizeof glimpse->name - 1);
    struct census_call call = {.state = CENSUS_RUNNING};
    if (state != 'R')
        call = census_call_of(thread->id);

    if (call.state == CENSUS_RUNNING) {
        glimpse->is_running = true;
    } else if (is_noted &&
               (call.state == CENSUS_UNKNOWN || note.registers.sp - call.sp < LIBC_FRAMES)) {
        unwind_note(thread, &note, glimpse);
        glimpse->is_running = serial != thread->wait_serial;
    } else if (call.state == CENSUS_BLOCKED) {
        glimpse->kind = kind_of(call.number);
        glimpse->object = glimpse->kind == WAIT_FUTEX ? call.arguments[0] : 0;
        glimpse->stack = capture_blocked(thread, call.ip, call.sp);
        struct census_call again = census_call_of(thread->id);
        glimpse->is_running = again.sp != call.sp || again.ip != call.ip;
    } else {
        glimpse->kind = WAIT_OTHER;
        glimpse->stack = capture_made_up(FRAME_NO_STACK);
    }
    stacks_release(glimpse->stack);
    if (glimpse->is_running) {
        glimpse->kind = WAIT_NONE;
        glimpse->stack = 0;
        glimpse->object = 0;
        glimpse->since = 0;
        return;
    }
    notice_mutex(&call, glimpse);
    glimpse->holder = holder_of(glimpse->kind, glimpse->object);
}
