// Installs a killing filter at an awkward moment, or in an awkward place. Each filter kills on a
// few calls that this program makes no more.

#include <sched.h>

#include "tests/hosts/hazards/sandbox/filter.h"

enum { ALL_THREADS = SECCOMP_FILTER_FLAG_TSYNC, SLEEPERS = 100 };

static int steps_done, pipe_ends[2];
static pthread_t racer;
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
    hazard_spawn_through_libc(map_for_ever);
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

static void work_and_count(void) {
    hazard_work();
    ADD(steps_done, 1);
}

static void install_without_proc(void) {
    CHECK(pipe(pipe_ends) == 0);
    hazard_spawn(sleep_unseen, NULL);
    await_steps(1);
    hazard_spawn(hazard_loop, work_and_count);
    await_steps(2);
    hazard_report("chroot", chroot("."));
    CHECK(install(ALL_THREADS, killing_on(SYS_rt_sigprocmask, SYS_getpid)) == 0);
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

// libc's own fork does, from glibc 2.41.
enum { FORK_SETS_MASK = __GLIBC_MINOR__ >= 41 };

static void install_during_a_fork(void) {
    lock_for_fork();
    hazard_spawn(fork_once, NULL);
    await_steps(2);
    CHECK(install(ALL_THREADS,
                  killing_on(FORK_SETS_MASK ? SYS_getpid : SYS_rt_sigprocmask, SYS_getpid)) == 0);
    unlock_after_fork();
    await_steps(3);
}

static int confine_self(void *unused) {
    (void)unused;
    CHECK(install(0, killing_on(SYS_rt_sigprocmask, SYS_getpid)) == 0);
    hazard_work();
    _exit(0);
}

static void run_in_a_clone(int (*function)(void *), void *argument) {
    static char stack[256 << 10] __attribute__((aligned(16)));
    CHECK(hazard_wait(clone(function, stack + sizeof stack, SIGCHLD, argument)) == 0);
}

static void install_in_a_clone(void) {
    run_in_a_clone(confine_self, NULL);
    hazard_work_a_while();
}

static int confine_self_cheaply(void *filter) {
    CHECK(install(0, filter) == 0);
    CHECK(clock() < CLOCKS_PER_SEC);
    _exit(0);
}

// The clones are copies of a process in which another thread's filter is on its way in.
static void install_in_clones_meanwhile(void) {
    struct sock_fprog *filter = killing_on(SYS_getpid, SYS_getpid);
    pthread_t other = hazard_spawn(install_for_all, filter);
    while (pthread_tryjoin_np(other, NULL) != 0)
        run_in_a_clone(confine_self_cheaply, filter);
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

static void ignore_quit_without_libc_and_install(void) {
    pid_t id = getpid();
    uintptr_t action[4] = {(uintptr_t)SIG_IGN};
    CHECK(syscall(SYS_rt_sigaction, SIGQUIT, action, NULL, sizeof(uint64_t)) == 0);
    CHECK(install(0, killing_on(SYS_getpid, SYS_getpid)) == 0);
    CHECK(kill(id, SIGQUIT) == 0);
}

static void shun_signals(void) {
    hazard_mask_all(SIG_BLOCK);
    EACH_SPARE_SIGNAL (number)
        hazard_handle(number, SIG_IGN, 0);
}

// The next program must inherit what this one believes it has.
static void install_and_exec(void) {
    pid_t child = fork();
    if (child == 0) {
        if (hazard_is("exec"))
            shun_signals();
        CHECK(install(0, killing_on(SYS_socket, SYS_socket)) == 0);
        if (hazard_is("ignore_and_exec"))
            shun_signals();
        _exit(execle("/bin/grep", "grep", "^Sig[BI]", "/proc/self/status", NULL, (char *[]){NULL}));
    }
    CHECK(hazard_wait(child) == 0);
}

static void run_this_program_as(const char *variant) {
    pid_t child = fork();
    if (child == 0)
        _exit(execl("/proc/self/exe", variant, variant, NULL));
    CHECK(hazard_wait(child) == 0);
    hazard_work_a_while();
}

static void install_before_constructors(void) {
    run_this_program_as("early");
}

static void install_during_constructors(void) {
    run_this_program_as("racing");
}

// The pause differs from one process to the next.
static void *install_soon(void *unused) {
    usleep(getpid() % 20 * 50);
    CHECK(install(ALL_THREADS, killing_on(SYS_getpid, SYS_getpid)) == 0);
    return unused;
}

static void before_constructors(int count, char **arguments) {
    (void)count;
    hazard_arguments = arguments;
    if (hazard_is("during_fork"))
        CHECK(pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork) == 0);
    if (hazard_is("early"))
        CHECK(install(0, killing_on(SYS_mprotect, SYS_getpid)) == 0);
    if (hazard_is("racing"))
        racer = hazard_spawn(install_soon, NULL);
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
    {"no_proc", install_without_proc, false},
    {"during_clone", install_in_clones_meanwhile, false},
    {"during_fork", install_during_a_fork, false},
    {"quit", install_and_be_told_to_quit, false},
    {"ignored_quit", ignore_quit_without_libc_and_install, false},
    {"exec", install_and_exec, false},
    {"ignore_and_exec", install_and_exec, false},
    {"clone", install_in_a_clone, true},
    {"constructor", install_before_constructors, true},
    {"during_load", install_during_constructors, true},
};

int main(int count, char **arguments) {
    if (hazard_is("early")) {
        hazard_work_a_while();
        CHECK(!dlsym(RTLD_DEFAULT, "mallocx"));
        CHECK(environ == arguments + count + 1 && *program_invocation_short_name);
        return 0;
    }
    if (hazard_is("racing")) {
        hazard_join(racer);
        hazard_work_a_while();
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
