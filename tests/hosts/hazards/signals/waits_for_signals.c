// Blocks every signal and collects them by hand. It must get its own, all of them, and no others.

#include <sys/signalfd.h>

#include "tests/hosts/hazards/hazard.h"

static sigset_t all;
static int collector;

static int collect(void) {
    if (hazard_is("signalfd")) {
        struct signalfd_siginfo information;
        CHECK(read(collector, &information, sizeof information) == sizeof information);
        return (int)information.ssi_signo;
    }
    static int turn;
    int number = 0;
    switch (turn++ % 3) {
    case 0:
        CHECK(sigwait(&all, &number) == 0);
        return number;
    case 1:
        return sigwaitinfo(&all, NULL);
    default:
        return sigtimedwait(&all, NULL, &(struct timespec){20, 0});
    }
}

static void check_nothing_is_pending(void) {
    sigset_t pending, blocked;
    CHECK(sigpending(&pending) == 0 && pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
    for (int number = 1; number < NSIG; number++)
        if (hazard_can_catch(number))
            CHECK(!sigismember(&pending, number) && sigismember(&blocked, number));
    FAILS_WITH(sigtimedwait(&all, NULL, &(struct timespec){0, 0}), EAGAIN);
    CHECK(poll(&(struct pollfd){collector, POLLIN, 0}, 1, 0) == 0);
}

// Sent to the process, so that any thread which has one open would take it.
static void send_and_collect(void) {
    hazard_work_a_while();
    check_nothing_is_pending();
    for (int number = 1; number < NSIG; number++) {
        if (!hazard_can_catch(number))
            continue;
        CHECK(kill(getpid(), number) == 0);
        hazard_work();
        CHECK(collect() == number);
    }
}

static int sent, collected;

// A thread looks for pending signals at each change of its mask, and so races the collector.
static void change_mask(void) {
    sigset_t other = {0};
    sigaddset(&other, SIGUSR1);
    CHECK(pthread_sigmask(SIG_UNBLOCK, &other, NULL) == 0);
    hazard_mask_all(SIG_BLOCK);
}

static void send_one(void) {
    hazard_work();
    if (LOAD(sent) == LOAD(collected)) {
        ADD(sent, 1);
        CHECK(kill(getpid(), SIGVTALRM) == 0);
    }
    change_mask();
}

static void collect_one(void) {
    CHECK(collect() == SIGVTALRM);
    ADD(collected, 1);
}

// Each stop wakes the wait with no signal for it. Its time limit must not start again.
static void wait_while_stopped_often(void) {
    pid_t child = fork();
    if (child == 0) {
        sigset_t one = {0};
        sigaddset(&one, SIGVTALRM);
        _exit(sigtimedwait(&one, NULL, &(struct timespec){0, 300000000}) != -1);
    }
    int status;
    for (int stops = 0; waitpid(child, &status, WNOHANG) == 0; stops++) {
        CHECK(stops < 500 && kill(child, SIGSTOP) == 0 && kill(child, SIGCONT) == 0);
        usleep(20000);
    }
    CHECK(status == 0);
    while (sigtimedwait(&all, NULL, &(struct timespec){0, 0}) > 0)
        ;
}

int main(int count, char **arguments) {
    sigfillset(&all);
    hazard_mask_all(SIG_BLOCK);
    CHECK((collector = signalfd(-1, &all, 0)) >= 0);
    if (strcmp(arguments[1], "stopped") == 0)
        wait_while_stopped_often();
    hazard_begin(count, arguments);
    if (hazard_is("contested"))
        hazard_repeat_beside(collect_one, send_one, change_mask);
    else
        hazard_repeat_beside(send_and_collect, hazard_work, hazard_work);
    return hazard_end();
}
