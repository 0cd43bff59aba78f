// Known work for the pages to show. It does what each line of its input says, then prints "done".
//
// At the start it holds, under fill_store: 24 MiB in load_cache, 6 MiB in load_index, and 2 MiB in
// a function whose name is markup. Two threads wait to spin, one of them also named as markup.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
// After a call, so that it is no tail call.
#define STAY() __asm__ volatile("" ::: "memory")

enum { MIB = 1 << 20, FAN_LEVELS = 16 };

static void *volatile cache, *volatile last;
static sem_t start, is_up;
static pthread_barrier_t each_holds_one;
static volatile long turns[2];

KEPT void load_markup(void) __asm__("\"</script><img src=x onerror=alert(1)>\"");
KEPT void load_markup(void) {
    last = malloc(2UL * MIB);
}

KEPT static void load_cache(void) {
    cache = malloc(24UL * MIB); // the cache's line
}

KEPT static void load_index(void) {
    for (int i = 0; i < 6; i++)
        last = malloc(MIB);
}

KEPT static void fill_store(void) {
    load_cache();
    load_index();
    load_markup();
    STAY();
}

KEPT static void leak(void) {
    last = malloc(8UL * MIB);
}

// Allocates once on each of the 2^levels paths through itself.
KEPT static void fan(int levels) {
    if (levels == 0) {
        last = malloc(16);
        return;
    }
    fan(levels - 1);
    STAY();
    fan(levels - 1);
    STAY();
}

KEPT static void descend(int levels) {
    if (levels == 0)
        last = malloc(16UL * MIB);
    else
        descend(levels - 1);
    STAY();
}

KEPT static void needle(void) {
    last = malloc(16UL * MIB);
}

// A chain of 81 different functions, too long for any screen.
#define LINK(name, next)                                                                           \
    KEPT static void name(void) {                                                                  \
        next();                                                                                    \
        STAY();                                                                                    \
    }
#define LINK_3(name, next) LINK(name##c, next) LINK(name##b, name##c) LINK(name, name##b)
#define LINK_9(name, next) LINK_3(name##e, next) LINK_3(name##d, name##e) LINK_3(name, name##d)
#define LINK_27(name, next) LINK_9(name##g, next) LINK_9(name##f, name##g) LINK_9(name, name##f)
LINK_27(third, needle)
LINK_27(second, third)
LINK_27(first, second)

// The first call allocates at one line. The second frees that, and leaks less at another.
KEPT static void swap(void) {
    static void *volatile held;
    if (!held) {
        held = malloc(12UL * MIB); // the line that is freed
        return;
    }
    free(held);
    held = NULL;
    last = malloc(4UL * MIB); // the line that leaks
}

static void *drip(void *unused) {
    for (;; usleep(10000))
        last = malloc(MIB / 4);
    return unused;
}

static void *lock_both(void *is_reversed) {
    static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&locks[is_reversed != NULL]);
    pthread_barrier_wait(&each_holds_one);
    pthread_mutex_lock(&locks[is_reversed == NULL]);
    return NULL;
}

static void *lock_both_reversed(void *unused) {
    return lock_both(&unused);
}

KEPT static void burst(void) {
    for (clock_t end = clock() + 2 * CLOCKS_PER_SEC; clock() < end;)
        for (int i = 0; i < 100000; i++)
            turns[0]++;
}

static void *spin_first(void *unused) {
    sem_post(&is_up);
    for (sem_wait(&start); turns[0] >= 0;)
        turns[0]++;
    return unused;
}

static void *spin_second(void *unused) {
    sem_post(&is_up);
    for (sem_wait(&start); turns[1] >= 0;)
        turns[1]++;
    return unused;
}

static void start_thread(void *(*function)(void *), const char *name) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_setname_np(thread, name);
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    sem_init(&start, 0, 0);
    sem_init(&is_up, 0, 0);
    fill_store();
    start_thread(spin_first, "steady");
    start_thread(spin_second, "<img src=x>");
    sem_wait(&is_up);
    sem_wait(&is_up);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin); puts("done")) {
        if (strcmp(line, "spin\n") == 0) {
            sem_post(&start);
            sem_post(&start);
        } else if (strcmp(line, "change\n") == 0) {
            free(cache);
            cache = NULL;
            leak();
        } else if (strcmp(line, "fan\n") == 0) {
            fan(FAN_LEVELS);
        } else if (strcmp(line, "deep\n") == 0) {
            descend(125);
            first();
        } else if (strcmp(line, "swap\n") == 0) {
            swap();
        } else if (strcmp(line, "burst\n") == 0) {
            burst();
        } else if (strcmp(line, "drip\n") == 0) {
            start_thread(drip, "drip");
        } else if (strcmp(line, "deadlock\n") == 0) {
            pthread_barrier_init(&each_holds_one, NULL, 2);
            start_thread(lock_both, "left");
            start_thread(lock_both_reversed, "<img src=x>");
        }
    }
}
