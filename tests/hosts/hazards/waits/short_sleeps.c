// Computes and sleeps by turns, and takes an interrupted sleep as fatal.

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "tests/hosts/hazards/hazard.h"

#define AFTER_WORK(condition) (hazard_work(), CHECK(condition))

static int poller;

static void sleep_every_way(void) {
    struct timespec brief = {0, 50000}, deadline;
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    AFTER_WORK(nanosleep(&brief, NULL) == 0);
    AFTER_WORK(usleep(50) == 0);
    AFTER_WORK(clock_nanosleep(CLOCK_MONOTONIC, 0, &brief, NULL) == 0);
    AFTER_WORK(poll(NULL, 0, 0) == 0 && poll(NULL, 0, 1) == 0);
    AFTER_WORK(ppoll(NULL, 0, &brief, &none) == 0);
    AFTER_WORK(select(0, NULL, NULL, NULL, &(struct timeval){0, 50}) == 0);
    AFTER_WORK(pselect(0, NULL, NULL, NULL, &brief, &none) == 0);
    AFTER_WORK(epoll_wait(poller, &event, 1, 1) == 0);
    AFTER_WORK(epoll_pwait(poller, &event, 1, 0, &none) == 0);
    AFTER_WORK(syscall(SYS_nanosleep, &brief, NULL) == 0);
    FAILS_WITH(syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &brief), ETIMEDOUT);
    sem_t semaphore;
    AFTER_WORK(sem_init(&semaphore, 0, 0) == 0);
    deadline = hazard_deadline(CLOCK_REALTIME, 50);
    FAILS_WITH(sem_timedwait(&semaphore, &deadline), ETIMEDOUT);
}

// A signal that became pending while it was blocked would be delivered by the ppoll.
static void sleep_with_signals_open_only_then(void) {
    sigset_t none;
    sigemptyset(&none);
    hazard_mask_all(SIG_BLOCK);
    hazard_work_a_while();
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 50000}, &none) == 0);
}

int main(int count, char **arguments) {
    CHECK((poller = epoll_create1(0)) >= 0);
    hazard_begin(count, arguments);
    hazard_repeat_beside(sleep_every_way, sleep_every_way, sleep_with_signals_open_only_then);
    return hazard_end();
}
