// Ends by running out of threads. The last one calls exit, which must find stdout as it was left.

#include <threads.h>

#include "tests/hosts/hazards/hazard.h"

static void say_goodbye(void) {
    puts("flushed at exit");
}

FRAME static void *outlive_main(void *unused) {
    hazard_work_to_the_end();
    KEEP(0);
    return unused;
}

// libc starts this thread without calling pthread_create by name.
static int outlive_main_unannounced(void *unused) {
    return outlive_main(unused) != NULL;
}

static void *fork_and_leave(void *unused) {
    pid_t child = fork();
    if (child != 0)
        CHECK(hazard_wait(child) == 0);
    return unused;
}

int main(int count, char **arguments) {
    CHECK(atexit(say_goodbye) == 0);
    hazard_begin(count, arguments);
    if (hazard_is("worker")) {
        CHECK(pthread_detach(hazard_spawn(outlive_main, NULL)) == 0);
    } else if (hazard_is("c11_worker")) {
        thrd_t thread;
        CHECK(thrd_create(&thread, outlive_main_unannounced, NULL) == thrd_success);
    } else {
        hazard_join(hazard_spawn(fork_and_leave, NULL));
        outlive_main(NULL);
    }
    if (hazard_is("system_call"))
        syscall(SYS_exit, 7);
    pthread_exit(NULL);
}
