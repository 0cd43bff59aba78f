// A short job that computes, leaks, spikes and contends, and exits with 7.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <sys/wait.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *kept;
static _Atomic int64_t arrived;

SITE void crunch(void) {
    known_report("crunch", known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 400 * MILLISECOND));
}

SITE void crunch_in_child(void) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 400 * MILLISECOND);
}

SITE void leak(void) {
    kept = malloc(16 * MIB);
    KEEP(kept);
}

SITE void spike(void) {
    void *block = malloc(64 * MIB);
    KEEP(block);
    free(block);
}

SITE void *queue_up(void *unused) {
    arrived = known_now();
    pthread_mutex_lock(&lock);
    known_report("queue_up", known_now() - arrived);
    pthread_mutex_unlock(&lock);
    return unused;
}

SITE void hold_up(void) {
    arrived = 0;
    pthread_mutex_lock(&lock);
    pthread_t thread = known_start(queue_up, NULL);
    while (!arrived)
        known_sleep(MILLISECOND);
    known_sleep(200 * MILLISECOND);
    int64_t released = known_now();
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
    known_report("hold_up", released - arrived);
}

SITE void job(void) {
    crunch();
    leak();
    spike();
    hold_up();
}

static void fork_child(void) {
    pid_t child = fork();
    if (child == 0) {
        crunch_in_child();
        exit(0);
    }
    waitpid(child, NULL, 0);
    known_report("child", child);
}

static void move_away(void) {
    if (chdir("/") != 0)
        err(1, "chdir");
}

int main(void) {
    static const struct scene scenes[] = {{"job", job}, {"fork", fork_child}, {"chdir", move_away}};
    return known_serve(scenes, COUNT(scenes)) + 7;
}
