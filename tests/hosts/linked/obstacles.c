// What keeps a linked-in allocator from being patched, or might. A macro picks one.
#include "tests/hosts/known/known.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>

// A linked library's constructor runs before a preloaded one's, and before its dependent's.
#define EARLY __attribute__((constructor)) static void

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

EARLY start_thread(void) {
    known_start(allocate_for_ever, NULL);
}
#elif defined THREAD_OF_LIBC
static void do_nothing(union sigval unused) {
    (void)unused;
}

// libc starts the timer's thread without calling pthread_create by name.
EARLY start_timer(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = do_nothing};
    if (timer_create(CLOCK_MONOTONIC, &event, &(timer_t){0}) != 0)
        err(1, "timer_create");
}
#elif defined EARLY_DLCLOSE
EARLY open_and_close(void) {
    dlclose(dlopen("libc.so.6", RTLD_LAZY));
}
#elif defined ADDRESS_OF_MADVISE
// The linker then leaves madvise out of the imports that come first.
EARLY take_address(void) {
    KEEP(madvise);
}
#elif defined GLOBAL_TLS
__thread int survives_stripping = 1;
#elif defined NAMESAKE
// It has the name of an allocator's entry, and takes an argument where a patch passes its own.
SITE double valloc_of_ours(size_t count, double each) __asm__("valloc");
SITE double valloc_of_ours(size_t count, double each) {
    return (double)count * each;
}

EARLY call_namesake(void) {
    if (valloc_of_ours(64 * MIB, 0.5) != 32 * MIB)
        abort();
}
#else
// jemalloc's dallocx, under another name, gets an entry that no compiler would write.
__asm__(".text; .globl dallocx; .type dallocx, @function\n"
        "dallocx: fnop; fnop; fnop; fnop; jmp inner_release@PLT\n"
        ".size dallocx, . - dallocx");
#endif
