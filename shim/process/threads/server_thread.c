#include "shim/process/threads/server_thread.h"

#include "shim/base/io/fd_handoff.h"
#include "shim/base/io/log.h"
#include "shim/base/io/task.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/memory/quota.h"
#include "shim/base/mutex.h"
#include "shim/base/real.h"
#include "shim/process/heap_lock.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/threads/proc_tasks.h"

#include <errno.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

// After giving way under a limit on threads, we stay away this long, so as not to take each thread
// that the host frees.
#define RETURN_DELAY (10 * SECOND)

// Tasks have stacks of their own, so this is small. The size is odd so that libc, which caches
// stacks by size, does not hand ours to a thread of the host's.
#define STACK_SIZE (268 * KIB)

// Host threads can't reach our descriptors, so they wake us with libc's private signal, which we
// read from a signalfd. In case the kernel refuses to queue it, we never sleep for long.
#define BELL bit_of(LIBC_PRIVATE_SIGNAL)
#define LONGEST_SLEEP SECOND

enum { CAPABILITIES_VERSION = 0x20080522, CAPABILITY_WORDS = 6 };

static SERVER_STATE int64_t earlier_cpu_time;

static bool parent_shared_table;
static SERVER_STATE bool stays_in_host_table;

// See serve_in_clone. A forked child keeps this, since it is in the same sandbox.
static _Atomic bool needs_clone;

// Host threads change these under `lock`, with signals blocked. The server thread never takes it.
static struct mutex lock;
static struct {
    bool is_wanted;
    int absences; // calls of step_aside that no come_back has yet matched
    pthread_t thread;
    bool has_thread;
    long secure_bits;
    _Atomic int id;        // 0 until the thread has its own descriptor table
    _Atomic int parked_id; // see serve_in_clone; 0 unless `id` is a clone
    _Atomic bool must_leave;
    _Atomic bool has_rung;           // since the thread last looked for jobs
    _Atomic bool clone_has_old_user; // libc has changed only the parked thread's user
    _Atomic bool leaves_when_alone;
    _Atomic int64_t returns_at; // 0 unless it has given way, or could not be started
    _Atomic uintptr_t stack_top;
    bool keeps_sockets;
    _Atomic(void (*)(void)) last_act;
} server;

// True if the only thread that /proc lists is the main one, which has ended.
static bool is_alone(void) {
    static SERVER_STATE int64_t next_look;
    if (!server.leaves_when_alone || clock_coarse() < next_look)
        return false;
    next_look = clock_coarse() + LONGEST_SLEEP / 2;
    return proc_tasks_count() == 1;
}

static void work(void) {
    uint64_t bell = BELL;
    struct descriptor doorbell = {0};
    for (server.has_rung = false; !server.must_leave && !server.clone_has_old_user;
         server.has_rung = false) {
        if (descriptor_number(&doorbell) < 0) {
            descriptor_close(&doorbell);
            descriptor_adopt(&doorbell,
                             (int)KERNEL(signalfd4, -1, &bell, sizeof bell, SFD_CLOEXEC));
        }
        server_jobs_start_due();
        quota_watch_host();
        heap_lock_end_deadlock();
        if (task_turn(&doorbell, clock_now() + LONGEST_SLEEP))
            while (KERNEL(rt_sigtimedwait, &bell, NULL, &(struct timespec){0}, sizeof bell) > 0)
                ;
        if (is_alone())
            server.must_leave = true;
    }
    descriptor_close(&doorbell);
}

// Blocks every signal but the one with which libc makes all threads change user, which sigfillset
// omits. Returns the mask as it was.
static uint64_t block_signals(void) {
    sigset_t all;
    sigfillset(&all);
    return change_real_mask(SIG_SETMASK, bits_of(&all) | BELL);
}

static int serve(void *is_clone) {
    descriptor_note_copied_table(is_clone);
    uselocale(newlocale(LC_ALL_MASK, "C", NULL));

    fd_handoff_take();
    parent_shared_table = stays_in_host_table = descriptor_table_is_shared();
    server.id = (int)KERNEL(gettid);
    futex_wake_all(&server.id);
    work();
    bool is_leaving = server.must_leave;
    fd_handoff_put(is_leaving && server.keeps_sockets);
    if (is_leaving && server.last_act)
        atomic_exchange(&server.last_act, NULL)();
    earlier_cpu_time = server_thread_cpu_time();
    return 0;
}

// Each signal is queued, and counts against the user's limit on pending signals. So we send no
// second one until the thread has looked for jobs.
void server_thread_wake(void) {
    if (server.id && !atomic_exchange(&server.has_rung, true))
        KERNEL(tgkill, self.id, server.id, LIBC_PRIVATE_SIGNAL);
}

// For a sandbox that refuses both close_range and unshare. Sharing the host's descriptor table is
// never quite safe, since each descriptor that we open takes the lowest free number for a moment.
// But a thread made by clone can start with a copy of the table. So this thread parks, and such a
// clone serves, using this one's stack and thread-local storage. libc does not know of the clone.
static __attribute__((noinline)) bool serve_in_clone(void) {
    _Alignas(16) char stack[STACK_SIZE / 2];
    volatile pid_t clone_id = 0;
    needs_clone = true;
    server.parked_id = (int)KERNEL(gettid);
    if (clone(serve, stack + sizeof stack,
              CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                  CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
              stack, &clone_id, NULL, &clone_id) < 0) {
        server.parked_id = 0;
        return false;
    }
    // EINTR means that libc has changed this thread's user, since no other signal is unblocked. The
    // clone must then be replaced. Without a time limit, the kernel would restart the wait.
    struct timespec limit = {.tv_sec = INT_MAX};
    for (pid_t id; (id = clone_id);) {
        if (KERNEL(futex, &clone_id, FUTEX_OPERATION_WAIT, id, &limit) == -EINTR) {
            server.clone_has_old_user = true;
            server_thread_wake();
        }
    }
    return true;
}

static void *run(void *unused) {
    local.in_shim = true;
    block_signals();
    KERNEL(prctl, PR_SET_NAME, "pprofshim");
    server.stack_top = (uintptr_t)__builtin_frame_address(0);
    // Once we have had to share the host's descriptor table, we make no clone: nothing would close
    // its copies of the host's descriptors, and they would keep the host's files open.
    do {
        server.clone_has_old_user = false;
        if (stays_in_host_table || descriptor_may_leave_host_table() || !serve_in_clone())
            serve(NULL);
    } while (!server.must_leave);
    return unused;
}

unsigned server_thread_count(void) {
    return server_thread_is_running() + (server.parked_id != 0);
}

pid_t server_thread_parked_id(void) {
    return server.parked_id;
}

static void plan_return(void) {
    server.returns_at = clock_coarse() + RETURN_DELAY;
    self.has_slow_waits = true;
}

// We let libc allocate the stack, because glibc then reuses the last server thread's, with its
// thread-local storage, even in a forked child. Whatever else it allocates comes from early memory
// (base/real.h): an allocator without fork handlers, such as tcmalloc, may be locked for ever in
// that child.
static bool create_thread(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    server.id = 0;
    server.must_leave = false;
    server.returns_at = 0;
    server.secure_bits = KERNEL(prctl, PR_GET_SECUREBITS);
    bool was_early = real_use_early_memory(true);
    server.has_thread =
        pthread_attr_setstacksize(&attributes, STACK_SIZE + loader_tls_size()) == 0 &&
        pthread_create(&server.thread, &attributes, run, NULL) == 0;
    real_use_early_memory(was_early);
    pthread_attr_destroy(&attributes);
    if (!server.has_thread)
        plan_return();
    return server.has_thread;
}

static void end_thread(bool briefly) {
    futex_wait_while(&server.id, 0, NEVER);
    if (briefly)
        fd_handoff_open();
    server.keeps_sockets = briefly;
    server.must_leave = true;
    server_thread_wake();
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(server.thread, NULL);
    pthread_setcancelstate(cancellation, NULL);
    // The join returns while the kernel still counts the thread. A tracer can make that last.
    for (int64_t deadline = clock_now() + SECOND;
         (KERNEL(tgkill, self.id, server.id, 0) == 0 ||
          KERNEL(tgkill, self.id, server.parked_id, 0) == 0) &&
         clock_now() < deadline;)
        futex_nap(10 * MICROSECOND);
    server.has_thread = false;
    server.id = server.parked_id = 0;
}

struct hold {
    struct local_outside outside;
    uint64_t mask; // local_leave restores none at load, where in_shim is already set
    int host_errno;
};

// Whoever holds the lock may create or join a thread. That can wait for a thread that is in setuid,
// which in turn waits for every thread to take libc's signal. So that signal stays unblocked.
static struct hold take_lock(void) {
    struct hold hold = {.host_errno = errno, .outside = local_enter()};
    hold.mask = block_signals();
    mutex_lock(&lock, NEVER);
    return hold;
}

static void end_hold(struct hold hold) {
    change_real_mask(SIG_SETMASK, hold.mask);
    local_leave(hold.outside);
    errno = hold.host_errno;
}

static void release_lock(struct hold hold) {
    mutex_unlock(&lock);
    end_hold(hold);
}

bool server_thread_start(void) {
    struct hold hold = take_lock();
    server.is_wanted = true;
    if (!server.has_thread)
        server_jobs_post(SERVER_JOB_BEGIN);
    bool started = server.has_thread || create_thread();
    release_lock(hold);
    return started;
}

void server_thread_resume_in_child(void) {
    if (server.is_wanted || !self_is_ours() || !server_thread_start())
        return;
    // If we share the host's descriptor table, our first sockets must not race with the child's
    // dup2. If a clone copies the table, it must empty the copy before the child closes a pipe.
    if (parent_shared_table)
        server_jobs_ask(SERVER_JOB_BEGIN, clock_now() + LONGEST_SLEEP);
    else if (needs_clone)
        futex_wait_while(&server.id, 0, clock_now() + LONGEST_SLEEP);
}

void server_thread_step_aside(bool briefly) {
    if (local.in_shim || !self_is_ours())
        return;
    struct hold hold = take_lock();
    server.absences++;
    if (server.has_thread)
        end_thread(briefly);
    release_lock(hold);
}

void server_thread_come_back(void) {
    if (local.in_shim || !self_is_ours())
        return;
    struct hold hold = take_lock();
    if (server.absences > 0 && --server.absences == 0 && server.is_wanted) {
        if (create_thread())
            futex_wait_while(&server.id, 0, NEVER);
        else
            log_info("no longer serving: this process may not start a thread now");
        fd_handoff_close();
    }
    release_lock(hold);
}

bool server_thread_is_running(void) {
    return server.has_thread && !server.returns_at;
}

void server_thread_leave_for_host(void) {
    log_info("pausing: this process, or its group, has reached its limit on threads");
    plan_return();
    server.must_leave = true;
}

bool server_thread_give_way(void) {
    struct hold hold = take_lock();
    bool had_thread = server.has_thread;
    if (had_thread) {
        server_thread_leave_for_host();
        end_thread(false);
    }
    release_lock(hold);
    return had_thread;
}

// A thread that has a signal blocked may be in a handler, where no thread may be created.
void server_thread_return_if_due(void) {
    int64_t due = server.returns_at;
    if (likely(!due) || clock_coarse() < due || change_real_mask(SIG_BLOCK, 0) ||
        !atomic_compare_exchange_strong(&server.returns_at, &due, due + RETURN_DELAY))
        return;
    server_thread_step_aside(false);
    server_thread_come_back();
}

void server_thread_visit_stack(pages_visitor *visit, void *context) {
    uintptr_t top = server.stack_top & -pages_size(), size = STACK_SIZE / 8 * 7 & -pages_size();
    if (server.has_thread && top)
        visit(top - size, size, context);
}

void server_thread_leave_when_alone(void) {
    server.leaves_when_alone = true;
}

// The lock is released before the thread ends, because `last_act` waits for every host thread to
// leave our code, and one may be waiting for the lock. Whoever takes it next finds no thread, and
// too many absences to start one.
void server_thread_retire(void (*last_act)(void)) {
    struct hold hold = take_lock();
    bool had_thread = server.has_thread;
    server.has_thread = false;
    server.absences = INT_MAX / 2;
    server.last_act = last_act;
    fd_handoff_close();
    mutex_unlock(&lock);
    if (had_thread)
        end_thread(false);
    // There was no thread, or it was already leaving and missed `last_act`.
    if (atomic_exchange(&server.last_act, NULL))
        last_act();
    end_hold(hold);
}

static void read_capabilities(pid_t id, uint32_t words[CAPABILITY_WORDS]) {
    KERNEL(capget, (&(uint32_t[]){CAPABILITIES_VERSION, (uint32_t)id}), words);
}

bool server_thread_has_other_privileges(void) {
    if (local.in_shim || !self_is_ours())
        return false;
    // libc can't change a clone's user. There may be none now, but another thread may be starting
    // one.
    if (needs_clone || !server.has_thread)
        return needs_clone;
    futex_wait_while(&server.id, 0, clock_now() + SECOND);
    uint32_t ours[CAPABILITY_WORDS] = {0}, its[CAPABILITY_WORDS] = {0};
    read_capabilities(0, ours);
    read_capabilities(server.id, its);
    return needs_clone || memcmp(ours, its, sizeof ours) != 0 ||
           KERNEL(prctl, PR_GET_SECUREBITS) != server.secure_bits;
}

int64_t server_thread_cpu_time(void) {
    return earlier_cpu_time + clock_cpu(CLOCK_THREAD_CPUTIME_ID);
}

void server_thread_after_fork(void) {
    fd_handoff_close();
    mutex_reset(&lock);
    memset(&server, 0, sizeof server);
    server_jobs_after_fork();
}
