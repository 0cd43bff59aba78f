// CPU time and memory that no sample sees.
// build: -luring

#include <fcntl.h>
#include <liburing.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/hosts/known/known.h"

enum { SLEEPERS = 10, MEMORY = 128 << 20 };

static struct io_uring ring;

SITE void innocent(void) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 100 * MILLISECOND);
}

static void open_ring(void) {
    struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 100};
    if (io_uring_queue_init_params(8, &ring, &parameters) != 0)
        errx(1, "io_uring_queue_init_params");
}

// The kernel's thread polls for as long as it is given work.
static void poll_ring(void) {
    int64_t end = known_clock(CLOCK_PROCESS_CPUTIME_ID) + 400 * MILLISECOND;
    for (struct io_uring_cqe *done; known_clock(CLOCK_PROCESS_CPUTIME_ID) < end;) {
        io_uring_prep_nop(io_uring_get_sqe(&ring));
        io_uring_submit(&ring);
        known_sleep(10 * MILLISECOND);
        if (io_uring_peek_cqe(&ring, &done) == 0)
            io_uring_cqe_seen(&ring, done);
    }
}

static int run_unseen(void *unused) {
    (void)unused;
    known_burn(CLOCK_THREAD_CPUTIME_ID, 10 * MILLISECOND);
    return 0;
}

// libc does not know of these threads, and most are gone before anyone looks in /proc.
static void clone_briefly(void) {
    static _Alignas(16) char stack[256 << 10];
    for (int i = 0; i < 40; i++) {
        _Atomic pid_t alive = 1;
        if (clone(run_unseen, stack + sizeof stack,
                  CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_CHILD_CLEARTID,
                  NULL, NULL, NULL, &alive) < 0)
            err(1, "clone");
        while (alive)
            known_sleep(2 * MILLISECOND);
    }
}

// In assembly, since a hook would keep the sampling signal unblocked.
static void block_every_signal(void) {
    uint64_t all = UINT64_MAX;
#ifdef __x86_64__
    register long size __asm__("r10") = sizeof all;
    long number = SYS_rt_sigprocmask;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(SIG_BLOCK), "S"(&all), "d"(0), "r"(size)
                     : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = SYS_rt_sigprocmask, how __asm__("x0") = SIG_BLOCK,
                         set __asm__("x1") = (long)&all, old __asm__("x2") = 0,
                         size __asm__("x3") = sizeof all;
    __asm__ volatile("svc 0" : "+r"(how) : "r"(number), "r"(set), "r"(old), "r"(size) : "memory");
#endif
}

static sem_t has_worked, may_go_on;

static void *run_blocked(void *unused) {
    known_name("blocked");
    block_every_signal();
    known_burn(CLOCK_THREAD_CPUTIME_ID, 400 * MILLISECOND);
    sem_post(&has_worked);
    pause();
    return unused;
}

static void block(void) {
    known_start(run_blocked, NULL);
    sem_wait(&has_worked);
}

SITE void *work_and_sleep(void *unused) {
    known_name("sleeper");
    known_burn(CLOCK_THREAD_CPUTIME_ID, 40 * MILLISECOND);
    sem_post(&has_worked);
    sem_wait(&may_go_on);
    block_every_signal();
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 12 * MILLISECOND);
    sem_post(&has_worked);
    pause();
    return unused;
}

static void start_sleepers(void) {
    for (int i = 0; i < SLEEPERS; i++)
        known_start(work_and_sleep, NULL);
    for (int i = 0; i < SLEEPERS; i++)
        sem_wait(&has_worked);
}

static void wake_sleepers(void) {
    for (int i = 0; i < SLEEPERS; i++)
        sem_post(&may_go_on);
    for (int i = 0; i < SLEEPERS; i++)
        sem_wait(&has_worked);
}

static void report_children(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    known_report("children", (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
                                 (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000);
}

static void fork_each(int count, int64_t time) {
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            known_burn(CLOCK_THREAD_CPUTIME_ID, time);
            _exit(0);
        }
        wait(NULL);
    }
    report_children();
}

static void fork_tiny(void) {
    fork_each(600, MILLISECOND / 2);
}

// Each runs just long enough to answer, which costs about as much again.
static void fork_short(void) {
    fork_each(300, MILLISECOND);
}

static void fork_long(void) {
    fork_each(2, 200 * MILLISECOND);
}

static void work_and_exec(pid_t child) {
    if (child == 0) {
        known_burn(CLOCK_THREAD_CPUTIME_ID, 300 * MILLISECOND);
        execlp("sleep", "sleep", "0.3", NULL);
        err(1, "sleep");
    }
    wait(NULL);
    report_children();
}

static void exec_fork(void) {
    work_and_exec(fork());
}

// No fork handler runs, so the shim knows nothing of this child until it execs.
static void exec_clone(void) {
    work_and_exec((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
}

// Each has far less CPU time than a period, and stays long enough to join the group.
static void spawn_short(void) {
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 5; i++)
            posix_spawn(NULL, "/proc/self/exe", NULL, NULL, (char *[]){"totals", "short", NULL},
                        environ);
        while (wait(NULL) > 0)
            ;
    }
    report_children();
}

static void fork_worker(void) {
    pid_t child = fork();
    if (child == 0) {
        known_burn(CLOCK_THREAD_CPUTIME_ID, 300 * MILLISECOND);
        printf("%d\n", getpid());
        pause();
    }
    waitpid(child, NULL, 0);
}

static void map(void) {
    if (mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
             0) == MAP_FAILED)
        err(1, "mmap");
}

// The kernel takes every one of these faults, one for each small page.
static void fault_in_kernel(void) {
    char *pages =
        mmap(NULL, MEMORY / 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rusage before, after;
    madvise(pages, MEMORY / 4, MADV_NOHUGEPAGE);
    getrusage(RUSAGE_THREAD, &before);
    if (read(open("/dev/zero", O_RDONLY), pages, MEMORY / 4) < 0)
        err(1, "read");
    getrusage(RUSAGE_THREAD, &after);
    known_report("faults", after.ru_minflt - before.ru_minflt);
}

static void fill_globals(void) {
    static char globals[MEMORY];
    memset(globals, 1, sizeof globals);
    KEEP(globals);
}

static void **blocks;

// Three quarters of what these take is the allocator's header and rounding.
static void allocate_small(void) {
    for (int i = 0; i < MEMORY / 32; i++) {
        void **block = malloc(sizeof *block);
        *block = blocks;
        blocks = block;
    }
}

// The last block stays, so the allocator can give nothing back.
static void allocate_and_free(void) {
    enum { SIZE = 4096 };
    static void *all[MEMORY / SIZE];
    for (size_t i = 0; i < COUNT(all); i++)
        KEEP(memset(all[i] = malloc(SIZE), 1, SIZE));
    for (size_t i = 0; i + 1 < COUNT(all); i++)
        free(all[i]);
}

static void fork_workers(void) {
    for (int i = 1; i <= 3; i++) {
        pid_t child = fork();
        if (child == 0) {
            KEEP(memset(sbrk(i * 40 << 20), 1, (size_t)i * 40 << 20));
            raise(SIGSTOP);
            pause();
        }
        waitpid(child, NULL, WUNTRACED);
        kill(child, SIGCONT);
        char name[16];
        snprintf(name, sizeof name, "worker%d", i);
        known_report(name, child);
    }
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "short") == 0) {
        known_burn(CLOCK_THREAD_CPUTIME_ID, 3 * MILLISECOND);
        known_sleep(40 * MILLISECOND);
        return 0;
    }
    sem_init(&has_worked, 0, 0);
    sem_init(&may_go_on, 0, 0);
    static const struct scene scenes[] = {
        {"innocent", innocent},
        {"open_ring", open_ring},
        {"ring", poll_ring},
        {"clones", clone_briefly},
        {"block", block},
        {"sleepers", start_sleepers},
        {"wake", wake_sleepers},
        {"tiny_forks", fork_tiny},
        {"short_forks", fork_short},
        {"long_forks", fork_long},
        {"short_programs", spawn_short},
        {"exec_fork", exec_fork},
        {"exec_clone", exec_clone},
        {"map", map},
        {"faults", fault_in_kernel},
        {"worker", fork_worker},
        {"globals", fill_globals},
        {"small", allocate_small},
        {"freed", allocate_and_free},
        {"workers", fork_workers},
    };
    return known_serve(scenes, COUNT(scenes));
}
