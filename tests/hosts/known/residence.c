// Makes a known amount of memory resident in each of the ways that there are.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define AMOUNT (32 * MIB)
enum { BLOCK = 4000, WRITABLE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };
enum { RACERS = 4, RACES = 5000, UNIT = 1 << 16 };

static void fill(void *bytes, size_t size) {
    if (!bytes || bytes == MAP_FAILED)
        err(1, "no memory");
    memset(bytes, 1, size);
    KEEP(bytes);
}

static void *blocks[3 * AMOUNT / BLOCK];

static void *fill_blocks(void *unused) {
    for (size_t i = 0; i < COUNT(blocks); i++)
        fill(blocks[i] = malloc(BLOCK), BLOCK);
    return unused;
}

static void small(void) {
    fill_blocks(NULL);
}

// More than one of glibc's heaps for threads.
static void threaded(void) {
    pthread_join(known_start(fill_blocks, NULL), NULL);
}

static void holes(void) {
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % 3 != 0)
            free(blocks[i]);
}

static void large(void) {
    fill(blocks[0] = malloc(2 * AMOUNT), AMOUNT);
}

static void mapped(void) {
    fill(mmap(NULL, 4 * AMOUNT, WRITABLE, PRIVATE, -1, 0), AMOUNT);
}

static void raw(void) {
    fill((void *)syscall(SYS_mmap, NULL, AMOUNT, WRITABLE, PRIVATE, -1, 0), AMOUNT);
}

static void global(void) {
    static char zeroed[AMOUNT];
    fill(zeroed, AMOUNT);
}

static void shared(void) {
    int file = memfd_create("shared", 0);
    if (ftruncate(file, AMOUNT) != 0)
        err(1, "ftruncate");
    fill(mmap(NULL, AMOUNT, WRITABLE, MAP_SHARED, file, 0), AMOUNT);
}

static pthread_barrier_t filled;

static void *fill_stack(void *unused) {
    char frame[AMOUNT / 32];
    fill(frame, sizeof frame);
    pthread_barrier_wait(&filled);
    pause();
    return unused;
}

static void stacks(void) {
    pthread_barrier_init(&filled, NULL, 32 + 1);
    for (int i = 0; i < 32; i++)
        known_start(fill_stack, NULL);
    pthread_barrier_wait(&filled);
}

// Each thread keeps getting the addresses that another has just given up.
SITE void *race(void *unused) {
    for (int i = 0; i < RACES; i++) {
        char *start = mmap(NULL, UNIT, PROT_NONE, PRIVATE, -1, 0);
        mprotect(start, UNIT, WRITABLE);
        start = mremap(start, UNIT, (size_t)2 * UNIT, MREMAP_MAYMOVE);
        if (i % 10 != 0)
            munmap(start, (size_t)2 * UNIT);
    }
    return unused;
}

static void races(void) {
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = known_start(race, NULL);
    for (int i = 0; i < RACERS; i++)
        pthread_join(racers[i], NULL);
    known_report("kept", RACERS * RACES / 10);
    known_report("size", (int64_t)2 * UNIT);
}

SITE char *survivor(void) {
    return mmap(NULL, 2 * MIB, WRITABLE, PRIVATE, -1, 0);
}

static void failures(void) {
    char *start = survivor();
    if (munmap(start + 1, MIB) == 0 || mremap(start, MIB, 4 * MIB, 0) != MAP_FAILED ||
        mprotect(start + 1, MIB, PROT_NONE) == 0 || errno != EINVAL)
        errx(1, "a call did not fail as it should");
}

static void unprivileged(void) {
    enum { NOBODY = 65534 };
    if ((geteuid() == 0 && setuid(NOBODY) != 0) || prctl(PR_SET_DUMPABLE, 0) != 0)
        err(1, "giving up privileges");
}

static void child(void) {
    if (fork() == 0) {
        known_sleep(500 * MILLISECOND);
        exit(0);
    }
    known_report("child", wait(NULL));
}

int main(void) {
    static const struct scene scenes[] = {{"small", small},
                                          {"threaded", threaded},
                                          {"holes", holes},
                                          {"large", large},
                                          {"mapped", mapped},
                                          {"raw", raw},
                                          {"global", global},
                                          {"shared", shared},
                                          {"stacks", stacks},
                                          {"races", races},
                                          {"failures", failures},
                                          {"child", child},
                                          {"unprivileged", unprivileged}};
    return known_serve(scenes, COUNT(scenes));
}
