// Leaves every kind of wait by cancellation, by siglongjmp or by EINTR, or expects to stay in it.

#include <setjmp.h>

#include "tests/hosts/hazards/waits/waits.h"

struct waiter {
    const struct wait *wait;
    pthread_t thread;
    bool left;
};

static __thread sigjmp_buf escape;
static __thread volatile sig_atomic_t may_jump;
static int way_out;

static void on_signal(int number) {
    if (may_jump) {
        may_jump = false;
        siglongjmp(escape, number);
    }
}

// Whatever a hook left on the stack, or left pointing into it, is now rubbish.
FRAME static void overwrite_stack(void) {
    char rubbish[8192];
    KEEP(memset(rubbish, 0x5a, sizeof rubbish));
    hazard_work();
    usleep(100);
    KEEP(rubbish);
}

static void note_leaving(void *waiter) {
    STORE(((struct waiter *)waiter)->left, true);
    overwrite_stack();
}

static void enter(const struct wait *wait) {
    if (sigsetjmp(escape, 1))
        return;
    may_jump = way_out == JUMP;
    long result = wait->call();
    if (way_out != INTERRUPT || result != -1 || errno != EINTR) {
        hazard_say("%s returned %ld, errno %d", wait->name, result, errno);
        _exit(1);
    }
}

static void *run_waiter(void *waiter) {
    hazard_work();
    pthread_cleanup_push(note_leaving, waiter);
    enter(((struct waiter *)waiter)->wait);
    pthread_cleanup_pop(1);
    return NULL;
}

static void start_and_disturb(void) {
    static struct waiter waiters[COUNT(waits_table)];
    int count = 0;
    for (const struct wait *wait = waits_table; wait < waits_table + COUNT(waits_table); wait++) {
        if ((wait->allowed & way_out) != way_out)
            continue;
        waiters[count] = (struct waiter){.wait = wait};
        waiters[count].thread = hazard_spawn(run_waiter, &waiters[count]);
        count++;
    }
    hazard_work_a_while();
    for (struct waiter *waiter = waiters; way_out && waiter < waiters + count; waiter++) {
        if (way_out == CANCEL)
            CHECK(pthread_cancel(waiter->thread) == 0);
        while (way_out != CANCEL && !LOAD(waiter->left)) {
            pthread_kill(waiter->thread, SIGUSR1);
            usleep(200);
        }
        CHECK(hazard_join(waiter->thread) == (way_out == CANCEL ? PTHREAD_CANCELED : NULL));
        CHECK(waiter->left);
    }
}

int main(int count, char **arguments) {
    waits_prepare();
    hazard_handle(SIGUSR1, on_signal, 0);
    hazard_begin(count, arguments);
    way_out = hazard_is("cancel")      ? CANCEL
              : hazard_is("jump")      ? JUMP
              : hazard_is("interrupt") ? INTERRUPT
                                       : 0;
    if (way_out)
        hazard_repeat(start_and_disturb);
    else
        start_and_disturb();
    return hazard_work_to_the_end();
}
