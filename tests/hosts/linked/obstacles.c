// What keeps a linked-in allocator from being patched, or might.
#include "tests/hosts/known/known.h"

#include <signal.h>

#ifdef EARLY_THREAD
static void *allocate_for_ever(void *unused) {
    for (;;) {
        void *block = malloc(100);
        KEEP(block);
        free(block);
        known_sleep(MILLISECOND / 10);
    }
    return unused;
}

// A linked library's constructor runs before a preloaded one's.
__attribute__((constructor)) static void start_early(void) {
    known_start(allocate_for_ever, NULL);
}
#elif defined THREAD_OF_LIBC
static void do_nothing(union sigval unused) {
    (void)unused;
}

// libc starts the timer's thread without calling pthread_create by name.
__attribute__((constructor)) static void start_early(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = do_nothing};
    if (timer_create(CLOCK_MONOTONIC, &event, &(timer_t){0}) != 0)
        err(1, "timer_create");
}
#else
// jemalloc's dallocx, under another name, gets an entry that no compiler would write.
__asm__(".text; .globl dallocx; .type dallocx, @function\n"
        "dallocx: fnop; fnop; fnop; fnop; jmp inner_release@PLT\n"
        ".size dallocx, . - dallocx");
#endif
