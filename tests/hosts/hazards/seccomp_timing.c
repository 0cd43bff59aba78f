// Installs a killing filter at an awkward moment, or in an awkward place. Each filter kills on a
// few calls that this program makes no more.

#include <sched.h>

#include "tests/hosts/hazards/filter.h"

enum { ALL_THREADS = SECCOMP_FILTER_FLAG_TSYNC, SLEEPERS = 100 };

static int steps_done, pipe_ends[2];
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

static struct sock_fprog *killing_on(int first, int second) {
    return filter_build((int[]){first, second, SYS_socket}, 3, SECCOMP_RET_KILL_PROCESS,
                        SECCOMP_RET_ALLOW);
}

static long install(int flags, const struct sock_fprog *filter) {
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter);
}

static void await_steps(int count) {
    while (LOAD(steps_done) < count)
        usleep(1000);
}

static void *live_briefly(void *unused) {
    usleep(5000);
    return unused;
}

// Without the right, without instructions, and in a mode that a filter rules out.
static void be_refused(void) {
    struct sock_filter kill_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    hazard_report("setuid", setuid(65534));
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0)
        FAILS_WITH(install(0, &(struct sock_fprog){1, &kill_all}), EACCES);
    CHECK(install(0, filter_build(NULL, 0, 0, SECCOMP_RET_ALLOW)) == 0);
    CHECK(install(0, &(struct sock_fprog){1, NULL}) == -1);
    FAILS_WITH(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0), EINVAL);
}

// The process must end with its last thread, although one left during the call.
static void fail_as_a_thread_exits(void) {
    pthread_t thread = hazard_spawn(live_briefly, NULL);
    FAILS_WITH(install(1 << 30, killing_on(SYS_getpid, SYS_getpid)), EINVAL);
    hazard_join(thread);
    hazard_work_to_the_end();
    pthread_exit(NULL);
}

static void *install_for_all(void *filter) {
    usleep(ADD(steps_done, 1) * 4000);
    CHECK(install(ALL_THREADS, filter) == 0);
    return NULL;
}

static void install_from_two_threads(void) {
    struct sock_fprog *filter = killing_on(SYS_openat, SYS_getpid);
    pthread_t other = hazard_spawn(install_for_all, filter);
    install_for_all(filter);
    hazard_join(other);
}

static void map_for_ever(union sigval unused) {
    (void)unused;
    for (;; STORE(steps_done, 1))
        CHECK(munmap(hazard_map(4096, PROT_READ), 4096) == 0);
}

static void install_beside_a_thread_of_libc(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = map_for_ever};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
    await_steps(1);
    CHECK(install(ALL_THREADS, killing_on(SYS_rt_sigprocmask, SYS_getpid)) == 0);
}

static void *sleep_unseen(void *unused) {
    ADD(steps_done, 1);
    syscall(SYS_read, pipe_ends[0], &(char){0}, 1);
    return unused;
}

static void use_lowest_descriptor(void) {
    int lowest = pipe_ends[1] + 1;
    CHECK(dup(pipe_ends[0]) == lowest && close(lowest) == 0);
    ADD(steps_done, 1);
}

static void install_beside_descriptors(void) {
    CHECK(pipe(pipe_ends) == 0);
    for (int index = 0; index < SLEEPERS; index++)
        hazard_spawn(sleep_unseen, NULL);
    await_steps(SLEEPERS);
    hazard_spawn(hazard_loop, use_lowest_descriptor);
    await_steps(SLEEPERS + 1);
    CHECK(install(0, killing_on(SYS_getpid, SYS_getpid)) == 0);
}

static void lock_for_fork(void) {
    ADD(steps_done, 1);
    CHECK(pthread_mutex_lock(&fork_lock) == 0);
}

static void unlock_after_fork(void) {
    CHECK(pthread_mutex_unlock(&fork_lock) == 0);
}

static void *fork_once(void *unused) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
    for (ADD(steps_done, 1);;) // a thread's exit would change its mask
        pause();
    return unused;
}

static void install_during_a_fork(void) {
    lock_for_fork();
    hazard_spawn(fork_once, NULL);
    await_steps(2);
    CHECK(install(ALL_THREADS, killing_on(SYS_rt_sigprocmask, SYS_getpid)) == 0);
    unlock_after_fork();
    await_steps(3);
}

static int confine_self(void *unused) {
    (void)unused;
    CHECK(install(0, killing_on(SYS_rt_sigprocmask, SYS_getpid)) == 0);
    hazard_work();
    _exit(0);
}

static void install_in_a_clone(void) {
    static char stack[256 << 10] __attribute__((aligned(16)));
    CHECK(hazard_wait(clone(confine_self, stack + sizeof stack, SIGCHLD, NULL)) == 0);
    hazard_work_a_while();
}

static void count_step(int number) {
    ADD(steps_done, number == SIGQUIT);
}

static void install_and_be_told_to_quit(void) {
    pid_t id = getpid();
    hazard_handle(SIGQUIT, count_step, 0);
    CHECK(install(0, killing_on(SYS_rt_sigprocmask, SYS_getpid)) == 0);
    CHECK(kill(id, SIGQUIT) == 0);
    await_steps(1);
}

// The next program must inherit what this one believes it has.
static void install_and_exec(void) {
    pid_t child = fork();
    if (child == 0) {
        hazard_mask_all(SIG_BLOCK);
        for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
            hazard_handle(number, SIG_IGN, 0);
        CHECK(install(0, killing_on(SYS_socket, SYS_socket)) == 0);
        _exit(execle("/bin/grep", "grep", "^Sig[BI]", "/proc/self/status", NULL, (char *[]){NULL}));
    }
    CHECK(hazard_wait(child) == 0);
}

// This program again, as a child whose filter goes in before any constructor runs.
static void install_in_a_new_program(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(execl("/proc/self/exe", "early", "early", NULL));
    CHECK(hazard_wait(child) == 0);
    hazard_work_a_while();
}

static void before_constructors(int count, char **arguments) {
    (void)count;
    hazard_arguments = arguments;
    if (hazard_is("during_fork"))
        CHECK(pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork) == 0);
    if (hazard_is("early"))
        CHECK(install(0, killing_on(SYS_mprotect, SYS_getpid)) == 0);
}
__attribute__((section(".preinit_array"), used)) static __auto_type preinit = before_constructors;

static const struct {
    const char *name;
    hazard_step step;
    bool repeats;
} variants[] = {
    {"refused", be_refused, false},
    {"failing", fail_as_a_thread_exits, false},
    {"twice", install_from_two_threads, false},
    {"libc_thread", install_beside_a_thread_of_libc, false},
    {"descriptors", install_beside_descriptors, false},
    {"during_fork", install_during_a_fork, false},
    {"quit", install_and_be_told_to_quit, false},
    {"exec", install_and_exec, false},
    {"clone", install_in_a_clone, true},
    {"constructor", install_in_a_new_program, true},
};

int main(int count, char **arguments) {
    if (hazard_is("early")) {
        hazard_work_a_while();
        CHECK(!dlsym(RTLD_DEFAULT, "mallocx"));
        return 0;
    }
    hazard_begin(count, arguments);
    for (int index = 0; index < COUNT(variants); index++) {
        if (hazard_is(variants[index].name) && variants[index].repeats)
            hazard_repeat(variants[index].step);
        else if (hazard_is(variants[index].name))
            variants[index].step();
    }
    return hazard_work_to_the_end();
}
