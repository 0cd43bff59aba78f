// Uses SIGVTALRM as a library of green threads does: a timer sends it, and critical sections block
// it. The variant is the kind of timer: "itimer" for the process, or "timer" for the main thread.

#include <setjmp.h>
#include <sys/time.h>

#include "tests/hosts/hazards/hazard.h"

static pid_t main_thread;
static int preemptions;
static bool blocks_again, is_asleep;

static void mask_own(int how) {
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGVTALRM);
    CHECK(pthread_sigmask(how, &own, NULL) == 0);
}

static void preempt(int number) {
    CHECK(number == SIGVTALRM && syscall(SYS_gettid) == main_thread);
    if (LOAD(blocks_again))
        mask_own(SIG_BLOCK);
    ADD(preemptions, 1);
}

static void await_preemption(void) {
    for (int before = LOAD(preemptions), round = 0; LOAD(preemptions) < before + 2; round++) {
        CHECK(round < 20000);
        hazard_work();
    }
}

static void hold_off_preemption(void) {
    int before = LOAD(preemptions);
    hazard_work_a_while();
    CHECK(LOAD(preemptions) == before);
}

// Each critical section ends in a way that passes no mask through libc's functions.
static void leave_critical_sections(void) {
    sigjmp_buf jump;
    if (!sigsetjmp(jump, true)) {
        mask_own(SIG_BLOCK);
        siglongjmp(jump, 1);
    }
    await_preemption();

    STORE(blocks_again, true);
    await_preemption();
    STORE(blocks_again, false);

    if (!sigsetjmp(jump, true)) {
        hazard_mask_all(SIG_BLOCK);
        hold_off_preemption();
        siglongjmp(jump, 1);
    }
    await_preemption();

    mask_own(SIG_BLOCK);
    if (!sigsetjmp(jump, true)) {
        mask_own(SIG_UNBLOCK);
        siglongjmp(jump, 1);
    }
    hold_off_preemption();
    mask_own(SIG_UNBLOCK);
}

// It starts with the signal blocked, and keeps it so if the timer could reach it.
static void *sleep_beside(void *unused) {
    if (hazard_is("timer"))
        mask_own(SIG_UNBLOCK);
    STORE(is_asleep, true);
    while (!LOAD(hazard_stopping))
        CHECK(poll(NULL, 0, 50) == 0);
    return unused;
}

static void start_timer(void) {
    if (hazard_is("itimer"))
        return CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL) ==
                     0);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    memcpy(&event.sigev_notify + 1, &main_thread, sizeof main_thread); // libcs name it differently
    timer_t timer;
    CHECK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, NULL) == 0);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    main_thread = getpid();
    hazard_handle(SIGVTALRM, preempt, SA_RESTART);
    mask_own(SIG_BLOCK);
    start_timer();
    pthread_t sleeper = hazard_spawn(sleep_beside, NULL);
    while (!LOAD(is_asleep))
        hazard_work();
    mask_own(SIG_UNBLOCK);
    hazard_repeat(leave_critical_sections);
    STORE(hazard_stopping, true);
    hazard_join(sleeper);
    return hazard_end();
}
