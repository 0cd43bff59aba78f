// Forks in the ways that programs do, while there are locks about for the child to inherit.

#include <sys/time.h>

#include "tests/hosts/hazards/hazard.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) {
    CHECK(pthread_mutex_lock(&lock) == 0);
    hazard_allocate();
}

static void release_lock(void) {
    hazard_allocate();
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

// Registered before any of the shim's, so these run between its own handlers and the fork.
static void register_handlers(void) {
    CHECK(pthread_atfork(take_lock, release_lock, release_lock) == 0);
}
__attribute__((section(".preinit_array"), used)) static hazard_step preinit = register_handlers;

static void contend(void) {
    take_lock();
    release_lock();
    hazard_work();
}

static void *work_once(void *unused) {
    contend();
    return unused;
}

static void fork_a_busy_child(void) {
    pid_t child = fork();
    if (child == 0) {
        hazard_visit(hazard_arguments[2]);
        hazard_join(hazard_spawn(work_once, NULL));
        exit(7);
    }
    CHECK(hazard_wait(child) == W_EXITCODE(7, 0));
}

// No handlers run, which is fine for a program that believes it has one thread.
static void fork_without_handlers(void) {
    static bool raw;
    raw = !raw;
    pid_t child = raw ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : _Fork();
    for (int round = 0; round < 10; round++)
        hazard_work();
    if (child == 0) {
        CHECK(munmap(hazard_map(1 << 20, PROT_READ), 1 << 20) == 0);
        hazard_visit(hazard_arguments[2]);
        CHECK(setuid(getuid()) == 0);
        exit(0);
    }
    CHECK(hazard_wait(child) == 0);
}

// As crash reporters do, whatever the handler interrupted.
static void fork_in_handler(int number) {
    (void)number;
    int saved = errno;
    pid_t child = _Fork();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
    errno = saved;
}

// The kernel restarts a fork that a signal arrives in, and this one takes longer than a tick.
static void map_gigabytes(void) {
    size_t size = (size_t)2 << 30;
    char *memory = hazard_map(size, PROT_READ | PROT_WRITE);
    madvise(memory, size, MADV_NOHUGEPAGE);
    memory[0] = 1;
    CHECK(madvise(memory, size, MADV_POPULATE_READ) == 0);
}

static void fork_and_work(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    hazard_arguments = arguments;
    if (hazard_is("gigabytes"))
        map_gigabytes();
    hazard_begin(count, arguments);
    if (hazard_is("beside_allocation")) {
        hazard_repeat_beside(fork_a_busy_child, contend, hazard_allocate);
    } else if (hazard_is("from_two_threads")) {
        hazard_repeat_beside(fork_a_busy_child, fork_a_busy_child, contend);
    } else if (hazard_is("without_handlers")) {
        hazard_repeat(fork_without_handlers);
    } else if (hazard_is("in_signal_handler")) {
        hazard_handle(SIGVTALRM, fork_in_handler, SA_RESTART);
        CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL) == 0);
        hazard_repeat(hazard_allocate);
        hazard_mask_all(SIG_BLOCK);
    } else {
        hazard_repeat(fork_and_work);
    }
    FAILS_WITH(waitpid(-1, NULL, __WALL | WNOHANG), ECHILD);
    return hazard_end();
}
