// Relies on where a thread can and can't be cancelled, or jumped out of.

#include <semaphore.h>
#include <setjmp.h>
#include <sys/time.h>

#include "tests/hosts/hazards/hazard.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sigjmp_buf escape;

static void hold_lock(void) {
    CHECK(pthread_mutex_lock(&lock) == 0);
    hazard_work();
    CHECK(pthread_mutex_unlock(&lock) == 0);
    usleep(50);
}

static void *return_at_once(void *unused) {
    return unused;
}

// None of these calls is a cancellation point.
static void *work_with_cancel_pending(void *finished) {
    CHECK(pthread_cancel(pthread_self()) == 0);
    hazard_work_a_while();
    CHECK(pthread_mutex_lock(&lock) == 0 && pthread_mutex_unlock(&lock) == 0);
    CHECK(munmap(hazard_map(1 << 20, PROT_READ), 1 << 20) == 0);
    hazard_handle(SIGUSR1, SIG_IGN, 0);
    hazard_mask_all(SIG_BLOCK);
    CHECK(pthread_detach(hazard_spawn(return_at_once, NULL)) == 0);
    FAILS_WITH(execl("/nonexistent", "nonexistent", NULL), ENOENT);
    pid_t child = fork();
    if (child == 0)
        _exit(7);
    *(pid_t *)finished = child;
    pthread_testcancel();
    return NULL;
}

static void cancel_early(void) {
    pid_t child = 0;
    CHECK(hazard_join(hazard_spawn(work_with_cancel_pending, &child)) == PTHREAD_CANCELED);
    CHECK(hazard_wait(child) == W_EXITCODE(7, 0));
}

static void *compute_for_good(void *unused) {
    CHECK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL) == 0);
    for (;;)
        hazard_compute(1000);
    return unused;
}

static void cancel_anywhere(void) {
    pthread_t thread = hazard_spawn(compute_for_good, NULL);
    hazard_work_a_while();
    CHECK(pthread_cancel(thread) == 0 && hazard_join(thread) == PTHREAD_CANCELED);
}

static void wait_for_good(void *arrived) {
    CHECK(sem_post(arrived) == 0);
    for (;;)
        pause();
}

static pthread_key_t waiting_key;

static void *leave_a_destructor(void *arrived) {
    CHECK(pthread_setspecific(waiting_key, arrived) == 0);
    return NULL;
}

static void cancel_in_a_destructor(void) {
    sem_t arrived;
    CHECK(sem_init(&arrived, 0, 0) == 0 && pthread_key_create(&waiting_key, wait_for_good) == 0);
    pthread_t thread = hazard_spawn(leave_a_destructor, &arrived);
    CHECK(sem_wait(&arrived) == 0);
    CHECK(pthread_cancel(thread) == 0 && hazard_join(thread) == PTHREAD_CANCELED);
    CHECK(pthread_key_delete(waiting_key) == 0);
    hazard_work_a_while();
}

static void jump(int number) {
    siglongjmp(escape, number);
}

// The timer expires on the same tick as a sampler's, so the jump may start inside its handler.
static void jump_on_a_tick(void) {
    if (!sigsetjmp(escape, 1)) {
        CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 2000}}, NULL) == 0);
        for (;;)
            hazard_compute(1000);
    }
    hazard_work();
}

int main(int count, char **arguments) {
    hazard_handle(SIGVTALRM, jump, 0);
    hazard_begin(count, arguments);
    if (hazard_is("pending"))
        hazard_repeat_beside(cancel_early, hold_lock, hold_lock);
    else if (hazard_is("destructor"))
        hazard_repeat(cancel_in_a_destructor);
    else
        hazard_repeat(hazard_is("asynchronous") ? cancel_anywhere : jump_on_a_tick);
    return hazard_end();
}
