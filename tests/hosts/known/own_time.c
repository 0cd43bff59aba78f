// Work that makes the shim work too, and that measures how much of its time the shim takes.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <stdbool.h>
#include <sys/wait.h>

__attribute__((always_inline)) static inline void compute(int steps) {
    for (uint64_t i = 0, value = 1; i < (uint64_t)steps; i++)
        KEEP(value = value * value + i);
}

SITE void innocent(bool allocates) {
    for (int i = 0; i < 2000; i++) {
        compute(300);
        if (allocates) {
            void *block = malloc(32);
            KEEP(block);
            free(block);
        }
    }
}

SITE int64_t timed(bool allocates) {
    int64_t start = known_cpu();
    innocent(allocates);
    return known_cpu() - start;
}

SITE void allocating(void) {
    int64_t with = 0, without = 0;
    while (with + without < SECOND) {
        with += timed(true);
        without += timed(false);
    }
    known_report("computing", 2 * without);
    known_report("allocating", with - without);
}

// The blocks are too small for malloc to map, so calloc has to clear each.
SITE void clearing(void) {
    for (int64_t end = known_cpu() + SECOND / 2; known_cpu() < end;)
        for (int i = 0; i < 20; i++) {
            void *block = calloc(1, 4 * MIB);
            KEEP(block);
            free(block);
        }
}

SITE void forking(void) {
    char *memory = malloc(128 * MIB);
    for (size_t at = 0; memory && at < 128 * MIB; at += 4096)
        memory[at] = 1;
    KEEP(memory);
    int64_t in_fork = 0;
    for (int i = 0; i < 200 && in_fork < SECOND / 4; i++) {
        int64_t start = known_cpu();
        if (fork() == 0)
            _exit(0);
        in_fork += known_cpu() - start;
        wait(NULL);
    }
    free(memory);
}

// A handler's time shows as a jump in the thread's clock.
SITE void at_the_bottom(void) {
    int64_t jumps = 0;
    for (int64_t last = known_cpu(), end = last + SECOND, now; last < end; last = now) {
        compute(2000);
        now = known_cpu();
        jumps += now - last > MILLISECOND / 25 ? now - last : 0;
    }
    known_report("interrupted", jumps);
}

SITE void even(int depth);

SITE void odd(int depth) {
    even(depth - 1);
}

SITE void even(int depth) {
    if (depth > 0)
        odd(depth - 1);
    else
        at_the_bottom();
}

static void deep(void) {
    even(20000);
}

int main(void) {
    static const struct scene scenes[] = {
        {"allocating", allocating}, {"clearing", clearing}, {"forking", forking}, {"deep", deep}};
    return known_serve(scenes, COUNT(scenes));
}
