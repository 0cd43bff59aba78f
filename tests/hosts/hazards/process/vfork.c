// Starts programs from children that share its memory, and expects none of their changes to stick.

#include <spawn.h>

#include "tests/hosts/hazards/hazard.h"

static int received;

static void count_signal(int number) {
    (void)number;
    ADD(received, 1);
}

static void prepare_and_run(const char *program) {
    for (int number = 1; number < NSIG; number++)
        if (hazard_can_catch(number))
            hazard_handle(number, SIG_DFL, 0);
    hazard_mask_all(SIG_BLOCK);
    CHECK(setgid(getgid()) == 0 && setuid(getuid()) == 0);
    syscall(SYS_close_range, 3, ~0U, 0);
    execl(program, program, NULL);
    _exit(127);
}

FRAME static int run_by_vfork(const char *program) {
    pid_t child = vfork();
    if (child == 0)
        prepare_and_run(program);
    return hazard_wait(child);
}

static void check_own_signals(void) {
    EACH_SPARE_SIGNAL (number)
        CHECK(raise(number) == 0 && ADD(received, -1) == 0);
    hazard_work_a_while();
}

static void use_vfork(void) {
    CHECK(run_by_vfork("/bin/true") == 0);
    CHECK(run_by_vfork("/nonexistent") == W_EXITCODE(127, 0));
    check_own_signals();
}

#ifdef __x86_64__
static void start_on_new_stack(void) {
    _exit(5);
}

// The child returns from syscall to whatever address is on top of its new stack.
static void use_raw_clone(void) {
    static _Alignas(16) hazard_step stack[4096];
    stack[COUNT(stack) - 2] = start_on_new_stack;
    long child = syscall(SYS_clone, SIGCHLD, &stack[COUNT(stack) - 2], 0, 0, 0);
    CHECK(hazard_wait((pid_t)child) == W_EXITCODE(5, 0));
    check_own_signals();
}
#else
#define use_raw_clone use_vfork
#endif

static void use_libc(void) {
    pid_t child;
    CHECK(posix_spawn(&child, "/bin/false", NULL, NULL, (char *[]){"false", NULL}, environ) == 0);
    CHECK(hazard_wait(child) == W_EXITCODE(1, 0));
    CHECK(system("exit 3") == W_EXITCODE(3, 0));
    char line[16];
    FILE *output = popen("echo hello", "r");
    CHECK(output && fgets(line, sizeof line, output) && strcmp(line, "hello\n") == 0);
    CHECK(pclose(output) == 0);
    check_own_signals();
}

int main(int count, char **arguments) {
    EACH_SPARE_SIGNAL (number)
        hazard_handle(number, count_signal, 0);
    hazard_begin(count, arguments);
    hazard_repeat(hazard_is("vfork")       ? use_vfork
                  : hazard_is("raw_clone") ? use_raw_clone
                                           : use_libc);
    return hazard_end();
}
