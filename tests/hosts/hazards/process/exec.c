// Replaces itself in the middle of a profile, with signals blocked so that one may be pending.

#include "tests/hosts/hazards/hazard.h"

enum { WAYS = 9, GENERATIONS = 2 * WAYS };

static void replace(int way, char *role, char *generation, char **environment) {
    char *program = hazard_arguments[0];
    char *words[] = {program, role, generation, NULL};
    hazard_handle(SIGRTMIN + 1, SIG_IGN, 0);
    hazard_mask_all(SIG_BLOCK);
    hazard_work_a_while();
    environ = environment;
    switch (way % WAYS) {
    case 0:
        execve(program, words, environment);
        break;
    case 1:
        execv(program, words);
        break;
    case 2:
        execvp(program, words);
        break;
    case 3:
        execvpe(program, words, environment);
        break;
    case 4:
        execl(program, program, role, generation, NULL);
        break;
    case 5:
        execlp(program, program, role, generation, NULL);
        break;
    case 6:
        execle(program, program, role, generation, NULL, environment);
        break;
    case 7:
        fexecve(open(program, O_RDONLY | O_CLOEXEC), words, environment);
        break;
    default:
        syscall(SYS_execve, program, words, environment);
    }
    CHECK(!"returned");
}

// The mask and the ignored signals are inherited, and nothing else may be.
static void check_inheritance(void) {
    sigset_t blocked, pending;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigpending(&pending) == 0);
    EACH_SPARE_SIGNAL (number) {
        struct sigaction action;
        CHECK(sigismember(&blocked, number) && !sigismember(&pending, number));
        CHECK(sigaction(number, NULL, &action) == 0);
        CHECK(action.sa_handler == (number == SIGRTMIN + 1 ? SIG_IGN : SIG_DFL));
    }
    FAILS_WITH(fcntl(3, F_GETFD), EBADF);
    hazard_mask_all(SIG_UNBLOCK);
    hazard_work_a_while();
}

static void replace_children(void) {
    for (int way = 0; way < WAYS; way++) {
        pid_t child = fork();
        if (child == 0)
            replace(way, "child", NULL, (char *[]){NULL});
        hazard_work_a_while();
        CHECK(hazard_wait(child) == 0);
    }
}

static void fail_to_replace(void) {
    FAILS_WITH(execl("/nonexistent", "nonexistent", NULL), ENOENT);
    FAILS_WITH(execvp("./nonexistent", hazard_arguments), ENOENT);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    hazard_arguments = arguments;
    if (hazard_is("child")) {
        check_inheritance();
        return 0;
    }
    int generation = 0;
    if (hazard_is("successor")) {
        check_inheritance();
        generation = (int)strtol(arguments[2], NULL, 10);
    } else {
        hazard_begin(count, arguments);
    }
    char next[16];
    snprintf(next, sizeof next, "%d", generation + 1);
    if (hazard_is("in_children")) {
        hazard_repeat(replace_children);
    } else if (hazard_is("failing")) {
        hazard_repeat(fail_to_replace);
    } else if (hazard_is("empty_environment")) {
        replace(0, "successor", "1000", (char *[]){NULL});
    } else if (generation < GENERATIONS) {
        hazard_spawn(hazard_loop, hazard_work);
        replace(generation, "successor", next, environ);
    }
    return hazard_work_to_the_end();
}
