// The least that any profiler of this shape can cost: a preloaded library that forwards malloc,
// free and the mutex calls, and has a thread, which sleeps. It records nothing.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *first_malloc(size_t size);
static void first_free(void *address);

static void *(*next_malloc)(size_t) = first_malloc;
static void (*next_free)(void *) = first_free;

static void *first_malloc(size_t size) {
    *(void **)&next_malloc = dlsym(RTLD_NEXT, "malloc");
    return next_malloc(size);
}

static void first_free(void *address) {
    *(void **)&next_free = dlsym(RTLD_NEXT, "free");
    next_free(address);
}

void *malloc(size_t size) {
    return next_malloc(size);
}

void free(void *address) {
    next_free(address);
}

#define FORWARD(name)                                                                              \
    int name(pthread_mutex_t *mutex) {                                                             \
        static int (*next)(pthread_mutex_t *);                                                     \
        if (!next)                                                                                 \
            *(void **)&next = dlsym(RTLD_NEXT, #name);                                             \
        return next(mutex);                                                                        \
    }

FORWARD(pthread_mutex_lock)
FORWARD(pthread_mutex_unlock)

// It shares the main thread's errno, but never sets it, since no signal ends its sleep.
static int sleep_for_ever(void *unused) {
    (void)unused;
    for (;;)
        syscall(SYS_ppoll, NULL, 0L, NULL, NULL, 0L);
    return 0;
}

// glibc doesn't know of a thread that clone makes, and so keeps its single-thread paths.
__attribute__((constructor)) static void load(void) {
    static _Alignas(16) char stack[16 << 10];
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    if (clone(sleep_for_ever, stack + sizeof stack,
              CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD, NULL) < 0)
        abort();
    sigprocmask(SIG_SETMASK, &before, NULL);
}
