// Call sites that each allocate a known amount.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take statements and define functions

enum { TOTAL = 256 << 20, KEEP_ONE_IN = 4, PASSED = 5000 };

#define SIZES(EACH) EACH(16) EACH(200) EACH(4096) EACH(100000) EACH(524288) EACH(16777216)
#define DEFINE(size)                                                                               \
    SITE void *blocks_of_##size(void) {                                                            \
        return malloc(size);                                                                       \
    }
SIZES(DEFINE)

#define ENTRY(size) {#size, size, blocks_of_##size},
static const struct {
    const char *name;
    size_t size;
    void *(*allocate)(void);
} sites[] = {SIZES(ENTRY)};

static void *last;

static void hold(void **block) {
    *block = last;
    last = block;
}

// The sizes take turns in a fixed pattern, which a sampler with a fixed stride would misread.
static void sizes(void) {
    enum { ROUNDS = 512 };
    size_t done[COUNT(sites)] = {0};
    for (size_t round = 1; round <= ROUNDS; round++)
        for (size_t i = 0; i < COUNT(sites); i++)
            while ((done[i] + 1) * sites[i].size <= round * (TOTAL / ROUNDS)) {
                void *block = sites[i].allocate();
                if (++done[i] % KEEP_ONE_IN == 0)
                    hold(block);
                else
                    free(block);
            }
    for (size_t i = 0; i < COUNT(sites); i++)
        known_report(sites[i].name, (int64_t)done[i]);
}

static void *passed[PASSED];

SITE void *produce(void *unused) {
    for (size_t i = 0; i < PASSED; i++)
        passed[i] = malloc(20000);
    return unused;
}

SITE void *consume(void *unused) {
    for (size_t i = 0; i < PASSED; i++)
        free(passed[i]);
    return unused;
}

static void produce_on_a_thread(void) {
    pthread_join(known_start(produce, NULL), NULL);
}

static void consume_on_a_thread(void) {
    pthread_join(known_start(consume, NULL), NULL);
}

// Blocks this large are always sampled at the default rate.
SITE void leak(void) {
    hold(malloc(16 * MIB)); // here: leak
}

SITE void cache(void) {
    hold(malloc(32 * MIB));
}

static void release(void) {
    while (last) {
        void *block = last;
        last = *(void **)block;
        free(block);
    }
}

static void address(void) {
    known_report("leak", (int64_t)(uintptr_t)leak);
    known_report("cache", (int64_t)(uintptr_t)cache);
}

// NOLINTEND(bugprone-macro-parentheses)

int main(void) {
    static const struct scene scenes[] = {{"sizes", sizes},
                                          {"produce", produce_on_a_thread},
                                          {"consume", consume_on_a_thread},
                                          {"leak", leak},
                                          {"cache", cache},
                                          {"release", release},
                                          {"address", address}};
    return known_serve(scenes, COUNT(scenes));
}
