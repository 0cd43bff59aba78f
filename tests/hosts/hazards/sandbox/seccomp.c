// Installs a filter that kills, and then allocates, locks and computes.

#include "shim/process/calls.h"
#include "tests/hosts/hazards/sandbox/filter.h"

// Just what this program needs: not even a return from a signal handler.
static const int needed[] = {
#ifdef SYS_poll
    SYS_poll,
#endif
    SYS_ppoll,    SYS_write,   SYS_brk,   SYS_mmap,      SYS_munmap,
    SYS_mprotect, SYS_madvise, SYS_futex, SYS_exit_group};
// None of these is in systemd's @system-service.
static const int exotic[] = {SYS_mincore, SYS_reboot, SYS_ptrace, SYS_perf_event_open,
                             SYS_init_module};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int rounds;

static void work_under_lock(void) {
    CHECK(pthread_mutex_lock(&lock) == 0);
    hazard_work();
    CHECK(pthread_mutex_unlock(&lock) == 0);
    CHECK(munmap(hazard_map(1 << 20, PROT_READ), 1 << 20) == 0);
}

static void work_and_count(void) {
    work_under_lock();
    ADD(rounds, 1);
}

static void *map_and_unmap(void *unused) {
    ADD(rounds, 1);
    for (;;)
        CHECK(munmap(hazard_map(1 << 20, PROT_READ), 1 << 20) == 0);
    return unused;
}

// On one processor, most of these wait a long time for their turn, wherever they were stopped.
static void start_a_crowd(void) {
    enum { CROWD = 12 };
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    for (int index = 0; index < CROWD; index++)
        CHECK(pthread_setaffinity_np(hazard_spawn(map_and_unmap, NULL), sizeof one, &one) == 0);
    while (LOAD(rounds) < CROWD)
        usleep(1000);
    usleep(50000);
}

// Only read, write and the exit of one thread remain.
static void run_in_strict_mode(void) {
    CHECK(fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) == 0);
    hazard_report("strict mode", prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0));
    for (char byte; read(STDIN_FILENO, &byte, 1) != 0;)
        hazard_work_a_while();
    syscall(SYS_exit, hazard_end());
}

static struct sock_fprog *choose_filter(void) {
    if (hazard_is("harmless"))
        return filter_build(exotic, COUNT(exotic), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    // A thread that sleeps in this call would spin.
    if (hazard_is("no_signal_waits"))
        return filter_build((int[]){SYS_rt_sigtimedwait}, 1, SECCOMP_RET_ERRNO | EPERM,
                            SECCOMP_RET_ALLOW);
    int allowed[COUNT(needed) + COUNT(calls_table)], count = COUNT(needed);
    memcpy(allowed, needed, sizeof needed);
    for (int index = 0; hazard_is("just_enough") && index < COUNT(calls_table); index++)
        if (calls_table[index].need != CALL_ONLY_AT_LOAD)
            allowed[count++] = calls_table[index].number;
    return filter_build(allowed, count, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("strict"))
        run_in_strict_mode();
    // That leaves the process unable to open some of its own files in /proc.
    if (hazard_is("harmless"))
        hazard_report("setuid", setuid(65534));
    struct sock_fprog *filter = choose_filter();
    if (hazard_is("prctl")) {
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0);
    } else if (hazard_is("raw_prctl")) {
        CHECK(syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0);
    } else {
        if (hazard_is("crowd"))
            start_a_crowd();
        else
            hazard_spawn(hazard_loop, work_and_count);
        while (LOAD(rounds) < 10)
            usleep(1000);
        CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, filter) ==
              0);
    }
    hazard_work_a_while();
    hazard_repeat(work_under_lock);
    return hazard_end();
}
