#include "shim/process/worker.h"

#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/log.h"
#include "shim/base/mutex.h"
#include "shim/base/parking.h"
#include "shim/base/task.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"

#include <errno.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

// Tasks have stacks of their own. This one also holds a copy of the host's thread-local data.
// No host is likely to pick the same size, and so to share a place in libc's cache of stacks.
#define STACK_SIZE (268 * KIB)

// Host threads can't reach our descriptors, so they ring with a signal that no application uses.
// If the kernel won't queue it, this is how long until we look anyway.
#define BELL (UINT64_C(1) << (LIBC_PRIVATE_SIGNAL - 1))
#define LONGEST_SLEEP SECOND

// The longest that we delay an exit or an exec.
#define FINISH_PATIENCE (5 * SECOND)

enum { CAPABILITIES_VERSION = 0x20080522, CAPABILITY_WORDS = 6 };

struct errand {
    void (*function)(void);
    bool (*is_needed)(void);
    _Atomic int asked, done;
};

static struct errand errands[WORKER_ERRANDS];
static SERVER_STATE bool is_running[WORKER_ERRANDS];
static SERVER_STATE int64_t earlier_cpu_time;

static bool parent_shared_table;
static SERVER_STATE bool stays_in_host_table;

// A forked child keeps this, since it is in the same sandbox.
static _Atomic bool needs_twin;

// Host threads change these under `lock`, with signals blocked. The worker never takes it.
static struct mutex lock;
static struct {
    bool is_wanted;
    int absences;
    pthread_t thread;
    bool has_thread;
    long secure_bits;
    _Atomic int id;     // 0 until the thread has its own descriptor table
    _Atomic int lender; // the thread that libc knows of, if `id` is its twin
    _Atomic bool must_leave;
    _Atomic bool is_outdated; // libc has changed the lender's user, and not the twin's
    _Atomic bool leaves_when_alone;
    bool keeps_sockets;
    _Atomic(void (*)(void)) last_act;
} worker;

static void run_errand(void *argument) {
    struct errand *errand = argument;
    int asked = errand->asked;
    errand->function();
    is_running[errand - errands] = false;
    errand->done = asked;
    futex_wake_all(&errand->done);
}

static void start_errands(void) {
    for (size_t i = 0; i < WORKER_ERRANDS; i++)
        if (errands[i].asked != errands[i].done && !is_running[i] &&
            (i == WORKER_BEGIN || errands[WORKER_BEGIN].done))
            is_running[i] = task_start(run_errand, &errands[i]);
}

// The main thread stays listed after its end, and the directory has the usual two links.
static bool is_alone(void) {
    static SERVER_STATE int64_t next_look;
    if (!worker.leaves_when_alone || clock_coarse() < next_look)
        return false;
    next_look = clock_coarse() + LONGEST_SLEEP / 2;
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 4U + (worker.lender != 0);
}

static void work(void) {
    uint64_t bell = BELL;
    struct descriptor doorbell = {0};
    while (!worker.must_leave && !worker.is_outdated) {
        if (descriptor_number(&doorbell) < 0) {
            descriptor_close(&doorbell);
            descriptor_adopt(&doorbell,
                             (int)KERNEL(signalfd4, -1, &bell, sizeof bell, SFD_CLOEXEC));
        }
        start_errands();
        if (task_turn(&doorbell, clock_now() + LONGEST_SLEEP))
            while (KERNEL(rt_sigtimedwait, &bell, NULL, &(struct timespec){0}, sizeof bell) > 0)
                ;
        if (is_alone())
            worker.must_leave = true;
    }
    descriptor_close(&doorbell);
}

// Leaves open only the signal with which libc changes every thread's user, which sigfillset omits.
// Returns the mask as it was.
static uint64_t block_signals(void) {
    sigset_t all;
    uint64_t mask, old = 0;
    sigfillset(&all);
    memcpy(&mask, &all, sizeof mask);
    mask |= BELL;
    KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
    return old;
}

static int serve(void *is_twin) {
    descriptor_note_copied_table(is_twin);
    uselocale(newlocale(LC_ALL_MASK, "C", NULL));

    parking_take();
    parent_shared_table = stays_in_host_table = descriptor_table_is_shared();
    worker.id = (int)KERNEL(gettid);
    futex_wake_all(&worker.id);
    work();
    bool is_leaving = worker.must_leave;
    parking_put(is_leaving && worker.keeps_sockets);
    if (is_leaving && worker.last_act)
        atomic_exchange(&worker.last_act, NULL)();
    earlier_cpu_time = worker_cpu_time();
    return 0;
}

static void ring(void) {
    if (worker.id)
        KERNEL(tgkill, self.id, worker.id, LIBC_PRIVATE_SIGNAL);
}

// Sharing the host's table is never quite safe: each new descriptor has the lowest number for a
// moment. So this thread sleeps, and lends its TLS and stack to a twin that has a copy of the
// table.
static __attribute__((noinline)) bool serve_through_twin(void) {
    _Alignas(16) char stack[STACK_SIZE / 2];
    volatile pid_t twin = 0;
    needs_twin = true;
    worker.lender = (int)KERNEL(gettid);
    if (clone(serve, stack + sizeof stack,
              CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                  CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
              stack, &twin, NULL, &twin) < 0) {
        worker.lender = 0;
        return false;
    }
    // Only libc's signal for a change of user gets in, and a wait with a limit is not restarted.
    struct timespec limit = {.tv_sec = INT_MAX};
    for (pid_t id; (id = twin);) {
        if (KERNEL(futex, &twin, FUTEX_OPERATION_WAIT, id, &limit) == -EINTR) {
            worker.is_outdated = true;
            ring();
        }
    }
    return true;
}

static void *run(void *unused) {
    local.inside = true;
    block_signals();
    KERNEL(prctl, PR_SET_NAME, "pprofshim");
    // A successor that stays in the host's table would never empty a twin's copy of it.
    do {
        worker.is_outdated = false;
        if (stays_in_host_table || descriptor_may_leave_host_table() || !serve_through_twin())
            serve(NULL);
    } while (!worker.must_leave);
    return unused;
}

pid_t worker_lender(void) {
    return worker.lender;
}

// The stack is libc's, because glibc then reuses the last worker's, thread-local storage and all,
// even in a forked child. With any other it would allocate, and an allocator without fork handlers,
// such as tcmalloc, may be locked for ever there.
static bool create_thread(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    worker.id = 0;
    worker.must_leave = false;
    worker.secure_bits = KERNEL(prctl, PR_GET_SECUREBITS);
    worker.has_thread =
        pthread_attr_setstacksize(&attributes, STACK_SIZE + loader_tls_size()) == 0 &&
        pthread_create(&worker.thread, &attributes, run, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return worker.has_thread;
}

static void end_thread(bool briefly) {
    futex_wait_while(&worker.id, 0, NEVER);
    if (briefly)
        parking_open();
    worker.keeps_sockets = briefly;
    worker.must_leave = true;
    ring();
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(worker.thread, NULL);
    pthread_setcancelstate(cancellation, NULL);
    // The join returns while the kernel still counts the thread. A tracer can make that last.
    for (int64_t deadline = clock_now() + SECOND;
         (KERNEL(tgkill, self.id, worker.id, 0) == 0 ||
          KERNEL(tgkill, self.id, worker.lender, 0) == 0) &&
         clock_now() < deadline;)
        futex_nap(10 * MICROSECOND);
    worker.has_thread = false;
    worker.id = worker.lender = 0;
}

struct hold {
    struct local_outside outside;
    uint64_t mask; // at load we are inside already, so local_leave restores nothing
    int host_errno;
};

// The holder may create a thread or join one, which can wait on a thread that is changing user,
// which waits for every thread to take libc's signal. So that signal stays open.
static struct hold take_lock(void) {
    struct hold hold = {.host_errno = errno, .outside = local_enter()};
    hold.mask = block_signals();
    mutex_lock(&lock, NEVER);
    return hold;
}

static void end_hold(struct hold hold) {
    KERNEL(rt_sigprocmask, SIG_SETMASK, &hold.mask, NULL, sizeof hold.mask);
    local_leave(hold.outside);
    errno = hold.host_errno;
}

static void release_lock(struct hold hold) {
    mutex_unlock(&lock);
    end_hold(hold);
}

void worker_assign(enum worker_errand errand, void (*function)(void), bool (*is_needed)(void)) {
    errands[errand].function = function;
    errands[errand].is_needed = is_needed;
}

bool worker_start(void) {
    struct hold hold = take_lock();
    worker.is_wanted = true;
    errands[WORKER_BEGIN].asked = 1;
    bool started = worker.has_thread || create_thread();
    release_lock(hold);
    return started;
}

bool worker_ask(enum worker_errand which, int64_t deadline) {
    struct errand *errand = &errands[which];
    if (!worker.has_thread || !errand->function || !self_is_ours())
        return false;
    int asked = which == WORKER_BEGIN ? 1 : ++errand->asked;
    if (which != WORKER_BEGIN)
        ring();
    for (int done; (done = errand->done) - asked < 0;)
        if (!futex_wait_while(&errand->done, done, deadline))
            return false;
    return true;
}

void worker_post(enum worker_errand which) {
    errands[which].asked++;
    if (self_is_ours())
        ring();
}

void worker_resume_in_child(void) {
    if (worker.is_wanted || !self_is_ours() || !worker_start())
        return;
    // In a table shared with the host, our first sockets must not race with the child's dup2.
    if (parent_shared_table)
        worker_ask(WORKER_BEGIN, clock_now() + LONGEST_SLEEP);
    else if (needs_twin) // whose copy must not keep open what the child goes on to close
        futex_wait_while(&worker.id, 0, clock_now() + LONGEST_SLEEP);
}

void worker_finish(enum worker_errand which) {
    if (local.inside || !self_is_ours())
        return;
    if (errands[which].is_needed())
        worker_ask(which, clock_now() + FINISH_PATIENCE);
    log_flush();
}

void worker_step_aside(bool briefly) {
    if (local.inside || !self_is_ours())
        return;
    struct hold hold = take_lock();
    worker.absences++;
    if (worker.has_thread)
        end_thread(briefly);
    release_lock(hold);
}

void worker_come_back(void) {
    if (local.inside || !self_is_ours())
        return;
    struct hold hold = take_lock();
    if (worker.absences > 0 && --worker.absences == 0 && worker.is_wanted) {
        if (create_thread())
            futex_wait_while(&worker.id, 0, NEVER);
        else
            log_info("no longer serving: this process may not start a thread now");
        parking_close();
    }
    release_lock(hold);
}

void worker_leave_when_alone(void) {
    worker.leaves_when_alone = true;
}

// The lock is given up early, so that no thread is left waiting for it while the last act waits for
// them all. They find no thread, and an absence that never ends.
void worker_retire(void (*last_act)(void)) {
    struct hold hold = take_lock();
    bool had_thread = worker.has_thread;
    worker.has_thread = false;
    worker.absences = INT_MAX / 2;
    worker.last_act = last_act;
    parking_close();
    mutex_unlock(&lock);
    if (had_thread)
        end_thread(false);
    // A twin that was leaving anyway may have missed it.
    if (atomic_exchange(&worker.last_act, NULL))
        last_act();
    end_hold(hold);
}

static void read_capabilities(pid_t id, uint32_t words[CAPABILITY_WORDS]) {
    KERNEL(capget, (&(uint32_t[]){CAPABILITIES_VERSION, (uint32_t)id}), words);
}

bool worker_has_other_privileges(void) {
    if (local.inside || !self_is_ours())
        return false;
    // libc can't make a twin follow, and another thread may be about to start one.
    if (needs_twin || !worker.has_thread)
        return needs_twin;
    futex_wait_while(&worker.id, 0, clock_now() + SECOND);
    uint32_t ours[CAPABILITY_WORDS] = {0}, its[CAPABILITY_WORDS] = {0};
    read_capabilities(0, ours);
    read_capabilities(worker.id, its);
    return needs_twin || memcmp(ours, its, sizeof ours) != 0 ||
           KERNEL(prctl, PR_GET_SECUREBITS) != worker.secure_bits;
}

int64_t worker_cpu_time(void) {
    return earlier_cpu_time + clock_cpu(CLOCK_THREAD_CPUTIME_ID);
}

void worker_after_fork(void) {
    parking_close();
    mutex_reset(&lock);
    memset(&worker, 0, sizeof worker);
    for (size_t i = 0; i < WORKER_ERRANDS; i++)
        errands[i].asked = errands[i].done = 0;
}
