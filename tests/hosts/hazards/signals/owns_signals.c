// Takes charge of every signal, so whichever one the sampler chose is among them.

#include <spawn.h>
#include <sys/time.h>

#include "tests/hosts/hazards/hazard.h"

static int received[NSIG], own_signal;

static void check_all_are(void (*expected)(int)) {
    EACH_SPARE_SIGNAL (number) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0 && action.sa_handler == expected);
    }
}

static void count_own_profiling(int number, siginfo_t *information, void *context) {
    CHECK(context && information->si_code == SI_KERNEL);
    ADD(received[number], 1);
}

static void await_own_profiling(void) {
    for (int before = LOAD(received[own_signal]); LOAD(received[own_signal]) == before;)
        hazard_work();
}

static void reset_all(void) {
    for (int number = 1; number < NSIG; number++)
        if (hazard_can_catch(number))
            CHECK(signal(number, SIG_IGN) != SIG_ERR);
    check_all_are(SIG_IGN);
    EACH_SPARE_SIGNAL (number)
        CHECK(raise(number) == 0);
    for (int number = 1; number < NSIG; number++)
        if (hazard_can_catch(number))
            hazard_handle(number, SIG_DFL, 0);
    check_all_are(SIG_DFL);
    hazard_work_a_while();
}

static void reset_all_by_system_call(void) {
    uint64_t default_action[4] = {0};
    for (int number = 1; number < NSIG; number++)
        if (hazard_can_catch(number))
            CHECK(syscall(SYS_rt_sigaction, number, default_action, NULL, 8) == 0);
    hazard_work_a_while();
}

static void count_own(int number, siginfo_t *information, void *context) {
    sigset_t blocked;
    CHECK(context && information->si_signo == number && information->si_value.sival_int == number);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
    CHECK(sigismember(&blocked, number) && sigismember(&blocked, SIGUSR2));
    CHECK(!sigismember(&blocked, SIGUSR1));
    ADD(received[number], 1);
}

static void handle_all(int flags) {
    struct sigaction action = {.sa_sigaction = count_own, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGUSR2);
    EACH_SPARE_SIGNAL (number)
        CHECK(sigaction(number, &action, NULL) == 0);
}

static void send_each_twice(void) {
    handle_all(0);
    hazard_work_a_while();
    EACH_SPARE_SIGNAL (number) {
        union sigval value = {.sival_int = number};
        struct sigevent event = {
            .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number, .sigev_value = value};
        timer_t timer;
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
        CHECK(sigqueue(getpid(), number, value) == 0 && LOAD(received[number]) == 1);
        CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL) == 0);
        while (LOAD(received[number]) < 2)
            hazard_work();
        CHECK(timer_delete(timer) == 0 && ADD(received[number], -2) == 0);
    }
    handle_all(SA_RESETHAND);
    hazard_work_a_while();
    EACH_SPARE_SIGNAL (number) {
        CHECK(sigqueue(getpid(), number, (union sigval){.sival_int = number}) == 0);
        CHECK(ADD(received[number], -1) == 0);
    }
    check_all_are(SIG_DFL);
}

static void die_of_each(void) {
    EACH_SPARE_SIGNAL (number) {
        pid_t child = fork();
        if (child == 0)
            _exit(raise(number));
        CHECK(hazard_wait(child) == number);
    }
    hazard_work_a_while();
}

// A process that ignores SIGCHLD can't wait for its children.
static bool may_ignore(int number) {
    return hazard_can_catch(number) && number != SIGCHLD;
}

static bool all_show(void (*expected)(int)) {
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (may_ignore(number) &&
            (sigaction(number, NULL, &action) || action.sa_handler != expected))
            return false;
    return true;
}

static void set_all(void (*handler)(int)) {
    for (int number = 1; number < NSIG; number++)
        if (may_ignore(number))
            hazard_handle(number, handler, 0);
}

FRAME static int reset_all_after_vfork(void) {
    pid_t child = vfork();
    if (child == 0) {
        set_all(SIG_DFL);
        _exit(!all_show(SIG_DFL));
    }
    return hazard_wait(child);
}

static void ignore_all_and_start_children(void) {
    char *words[] = {hazard_arguments[0], "heir", NULL};
    pid_t child;
    set_all(SIG_IGN);
    CHECK(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0);
    CHECK(hazard_wait(child) == 0);
    CHECK(reset_all_after_vfork() == 0);
    CHECK(all_show(SIG_IGN) && raise(SIGSEGV) == 0);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "heir") == 0)
        return !all_show(SIG_IGN);
    check_all_are(SIG_DFL);
    hazard_begin(count, arguments);
    own_signal = hazard_is("sigprof") ? SIGPROF : hazard_is("sigvtalrm") ? SIGVTALRM : 0;
    if (own_signal) {
        struct sigaction action = {.sa_sigaction = count_own_profiling,
                                   .sa_flags = SA_SIGINFO | SA_RESTART};
        CHECK(sigaction(own_signal, &action, NULL) == 0);
        CHECK(setitimer(own_signal == SIGPROF ? ITIMER_PROF : ITIMER_VIRTUAL,
                        &(struct itimerval){{0, 5000}, {0, 5000}}, NULL) == 0);
    }
    hazard_repeat(own_signal               ? await_own_profiling
                  : hazard_is("inherited") ? ignore_all_and_start_children
                  : hazard_is("reset")     ? reset_all
                  : hazard_is("raw_reset") ? reset_all_by_system_call
                  : hazard_is("handlers")  ? send_each_twice
                                           : die_of_each);
    return hazard_end();
}
