// Dies in one of many ways: `death HOW [outlived]`. It first prints the actions that it can see.

#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/hosts/hazards/hazard.h"

static pthread_barrier_t together, started;
static int *volatile nowhere = (int *)0x1234;

static void print_actions(void) {
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0);
        hazard_say("%d: %s %#x", number,
                   action.sa_handler == SIG_DFL   ? "default"
                   : action.sa_handler == SIG_IGN ? "ignored"
                                                  : "handled",
                   action.sa_flags);
    }
}

FRAME static void at_fault(void) {
    *nowhere = 1;
}

FRAME static long recurse(long depth) {
    volatile char padding[200] = {1};
    return depth < 0 ? 0 : recurse(depth + 1) + padding[0];
}

static void *overflow(void *unused) {
    return (char *)unused + recurse(0);
}

static void *fault_together(void *unused) {
    pthread_barrier_wait(&together);
    at_fault();
    return unused;
}

static void say_and_return(int number) {
    hazard_say("handled %d", number);
}

static void say_and_raise(int number) {
    say_and_return(number);
    print_actions();
    raise(number);
}

static void reset_and_raise(int number) {
    if (signal(number, SIG_DFL) != reset_and_raise)
        _exit(1);
    say_and_raise(number);
}

FRAME static void corrupt_the_heap(void) {
    char *volatile block = malloc(2000);
    KEEP(malloc(16));
    memset(block - 16, 0x41, 64);
    KEEP(block);
    free(block);
}

FRAME static void read_past_a_file(void) {
    KEEP(*(volatile char *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0));
}

FRAME static void give_up(int number) {
    (void)number;
    abort();
}

// As Rust reports a stack overflow. There is room for two of the kernel's frames, and little else.
static void abort_on_signal_stack(void) {
    size_t size = 2 * sysconf(_SC_MINSIGSTKSZ) + 1536;
    CHECK(sigaltstack(&(stack_t){.ss_sp = hazard_map_stack(65536), .ss_size = size}, NULL) == 0);
    hazard_handle(SIGUSR1, give_up, SA_ONSTACK);
    raise(SIGUSR1);
}

static void *fault_with_signals_blocked(void *unused) {
    sigset_t blocked;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGSEGV));
    at_fault();
    return unused;
}

// What is sent stays pending, what is raised kills, and the handler sees neither.
static void block_everything_and_fault(void) {
    sigset_t pending;
    hazard_handle(SIGSEGV, say_and_return, 0);
    hazard_mask_all(SIG_BLOCK);
    CHECK(raise(SIGBUS) == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGBUS));
    CHECK(sigwaitinfo(&pending, NULL) == SIGBUS);
    hazard_join(hazard_spawn(fault_with_signals_blocked, NULL));
}

static void leave(int number) {
    _exit(number - SIGALRM);
}

// The alarm goes off once the first file has appeared, long after the fault has ended the process.
static void fault_with_an_alarm_due(void) {
    int files = inotify_init();
    hazard_handle(SIGALRM, leave, 0);
    mkdir("out", 0700);
    CHECK(inotify_add_watch(files, "out", IN_MOVED_TO) >= 0 &&
          fcntl(files, F_SETOWN, getpid()) == 0);
    CHECK(fcntl(files, F_SETSIG, SIGALRM) == 0 && fcntl(files, F_SETFL, O_ASYNC) == 0);
    at_fault();
}

// The first file appears while the process is dying, when nothing else may run any more.
static void *outlive(void *unused) {
    int files = inotify_init();
    mkdir("out", 0700);
    CHECK(inotify_add_watch(files, "out", IN_MOVED_TO) >= 0);
    pthread_barrier_wait(&started);
    char event[4096];
    while (read(files, event, sizeof event) <= 0)
        ;
    puts("still running");
    fflush(stdout);
    quick_exit(0);
    return unused;
}

static void outlive_in_libc_s_thread(union sigval unused) {
    outlive(unused.sival_ptr);
}

static void die(const char *how) {
    if (hazard_is("fault"))
        at_fault();
    else if (hazard_is("bus"))
        read_past_a_file();
    else if (hazard_is("trap"))
        __builtin_trap();
    else if (hazard_is("overflow"))
        overflow(NULL);
    else if (hazard_is("thread_overflow"))
        hazard_join(hazard_spawn(overflow, NULL));
    else if (hazard_is("corrupt_heap"))
        corrupt_the_heap();
    else if (hazard_is("two_threads"))
        hazard_spawn(fault_together, NULL), fault_together(NULL);
    else if (hazard_is("abort_handled"))
        hazard_handle(SIGABRT, say_and_return, 0), abort();
    else if (hazard_is("abort_blocked"))
        hazard_mask_all(SIG_BLOCK), give_up(0);
    else if (hazard_is("abort_on_signal_stack"))
        abort_on_signal_stack();
    else if (hazard_is("one_shot"))
        hazard_handle(SIGTERM, say_and_raise, SA_RESETHAND), raise(SIGTERM);
    else if (hazard_is("one_shot_fault"))
        hazard_handle(SIGSEGV, say_and_return, SA_RESETHAND), at_fault();
    else if (hazard_is("blocked"))
        block_everything_and_fault();
    else if (hazard_is("reporter"))
        hazard_handle(SIGSEGV, reset_and_raise, 0), at_fault();
    else if (hazard_is("aborting_reporter"))
        hazard_handle(SIGSEGV, give_up, 0), at_fault();
    else if (hazard_is("beside_alarm"))
        fault_with_an_alarm_due();
    else if (hazard_is("quick_exit"))
        quick_exit(3);
    else if (hazard_is("_exit"))
        _exit(3);
    else if (hazard_is("reset"))
        sigaction(SIGINT, &(struct sigaction){.sa_handler = reset_and_raise}, NULL), raise(SIGINT);
    else
        kill(getpid(), (int)strtol(how, NULL, 10));
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    CHECK(pthread_barrier_init(&together, NULL, 2) == 0);
    print_actions();
    hazard_work_a_while();
    if (hazard_is("beside_exit")) {
        // Without a profiler, the fault ends the process long before this thread would.
        hazard_spawn(fault_together, NULL);
        pthread_barrier_wait(&together);
        while (access("out", F_OK) != 0 || usleep(10000) != 0)
            pause();
        return 0;
    }
    if (count > 2) {
        CHECK(pthread_barrier_init(&started, NULL, 3) == 0);
        hazard_spawn(outlive, NULL);
        hazard_spawn_through_libc(outlive_in_libc_s_thread);
        pthread_barrier_wait(&started);
    }
    die(arguments[1]);
    return hazard_end();
}
