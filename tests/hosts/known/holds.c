// Locks that are held for seconds, others that only look so, and workers whose loops stall. A
// scene with a long hold reports for how long a thread was kept waiting.
#include "tests/hosts/known/known.h"

#include <stdatomic.h>
#include <sys/epoll.h>

#define LONG (2600 * MILLISECOND)

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_llong waited;

SITE void *wait_for_ledger(void *unused) {
    int64_t began = known_now();
    pthread_mutex_lock(&ledger_lock);
    waited = known_now() - began;
    pthread_mutex_unlock(&ledger_lock);
    return unused;
}

SITE void hold_while(void (*work)(void)) {
    known_name("<b>keeper</b>");
    pthread_mutex_lock(&ledger_lock);
    pthread_t waiter = known_start(wait_for_ledger, NULL);
    work();
    pthread_mutex_unlock(&ledger_lock);
    pthread_join(waiter, NULL);
    known_report("waited", waited);
}

SITE void sync_ledger(void) {
    struct timespec span = known_timespec(LONG);
    nanosleep(&span, NULL); // here: sleep
}

SITE void audit_ledger(void) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + LONG);
}

SITE void ask_operator(void) {
    char line[16];
    puts("holding=1");
    KEEP(fgets(line, sizeof line, stdin));
}

static void blocked(void) {
    hold_while(sync_ledger);
}

static void busy(void) {
    hold_while(audit_ledger);
}

static void until_told(void) {
    hold_while(ask_operator);
}

SITE void *take_turns(void *end) {
    while (known_now() < *(int64_t *)end) {
        pthread_mutex_lock(&ledger_lock);
        known_sleep(100 * MILLISECOND);
        pthread_mutex_unlock(&ledger_lock);
    }
    return NULL;
}

// The lock always has waiters, some of them for seconds, but is released all the time.
static void hot(void) {
    int64_t end = known_now() + 4 * SECOND;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = known_start(take_turns, &end);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

SITE void *lead_or_follow(void *unused) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    struct epoll_event events[8];
    pthread_mutex_lock(&turn);
    epoll_wait(epoll_create1(0), events, COUNT(events), -1);
    pthread_mutex_unlock(&turn);
    return unused;
}

// One thread waits for work, and the others for their turn to.
static void idle_pool(void) {
    for (volatile int i = 0; i < 3; i++)
        known_start(lead_or_follow, NULL);
}

SITE void serve_slowly(void) {
    struct timespec span = known_timespec(400 * MILLISECOND);
    nanosleep(&span, NULL);
}

// Each stalls four times.
static void workers(void) {
    for (int worker = 0; worker < 100; worker++) {
        if (fork() != 0)
            continue;
        struct epoll_event events[8];
        int poller = epoll_create1(0);
        for (int turn = 1;; turn++) {
            epoll_wait(poller, events, COUNT(events), turn <= 100 ? 30 : -1);
            if (turn > 60 && turn % 10 == 0)
                serve_slowly();
        }
    }
}

int main(void) {
    static const struct scene scenes[] = {{"blocked", blocked},       {"busy", busy},
                                          {"until_told", until_told}, {"hot", hot},
                                          {"idle_pool", idle_pool},   {"workers", workers}};
    return known_serve(scenes, COUNT(scenes));
}
