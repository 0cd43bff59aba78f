// Opens signals only while it waits, and takes each EINTR to mean that its handler has run.

#include <sys/epoll.h>
#include <sys/select.h>

#include "tests/hosts/hazards/hazard.h"

enum {
    WITH_PPOLL,
    WITH_CHECKED_PPOLL,
    WITH_PSELECT,
    WITH_EPOLL_PWAIT,
    WITH_EPOLL_PWAIT2,
    WITH_SIGSUSPEND,
    WAYS
};

static volatile sig_atomic_t has_run;
static sigset_t none;
// What _FORTIFY_SOURCE makes of ppoll.
int __ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t);

static int poller;

static void note(int number) {
    has_run = number;
}

static int wait_openly(int way, int milliseconds) {
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    struct epoll_event event;
    if (way == WITH_PPOLL)
        return ppoll(NULL, 0, &limit, &none);
    if (way == WITH_CHECKED_PPOLL)
        return __ppoll_chk(NULL, 0, &limit, &none, 0);
    if (way == WITH_PSELECT)
        return pselect(0, NULL, NULL, NULL, &limit, &none);
    if (way == WITH_SIGSUSPEND)
        return sigsuspend(&none);
    // It came with Linux 5.11.
    int result = way == WITH_EPOLL_PWAIT2 ? epoll_pwait2(poller, &event, 1, &limit, &none) : -1;
    if (way == WITH_EPOLL_PWAIT || (result < 0 && errno == ENOSYS))
        return epoll_pwait(poller, &event, 1, milliseconds, &none);
    return result;
}

static void suspend(void) {
    for (int round = 0; round < 500; round++) {
        has_run = 0;
        ualarm(20, 0);
        FAILS_WITH(wait_openly(round % WAYS, 20000), EINTR);
        CHECK(has_run);
    }
    hazard_work_a_while();
}

static void work_and_time_out(int number) {
    (void)number;
    for (int way = 0; way < WITH_SIGSUSPEND; way++) {
        hazard_compute(12000);
        CHECK(wait_openly(way, 1) == 0);
    }
}

// The kernel blocks a handler's mask, and no call to libc says so.
static void wait_in_handler(void) {
    struct sigaction action = {.sa_handler = work_and_time_out};
    if (hazard_is("on_signal_stack"))
        action.sa_flags = SA_ONSTACK;
    else
        sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    hazard_work_a_while();
}

static int awaited;

static void raise_and_await(int number) {
    (void)number;
    for (int way = 0; way < WAYS; way++) {
        has_run = 0;
        CHECK(raise(awaited) == 0 && !has_run);
        FAILS_WITH(wait_openly(way, 1000), EINTR);
        CHECK(has_run == awaited);
    }
}

static void await_each_signal_in_handler(void) {
    EACH_SPARE_SIGNAL (number) {
        awaited = number;
        struct sigaction action = {.sa_handler = raise_and_await};
        sigaddset(&action.sa_mask, awaited);
        hazard_handle(awaited, note, 0);
        CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    }
    hazard_work_a_while();
}

static void await_every_real_time_signal(void) {
    for (int way = 0; way < WAYS; way++) {
        EACH_SPARE_SIGNAL (number) {
            struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
            timer_t timer;
            has_run = 0;
            CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
            CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 200000}}, NULL) ==
                  0);
            FAILS_WITH(wait_openly(way, 20000), EINTR);
            CHECK(has_run == number && timer_delete(timer) == 0);
        }
        hazard_mask_all(SIG_BLOCK);
    }
    suspend();
}

int main(int count, char **arguments) {
    CHECK((poller = epoll_create1(0)) >= 0);
    hazard_begin(count, arguments);
    hazard_handle(SIGALRM, note, 0);
    if (hazard_is("in_handler") || hazard_is("on_signal_stack")) {
        hazard_repeat(wait_in_handler);
        return hazard_end();
    }
    if (hazard_is("is_sent_in_handler")) {
        hazard_repeat(await_each_signal_in_handler);
        return hazard_end();
    }
    hazard_mask_all(SIG_BLOCK);
    if (hazard_is("handles_all") || hazard_is("is_sent_all"))
        EACH_SPARE_SIGNAL (number)
            hazard_handle(number, note, 0);
    hazard_repeat(hazard_is("is_sent_all") ? await_every_real_time_signal : suspend);
    return hazard_end();
}
