// Handles faults of its own, in the ways that a profiler's handler could get in the way of.

#include <setjmp.h>

#include "tests/hosts/hazards/hazard.h"

typedef int setter(int, const struct sigaction *, struct sigaction *);

static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

static char *page;
static struct sigaction before_middle, before_last;
static volatile int calls;

static void open_the_page(int number, siginfo_t *information, void *context) {
    (void)number, (void)context;
    CHECK(information->si_addr == page && mprotect(page, 1, PROT_READ | PROT_WRITE) == 0);
    calls++;
}

static void middle(int number, siginfo_t *information, void *context) {
    CHECK(calls++ == 1);
    before_middle.sa_sigaction(number, information, context);
}

static void last(int number, siginfo_t *information, void *context) {
    CHECK(calls++ == 0);
    before_last.sa_sigaction(number, information, context);
}

static void install(setter *set, void (*handler)(int, siginfo_t *, void *), struct sigaction *old) {
    CHECK(set(SIGSEGV, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, old) ==
          0);
}

static void fault(void) {
    calls = 0;
    CHECK(mprotect(page, 1, PROT_NONE) == 0);
    *(volatile char *)page = 1;
    CHECK(calls == (hazard_is("chain") ? 3 : 1));
    hazard_work();
}

// The jump puts back a mask that blocks everything but faults, and no hook sees that.
static void fault_after_blocking_everything(void) {
    sigjmp_buf back;
    if (!sigsetjmp(back, 1)) {
        hazard_mask_all(SIG_BLOCK);
        siglongjmp(back, 1);
    }
    fault();
}

static void pass_bad_pointers(void) {
    sigset_t all;
    unsigned long action[4];
    sigfillset(&all);
    CHECK(syscall(SYS_rt_sigaction, SIGBUS, NULL, action, 8) == 0 && action[0] == 0);
    FAILS_WITH(syscall(SYS_rt_sigaction, SIGBUS, page, NULL, 8), EFAULT);
    FAILS_WITH(syscall(SYS_rt_sigaction, SIGFPE, action, page, 8), EFAULT);
    FAILS_WITH(sigprocmask(SIG_UNBLOCK, &all, (sigset_t *)page), EFAULT);
    hazard_work();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    page = hazard_map(1, PROT_NONE);
    install(sigaction, open_the_page, NULL);
    if (hazard_is("chain")) {
        // A library that is opened with RTLD_DEEPBIND calls libc's own sigaction, as this does.
        install(hazard_find(hazard_open("libc.so.6", RTLD_NOLOAD), "sigaction"), middle,
                &before_middle);
        install(sigaction, last, &before_last);
        hazard_repeat(fault);
    } else if (hazard_is("masked")) {
        sigset_t others;
        sigfillset(&others);
        for (int index = 0; index < COUNT(FAULTS); index++)
            sigdelset(&others, FAULTS[index]);
        CHECK(sigprocmask(SIG_SETMASK, &others, NULL) == 0);
        hazard_repeat(fault_after_blocking_everything);
    } else {
        hazard_repeat(pass_bad_pointers);
    }
    return hazard_end();
}
