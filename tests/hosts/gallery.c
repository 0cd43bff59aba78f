// Known work for the pages to show. It does what each line of its input says, then prints "done".
//
// At the start it holds, under fill_store: 24 MiB in load_cache, 6 MiB in load_index, and 2 MiB in
// a function whose name is markup. Two threads wait to spin, one of them also named as markup.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))
// After a call, so that it is no tail call.
#define STAY() __asm__ volatile("" ::: "memory")

enum { MIB = 1 << 20, FAN_LEVELS = 16 };

static void *volatile cache, *volatile last;
static sem_t start;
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

static void *spin_first(void *unused) {
    for (sem_wait(&start); turns[0] >= 0;)
        turns[0]++;
    return unused;
}

static void *spin_second(void *unused) {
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
    fill_store();
    start_thread(spin_first, "steady");
    start_thread(spin_second, "<img src=x>");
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
        }
    }
}
