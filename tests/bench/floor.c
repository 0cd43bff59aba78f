// The least that any profiler of this shape can cost: a preloaded library that forwards malloc,
// free and the mutex calls, and has a thread, which sleeps. It records nothing.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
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

static void *sleep_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

__attribute__((constructor)) static void load(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, sleep_for_ever, NULL) != 0)
        abort();
}
