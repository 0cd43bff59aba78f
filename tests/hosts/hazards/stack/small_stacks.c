// Runs with little stack to spare. Binding at load keeps the loader's resolver off those stacks.
// build: -Wl,-z,now

#include <alloca.h>
#include <limits.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <sys/auxv.h>

#include "tests/hosts/hazards/hazard.h"

enum { THREAD_STACK = 16384, ALTERNATE_STACK = 8192 };

static sigjmp_buf recovery;

static void *work_with_spare(void *spare) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &lowest, &size) == 0);
    CHECK(pthread_attr_destroy(&attributes) == 0);
    KEEP(alloca((char *)&size - (char *)lowest - (uintptr_t)spare));
    hazard_work_a_while();
    CHECK(usleep(500) == 0 && munmap(hazard_map(1 << 20, PROT_WRITE), 1 << 20) == 0);
    syscall(SYS_futex, &size, FUTEX_WAKE_PRIVATE, 1);
    return NULL;
}

static void start_a_small_thread(void) {
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    size_t least = PTHREAD_STACK_MIN;
    CHECK(pthread_attr_setstacksize(&attributes, least > THREAD_STACK ? least : THREAD_STACK) == 0);
    // The smaller figure is less than the kernel needs for a signal frame.
    uintptr_t spare = hazard_is("nearly_full") ? 1536 : 6144;
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, work_with_spare, (void *)spare) == 0);
    hazard_join(thread);
}

static void compute_in_handler(int number) {
    (void)number;
    hazard_compute(10000);
}

// With the kernel's frame, this leaves too little of the stack for another signal.
static void fill_in_handler(int number) {
    char most[2560];
    KEEP(most);
    compute_in_handler(number);
    KEEP(most);
}

// As above, and then it opens the mask that kept other signals out, with one of them due.
static void unblock_in_handler(int number) {
    char most[2560];
    KEEP(most);
    compute_in_handler(number);
    hazard_mask_all(SIG_UNBLOCK);
    sigset_t none;
    sigemptyset(&none);
    CHECK(sigprocmask(SIG_SETMASK, &none, NULL) == 0);
    KEEP(most);
}

// libc restores the mask first, and leaves the stack second.
static void jump_from_handler(int number) {
    char most[2560];
    KEEP(most);
    compute_in_handler(number);
    siglongjmp(recovery, number);
}

// Comes within a signal frame of the end of the stack, and jumps back.
static void jump_from_depth(int number) {
    char here;
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0);
    KEEP(alloca(&here - (char *)stack.ss_sp - sysconf(_SC_MINSIGSTKSZ) - 1792));
    compute_in_handler(number);
    siglongjmp(recovery, number);
}

// The jump lands on the signal stack, whose frames must outlive it.
static void jump_within_handler(int number) {
    volatile char pattern[512];
    for (int index = 0; index < COUNT(pattern); index++)
        pattern[index] = (char)number;
    hazard_mask_all(SIG_UNBLOCK);
    if (!sigsetjmp(recovery, 1))
        raise(SIGUSR2);
    for (int index = 0; index < COUNT(pattern); index++)
        CHECK(pattern[index] == number);
}

// Leaves too little of the stack for a hook.
static void wait_in_handler(int number) {
    char most[3072];
    KEEP(most);
    CHECK(number && poll(NULL, 0, 1) == 0);
    KEEP(most);
}

static void go_deep_in_handler(int number) {
    char deep[256 << 10];
    memset(deep, number, sizeof deep);
    KEEP(deep);
}

// The least that the kernel accepts, which is too little for any signal.
static void work_with_tiny_stack(void) {
    stack_t shown, tiny = {.ss_sp = hazard_map_stack(4096), .ss_size = 2048};
    hazard_report("sigaltstack", sigaltstack(&tiny, NULL));
    CHECK(sigaltstack(NULL, &shown) == 0);
    hazard_say("size %zu, flags %d, own %d", shown.ss_size, shown.ss_flags,
               shown.ss_sp == tiny.ss_sp);
    hazard_repeat(hazard_work);
}

static void signal_and_work(void) {
    raise(SIGUSR1);
    hazard_work_a_while();
}

FRAME static void work_after_jump(void) {
    hazard_work_a_while();
    KEEP(0);
}

static void signal_and_land(void) {
    if (!sigsetjmp(recovery, 1))
        raise(SIGUSR1);
    work_after_jump();
}

// Room for the kernel's frame and a modest handler, and no more.
static void work_with_snug_stack(void) {
    size_t size = (getauxval(AT_MINSIGSTKSZ) > 3584 ? getauxval(AT_MINSIGSTKSZ) : 3584) + 2048;
    stack_t snug = {.ss_sp = hazard_map_stack(16 * 4096), .ss_size = size};
    CHECK(sigaltstack(&snug, NULL) == 0);
    hazard_repeat(hazard_work);
}

static void recover(int number) {
    siglongjmp(recovery, number);
}

FRAME static void overflow(long depth) {
    char frame[2048];
    KEEP(frame);
    hazard_compute(20);
    if (depth < LONG_MAX)
        overflow(depth + 1);
    KEEP(frame);
}

// As Java, Rust and OCaml find the end of a stack.
static void overflow_and_recover(void) {
    if (!sigsetjmp(recovery, 1))
        overflow(0);
    hazard_work();
}

static void *use_alternate_stack(void *step) {
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
    size_t least = sysconf(_SC_MINSIGSTKSZ);
    size_t size = least > ALTERNATE_STACK ? 2 * ALTERNATE_STACK : ALTERNATE_STACK;
    stack_t own = {.ss_sp = hazard_map_stack(size), .ss_size = size};
    CHECK(sigaltstack(&own, NULL) == 0);
    hazard_repeat(step);
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &stack) == 0);
    CHECK(stack.ss_sp == own.ss_sp && munmap(own.ss_sp, size) == 0);
    hazard_work_a_while();
    return NULL;
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("alternate")) {
        hazard_handle(SIGUSR1, compute_in_handler, SA_ONSTACK);
        hazard_join(hazard_spawn(use_alternate_stack, signal_and_work));
    } else if (hazard_is("nested")) {
        hazard_handle(SIGUSR1, fill_in_handler, SA_ONSTACK);
        struct sigaction shown;
        CHECK(sigaction(SIGUSR1, NULL, &shown) == 0);
        for (int number = 1; number <= SIGRTMAX; number++)
            CHECK(sigismember(&shown.sa_mask, number) != 1);
        hazard_join(hazard_spawn(use_alternate_stack, signal_and_work));
    } else if (hazard_is("unblocking_handler")) {
        hazard_handle(SIGUSR1, unblock_in_handler, SA_ONSTACK);
        hazard_join(hazard_spawn(use_alternate_stack, signal_and_work));
    } else if (hazard_is("jumping_handler")) {
        hazard_handle(SIGUSR1, jump_from_handler, SA_ONSTACK);
        hazard_join(hazard_spawn(use_alternate_stack, signal_and_land));
    } else if (hazard_is("inner_jump")) {
        CHECK(sigaltstack(&(stack_t){.ss_sp = hazard_map_stack(65536), .ss_size = 65536}, NULL) ==
              0);
        hazard_handle(SIGUSR1, jump_within_handler, SA_ONSTACK);
        hazard_handle(SIGUSR2, jump_from_depth, SA_ONSTACK);
        hazard_repeat(signal_and_work);
    } else if (hazard_is("snug")) {
        work_with_snug_stack();
    } else if (hazard_is("waiting_handler")) {
        hazard_handle(SIGUSR1, wait_in_handler, SA_ONSTACK);
        hazard_join(hazard_spawn(use_alternate_stack, signal_and_work));
    } else if (hazard_is("deep_handler")) {
        hazard_handle(SIGUSR1, go_deep_in_handler, SA_ONSTACK);
        hazard_repeat(signal_and_work);
    } else if (hazard_is("tiny")) {
        work_with_tiny_stack();
    } else if (hazard_is("overflow")) {
        hazard_handle(SIGSEGV, recover, SA_ONSTACK);
        hazard_join(hazard_spawn(use_alternate_stack, overflow_and_recover));
    } else {
        hazard_repeat(start_a_small_thread);
    }
    return hazard_end();
}
