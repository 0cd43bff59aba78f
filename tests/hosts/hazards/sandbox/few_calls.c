// Gives every recorder something to record, with as few system calls of its own as it can. It has
// threads that compute, contend and wait, and it maps memory, forks and starts short threads.
// An `f` on its input forks, and an `s` calls setuid. At the end of its input it execs its
// arguments, if it has any.

#include "tests/hosts/hazards/hazard.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, held = PTHREAD_MUTEX_INITIALIZER;
static bool waiter_has_started;

// Not poll or nanosleep, which we don't publish.
static bool has_input_within(long milliseconds) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    struct timespec limit = {0, milliseconds * 1000000};
    return syscall(SYS_ppoll, &input, 1, &limit, NULL, 0) > 0;
}

static void contend(void) {
    CHECK(pthread_mutex_lock(&lock) == 0);
    hazard_work();
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

static void contend_and_rest(void) {
    contend();
    has_input_within(1);
}

static void *wait_for_the_end(void *unused) {
    STORE(waiter_has_started, true);
    CHECK(pthread_mutex_lock(&held) == 0 && pthread_mutex_unlock(&held) == 0);
    return unused;
}

static void *work_briefly(void *unused) {
    hazard_work();
    return unused;
}

static void *work_for_a_while(void *unused) {
    for (int round = 0; round < 20; round++)
        contend();
    return unused;
}

static void fork_a_worker(void) {
    pid_t child = fork();
    if (child == 0) {
        hazard_work_a_while();
        has_input_within(100);
        exit(0);
    }
    hazard_say("child: %d", hazard_wait(child));
}

// A setuid that goes round libc makes our thread step aside. This one changes nothing.
static void make_the_server_step_aside(void) {
    hazard_report("setuid", syscall(SYS_setuid, geteuid()));
}

static bool obey_input(void) {
    char byte;
    if (read(STDIN_FILENO, &byte, 1) != 1)
        return false;
    if (byte == 's')
        make_the_server_step_aside();
    else if (byte == 'f')
        fork_a_worker();
    return true;
}

int main(int count, char **arguments) {
    signal(SIGQUIT, SIG_IGN); // a test sends it, for the thread dump
    // Whatever we started at load has gone without trace.
    FAILS_WITH(waitpid(-1, NULL, WNOHANG | __WALL), ECHILD);
    CHECK(pthread_mutex_lock(&held) == 0);
    pthread_t waiter = hazard_spawn(wait_for_the_end, NULL);
    pthread_t rival = hazard_spawn(hazard_loop, (void *)contend_and_rest);
    while (!LOAD(waiter_has_started))
        has_input_within(1);
    hazard_say("ready");
    do {
        char *memory = hazard_map(1 << 20, PROT_READ | PROT_WRITE);
        work_for_a_while(NULL);
        hazard_join(hazard_spawn(work_briefly, NULL));
        CHECK(munmap(memory, 1 << 20) == 0);
    } while (!has_input_within(2) || obey_input());
    STORE(hazard_stopping, true);
    CHECK(pthread_mutex_unlock(&held) == 0);
    hazard_join(waiter);
    hazard_join(rival);
    if (count > 1)
        CHECK(execv(arguments[1], arguments + 1) == 0);
    return hazard_end();
}
