// worst CASE
//
// Does a fixed amount of the work that is hardest on a profiler, and nothing else.
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

// Writes to the block's first byte only.
static void allocate(long count, size_t least, size_t step) {
    for (long i = 0; i < count; i++) {
        volatile char *block = malloc(least + (i & 7) * step);
        if (!block)
            err(1, "malloc");
        *block = 1;
        free((void *)block);
    }
}

static void small_blocks(void) {
    allocate(50000000, 16, 16);
}

static void large_blocks(void) {
    allocate(20000000, 64 << 10, 256 << 10);
}

__attribute__((noinline)) static void descend(int frames) {
    if (frames == 0)
        small_blocks();
    else
        descend(frames - 1);
    __asm__ volatile("nop"); // prevents a tail call
}

static void deep_recursion(void) {
    descend(20000);
}

static pthread_t start_thread(void *(*routine)(void *), long argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, (void *)argument) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static void *take_turns(void *side) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
    static long turn;
    for (int i = 0; i < 100000; i++) {
        pthread_mutex_lock(&lock);
        while (turn != (long)side)
            pthread_cond_wait(&changed, &lock);
        turn = !turn;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&changed);
    }
    return NULL;
}

static void ping_pong(void) {
    pthread_t other = start_thread(take_turns, 1);
    take_turns(0);
    pthread_join(other, NULL);
}

static void mappings(void) {
    for (long i = 0; i < 60000; i++) {
        size_t size = PAGE << (i & 7);
        char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED)
            err(1, "mmap");
        *start = 1;
        munmap(start, size);
    }
}

static void resize_mapping(void) {
    size_t size = PAGE;
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; start != MAP_FAILED && i < 300000; i++) {
        *start = 1;
        start = mremap(start, size, PAGE << (i & 7), MREMAP_MAYMOVE);
        size = PAGE << (i & 7);
    }
    if (start == MAP_FAILED)
        err(1, "mremap");
}

// About 10 MB in a tenth of a millisecond.
static void *allocate_briefly(void *unused) {
    allocate(20000, 64, 128);
    return unused;
}

static void short_threads(void) {
    for (int i = 0; i < 2500; i++)
        pthread_join(start_thread(allocate_briefly, 0), NULL);
}

static void ignore(int signal) {
    (void)signal;
}

static void signals(void) {
    if (signal(SIGUSR1, ignore) == SIG_ERR)
        err(1, "signal");
    for (int i = 0; i < 400000; i++)
        if (raise(SIGUSR1) != 0)
            err(1, "raise");
}

static void masks(void) {
    sigset_t all, before;
    sigfillset(&all);
    for (int i = 0; i < 1000000; i++) {
        sigprocmask(SIG_BLOCK, &all, &before);
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
}

static const struct {
    const char *name;
    void (*work)(void);
} cases[] = {
    {"small", small_blocks}, {"large", large_blocks}, {"deep", deep_recursion},
    {"waits", ping_pong},    {"mappings", mappings},  {"threads", short_threads},
    {"signals", signals},    {"masks", masks},        {"remap", resize_mapping},
};

int main(int count, char **arguments) {
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(arguments[1], cases[i].name) == 0) {
            cases[i].work();
            return 0;
        }
    }
    errx(2, "usage: worst small|large|deep|waits|mappings|threads|signals|masks|remap");
}
