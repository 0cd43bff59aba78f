#include "shim/profiles/threads/thread_snapshot.h"

#include "shim/base/config/settings.h"
#include "shim/base/futex.h"
#include "shim/base/libc.h"
#include "shim/process/gate.h"
#include "shim/process/peek.h"
#include "shim/profiles/waits/fast_io.h"
#include "shim/runtimes/runtimes.h"
#include "shim/stack/capture.h"

// The most stack that libc uses between a hook and the kernel.
#define LIBC_FRAMES (2 * KIB)

// More CPU time than a blocked thread spends in handlers, such as libc's for a change of user.
#define HANDLERS_TIME (10 * MILLISECOND)

#define LONGEST_HASH (256 * KIB)

// The value in a contended mutex's word, which its waiters pass to futex.
enum { MUTEX_CONTENDED = 2 };

static const struct {
    short number;
    enum wait_kind kind;
} calls[] = {
    {SYS_futex, WAIT_FUTEX},
    {SYS_nanosleep, WAIT_SLEEP},
    {SYS_clock_nanosleep, WAIT_SLEEP},
    {SYS_ppoll, WAIT_POLL},
    {SYS_pselect6, WAIT_POLL},
    {SYS_epoll_pwait, WAIT_POLL},
    {SYS_read, WAIT_DESCRIPTOR},
    {SYS_write, WAIT_DESCRIPTOR},
    {SYS_readv, WAIT_DESCRIPTOR},
    {SYS_writev, WAIT_DESCRIPTOR},
    {SYS_recvfrom, WAIT_NETWORK},
    {SYS_recvmsg, WAIT_NETWORK},
    {SYS_accept4, WAIT_NETWORK},
    {SYS_connect, WAIT_NETWORK},
    {SYS_accept, WAIT_NETWORK},
    {SYS_sendto, WAIT_NETWORK},
    {SYS_sendmsg, WAIT_NETWORK},
    {SYS_pread64, WAIT_DESCRIPTOR},
    {SYS_pwrite64, WAIT_DESCRIPTOR},
    {SYS_sendfile, WAIT_DESCRIPTOR},
#ifdef SYS_poll
    {SYS_poll, WAIT_POLL},
    {SYS_select, WAIT_POLL},
    {SYS_epoll_wait, WAIT_POLL},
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
            (id ? thread->id == id : handle && (uintptr_t)thread->handle == handle))
            return thread->id;
    return 0;
}

pid_t thread_snapshot_holder(enum wait_kind kind, uintptr_t object) {
    pthread_mutex_t mutex;
    pthread_rwlock_t lock;
    if (kind == WAIT_MUTEX)
        return peek_copy(object, &mutex, sizeof mutex) ? libc_mutex_owner(&mutex) : 0;
    if (wait_is_for_lock(kind))
        return peek_copy(object, &lock, sizeof lock) ? libc_rwlock_owner(&lock) : 0;
    if (kind == WAIT_GIL)
        return find_thread(0, runtimes_gil_holder(object));
    return kind == WAIT_JOIN ? find_thread(0, object) : 0;
}

// Some waits for a mutex pass no hook: taking it back after a condition wait, or losing a race for
// one that looked free. The futex call shows them.
static void notice_mutex(const struct proc_tasks_call *call, struct thread_snapshot *snapshot) {
    uintptr_t word = call->arguments[0];
    if (call->state != PROC_TASKS_BLOCKED || call->number != SYS_futex ||
        (uint32_t)call->arguments[2] != MUTEX_CONTENDED ||
        (snapshot->kind == WAIT_CONDITION ? word - snapshot->object < sizeof(pthread_cond_t)
                                          : snapshot->kind != WAIT_FUTEX || snapshot->since))
        return;
    pid_t holder = thread_snapshot_holder(WAIT_MUTEX, word);
    if (holder > 0 && find_thread(holder, 0)) {
        snapshot->kind = WAIT_MUTEX;
        snapshot->object = word;
        snapshot->is_timed = call->arguments[3] != 0;
    }
}

static int file_of(enum wait_kind kind, uintptr_t object) {
    int file = -1;
    if (kind == WAIT_POLL && !peek_copy(object, &file, sizeof file))
        return -1;
    return kind == WAIT_OTHER                                ? (int)object - 1
           : kind == WAIT_NETWORK || kind == WAIT_DESCRIPTOR ? (int)object
                                                             : file;
}

// The stack gets libc's function as its leaf, in place of our hook.
static void unwind_note(struct thread *thread, const struct thread_wait *note,
                        struct thread_snapshot *snapshot) {
    frame leaf = 0;
    struct local_outside outside;
    if (note->function && gate_enter(GATE_UNLOAD, &outside)) {
        leaf = frame_in(modules_find(note->function), note->function);
        gate_leave(GATE_UNLOAD, outside);
    }
    snapshot->stack = capture_waiting(thread, note->registers, leaf);
    snapshot->kind = note->kind;
    snapshot->object = wait_is_for_thread(note->kind) ? note->object : 0;
    snapshot->file = file_of(note->kind, note->object);
    snapshot->since = note->since;
    snapshot->is_timed = note->is_timed;
}

// The call whose hook jumped, and in which the thread is blocked or was stopped; or NULL.
static struct thread_io *find_fast_io(struct thread *thread, const struct proc_tasks_call *call,
                                      bool was_stopped_in_call) {
    enum wait_kind kind = kind_of(call->number);
    bool is_io =
        call->state == PROC_TASKS_BLOCKED && (kind == WAIT_NETWORK || kind == WAIT_DESCRIPTOR);
    for (struct thread_io *io = thread->io; io < thread->io + THREAD_IO_DIRECTIONS; io++)
        if (io->sp - call->sp < LIBC_FRAMES && io->argument == call->arguments[1] &&
            (was_stopped_in_call || (is_io && io->file == (int)call->arguments[0])))
            return io;
    return NULL;
}

static void unwind_fast_io(struct thread *thread, const struct thread_io *io,
                           struct thread_snapshot *snapshot) {
    struct thread_wait note = fast_io_as_note(io);
    unwind_note(thread, &note, snapshot);
    snapshot->fast_io = io;
}

static bool has_moved(const struct thread *thread, const struct proc_tasks_call *call) {
    struct proc_tasks_call again = proc_tasks_call_of(thread->id);
    return again.sp != call->sp || again.ip != call->ip;
}

// On arm64 a call need not overwrite the return address of the last one from the same caller. It
// does store a frame record somewhere: a pointer up the stack, and then a return address. Other
// words are left out, since other threads may write them.
static uint64_t hash_frame_records(const struct thread *thread, uintptr_t sp) {
    if (!ARCH_HAS_LINK_REGISTER || sp < thread->stack.low)
        return 0;
    uintptr_t high = thread->stack.high;
    uint64_t hash = 0;
    struct peek peek = {0};
    peek_open(&peek);
    for (uintptr_t slot = sp; slot + sizeof sp < high && slot - sp < LONGEST_HASH;
         slot += sizeof sp) {
        uintptr_t word = peek_word(&peek, slot);
        if (word > slot && word < high)
            hash = hash_word(hash_word(hash ^ slot, word), peek_word(&peek, slot + sizeof sp));
    }
    peek_close(&peek);
    return hash;
}

// Covers the callers, and libc's own frames from `sp` up, which any later call would overwrite.
static uint64_t hash_stack(const struct thread *thread, const struct thread_snapshot *snapshot,
                           uintptr_t sp) {
    frame frames[SETTINGS_DEFAULT_STACK_DEPTH];
    char bytes[LIBC_FRAMES + sizeof sp] = {0};
    size_t depth = stacks_read(snapshot->stack, frames, COUNT_OF(frames));
    size_t size = snapshot->fast_io->sp - sp + (ARCH_HAS_LINK_REGISTER ? 0 : sizeof sp);
    if (size <= sizeof bytes)
        peek_copy(sp, bytes, size);
    return hash_bytes(hash_bytes(hash_frame_records(thread, sp), bytes, sizeof bytes), frames,
                      depth * sizeof *frames);
}

// Without /proc, a thread is taken to be in the call that it was last seen in, for as long as its
// stack is the same and it has hardly run.
static bool recall_fast_io(struct thread *thread, struct thread_snapshot *snapshot) {
    struct thread_seen_io *seen = &thread->seen_io;
    struct thread_snapshot recalled = *snapshot;
    if (!seen->io || clock_cpu(clock_of_thread(thread->id)) - seen->cpu_time > HANDLERS_TIME)
        return false;
    unwind_fast_io(thread, seen->io, &recalled);
    if (hash_stack(thread, &recalled, seen->sp) != seen->stack_hash) {
        stacks_release(recalled.stack);
        return false;
    }
    *snapshot = recalled;
    return true;
}

void thread_snapshot_rename(const struct thread *thread, struct thread_snapshot *snapshot) {
    frame name = thread->runtime_name;
    if (functions_copy_name(name, snapshot->name, sizeof snapshot->name))
        snapshot->runtime_name = name;
}

void thread_snapshot_take(struct thread *thread, struct thread_snapshot *snapshot) {
    *snapshot = (struct thread_snapshot){.file = -1};
    unsigned serial = thread->wait_serial;
    struct thread_wait note;
    bool is_noted = wait_read_note(thread, &note);
    // Without /proc, as after chroot, the note is all that we have.
    char state = is_noted ? 'S' : 'R';
    bool has_proc = proc_tasks_describe(thread->id, snapshot->name, &state);
    if (!has_proc)
        memcpy(snapshot->name, thread->sample.name, sizeof thread->sample.name - 1);
    if (thread->is_kernel_worker) {
        snapshot->kind = state == 'R' ? WAIT_NONE : WAIT_OTHER;
        snapshot->stack = capture_made_up(FRAME_KERNEL_THREAD);
        return stacks_release(snapshot->stack);
    }
    struct proc_tasks_call call = {.state = PROC_TASKS_RUNNING};
    if (state != 'R')
        call = proc_tasks_call_of(thread->id);
    const ucontext_t *stopped_at = thread->stopped_at;
    if (stopped_at)
        call = (struct proc_tasks_call){
            .state = PROC_TASKS_BLOCKED,
            .number = -1,
            .sp = arch_registers_of(stopped_at).sp,
            .arguments[1] = *arch_register_in(stopped_at, ARCH_DWARF_SECOND_ARGUMENT)};
    bool was_in_call =
        stopped_at && *arch_register_in(stopped_at, ARCH_DWARF_RESULT) == (uintptr_t)-EINTR;
    struct thread_io *io = find_fast_io(thread, &call, was_in_call);

    if (!is_noted && !stopped_at && (!has_proc || call.state == PROC_TASKS_UNKNOWN) &&
        recall_fast_io(thread, snapshot)) {
        snapshot->is_running = serial != thread->wait_serial;
    } else if (call.state == PROC_TASKS_RUNNING) {
        snapshot->is_running = true;
    } else if (is_noted &&
               (call.state == PROC_TASKS_UNKNOWN || note.registers.sp - call.sp < LIBC_FRAMES)) {
        unwind_note(thread, &note, snapshot);
        snapshot->is_running = serial != thread->wait_serial;
    } else if (io) {
        // The thread's next call clears this date, which shows that it has moved.
        if (!io->since)
            io->since = clock_now();
        unwind_fast_io(thread, io, snapshot);
        snapshot->is_running = (!stopped_at && has_moved(thread, &call)) || !io->since ||
                               serial != thread->wait_serial;
    } else if (stopped_at) {
        snapshot->kind = was_in_call ? WAIT_OTHER : WAIT_NONE;
        snapshot->stack = capture_waiting(thread, arch_registers_of(stopped_at), 0);
    } else if (call.state == PROC_TASKS_BLOCKED) {
        snapshot->kind = kind_of(call.number);
        snapshot->object = snapshot->kind == WAIT_FUTEX ? call.arguments[0] : 0;
        if (snapshot->kind == WAIT_NETWORK || snapshot->kind == WAIT_DESCRIPTOR)
            snapshot->file = (int)call.arguments[0];
        snapshot->stack = capture_blocked(thread, call.ip, call.sp);
        snapshot->is_running = has_moved(thread, &call);
    } else {
        snapshot->kind = WAIT_OTHER;
        snapshot->stack = capture_made_up(FRAME_NO_STACK);
    }
    stacks_release(snapshot->stack);
    thread_snapshot_rename(thread, snapshot);
    if (snapshot->is_running) {
        snapshot->kind = WAIT_NONE;
        snapshot->stack = 0;
        snapshot->object = 0;
        snapshot->since = 0;
        snapshot->fast_io = NULL;
        snapshot->file = -1;
        return;
    }
    notice_mutex(&call, snapshot);
    snapshot->idle = idle_guess(thread, snapshot->kind, &call);
    snapshot->holder = thread_snapshot_holder(snapshot->kind, snapshot->object);
}

// A thread that we have stopped is in a handler of ours, which /proc would show instead.
stack_id thread_snapshot_waiter(struct thread *thread, const struct thread_wait *wait) {
    unsigned serial = thread->wait_serial;
    struct thread_wait note;
    if (!wait_read_note(thread, &note) || note.since != wait->since)
        return 0;
    struct proc_tasks_call call = proc_tasks_call_of(thread->id);
    if (!thread->stopped_at && call.state != PROC_TASKS_UNKNOWN &&
        (call.state == PROC_TASKS_RUNNING || note.registers.sp - call.sp >= LIBC_FRAMES))
        return 0;
    stack_id stack = capture_waiting(thread, note.registers, 0);
    if (serial == thread->wait_serial)
        return stack;
    stacks_release(stack);
    return 0;
}

void thread_snapshot_remember_io(struct thread *thread) {
    if (!thread->io[THREAD_IO_IN].function && !thread->io[THREAD_IO_OUT].function)
        return;
    int64_t cpu_time = clock_cpu(clock_of_thread(thread->id));
    if (cpu_time == thread->seen_io.cpu_time)
        return;
    struct proc_tasks_call call = proc_tasks_call_of(thread->id);
    if (call.state == PROC_TASKS_UNKNOWN)
        return;
    struct thread_snapshot snapshot = {0};
    if (find_fast_io(thread, &call, false))
        thread_snapshot_take(thread, &snapshot);
    thread->seen_io = (struct thread_seen_io){
        snapshot.fast_io, call.sp, snapshot.fast_io ? hash_stack(thread, &snapshot, call.sp) : 0,
        cpu_time};
}
