// Known events for the index's charts. It does what each line of its input says, then prints
// "done". Throughout, keep_steady holds 64 MiB of heap and 32 MiB of mappings.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define MIB (1UL << 20)
#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

static void *volatile block, *volatile pages;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

KEPT static void keep_steady(void) {
    block = malloc(64 * MIB);
    pages = MAP(32 * MIB);
    memset(block, 1, 64 * MIB);
    memset(pages, 1, 32 * MIB);
}

KEPT static void spike_heap(void) {
    block = malloc(24 * MIB);
    memset(block, 1, 24 * MIB);
}

static void drop_spike(void) {
    free(block);
    block = NULL;
}

KEPT static void spike_mmap(void) {
    pages = MAP(20 * MIB);
    memset(pages, 1, 20 * MIB);
}

KEPT static void flash(void) {
    void *volatile brief = malloc(128 * MIB);
    free(brief);
    brief = NULL;
}

static void *wait_for_lock(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

KEPT static void hold_lock(char *line, int size) {
    pthread_t waiter;
    pthread_mutex_lock(&lock);
    pthread_create(&waiter, NULL, wait_for_lock, NULL);
    puts("done");
    if (!fgets(line, size, stdin))
        exit(1);
    pthread_mutex_unlock(&lock);
    pthread_join(waiter, NULL);
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    keep_steady();
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin); puts("done")) {
        if (strcmp(line, "malloc\n") == 0)
            spike_heap();
        else if (strcmp(line, "free\n") == 0)
            drop_spike();
        else if (strcmp(line, "mmap\n") == 0)
            spike_mmap();
        else if (strcmp(line, "munmap\n") == 0)
            munmap(pages, 20 * MIB);
        else if (strcmp(line, "flash\n") == 0)
            flash();
        else if (strcmp(line, "hold\n") == 0) // until the next line
            hold_lock(line, sizeof line);
        else if (strcmp(line, "fork\n") == 0 && fork() == 0)
            pause();
    }
}
