// A parent and the workers that it forks.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <sys/wait.h>

static void *kept;

SITE void before_fork(void) {
    kept = malloc(64 * MIB);
    KEEP(kept);
}

SITE void in_worker(void) {
    kept = malloc(16 * MIB);
    KEEP(kept);
}

SITE void worker_waits(void) {
    pause();
}

// Returns once the worker has allocated.
SITE void start_worker(void) {
    int done[2];
    if (pipe(done) != 0)
        err(1, "pipe");
    pid_t child = fork();
    if (child == 0) {
        known_name("worker");
        in_worker();
        close(done[1]);
        worker_waits();
        _exit(0);
    }
    close(done[1]);
    KEEP(read(done[0], &(char){0}, 1));
    close(done[0]);
    known_report("pid", child);
}

SITE void passing_child(void) {
    known_report("passing_child", known_burn(CLOCK_MONOTONIC, known_now() + SECOND));
    fflush(stdout);
}

static void fork_and_leave(void (*leave)(int)) {
    pid_t child = fork();
    if (child == 0) {
        passing_child();
        leave(0);
    }
    waitpid(child, NULL, 0);
    known_report("pid", child);
}

static void child_exits(void) {
    fork_and_leave(exit);
}

static void child_exits_at_once(void) {
    fork_and_leave(_exit);
}

static void replace(void) {
    execl("/proc/self/exe", "replaced", NULL);
    err(1, "exec");
}

// Each bit of `path` picks one of two call sites, so each path is a stack of its own.
SITE void along(long path, int depth) {
    if (depth == 0) {
        void *block = malloc(100);
        KEEP(block);
        free(block);
    } else if (path & 1) {
        along(path >> 1, depth - 1);
        KEEP(1);
    } else {
        along(path >> 1, depth - 1);
        KEEP(2);
    }
}

SITE void many_stacks(void) {
    static long path;
    for (int i = 0; i < 20000; i++)
        along(path++, 20);
}

int main(void) {
    static const struct scene scenes[] = {{"allocate", before_fork}, {"worker", start_worker},
                                          {"exit", child_exits},     {"_exit", child_exits_at_once},
                                          {"exec", replace},         {"stacks", many_stacks}};
    return known_serve(scenes, COUNT(scenes));
}
