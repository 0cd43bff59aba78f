#include "tests/unit/support/pool.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

size_t pool_paces;

static void pace(void) {
    pool_paces++;
}

// A block always moves, so that a pointer into the old one is caught.
static void *grow(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    struct pool *pool = (struct pool *)self;
    pool->requests++;
    if (pool->requests >= pool->first_failure && pool->requests <= pool->last_failure)
        return NULL;
    size_t place = pool->count;
    if (block) {
        while (pool->blocks[--place] != block)
            continue;
    } else if ((pool->count++ & (place - 1)) == 0) {
        void **blocks = realloc(pool->blocks, 2 * pool->count * sizeof *blocks);
        if (!blocks)
            abort();
        pool->blocks = blocks;
    }
    void *larger = calloc(1, new_size);
    if (!larger)
        abort();
    if (block)
        memcpy(larger, block, old_size);
    free(block);
    pool->bytes += new_size - old_size;
    return pool->blocks[place] = larger;
}

void pool_start(struct pool *pool) {
    *pool = (struct pool){.allocator = {.grow = grow, .pace = pace}};
}

void pool_release(struct pool *pool) {
    for (size_t i = 0; i < pool->count; i++)
        free(pool->blocks[i]);
    free(pool->blocks);
    pool_start(pool);
}

static long run(void (*work)(struct allocator *), long first_failure, long last_failure) {
    struct pool pool;
    pool_start(&pool);
    pool.first_failure = first_failure;
    pool.last_failure = last_failure;
    work(&pool.allocator);
    if (pool.allocator.failed != (first_failure > 0))
        abort();
    long requests = pool.requests;
    pool_release(&pool);
    return requests;
}

long pool_fail_each(void (*work)(struct allocator *allocator)) {
    long requests = run(work, 0, 0);
    for (long failure = 1; failure <= requests; failure++) {
        run(work, failure, failure);
        run(work, failure, LONG_MAX);
    }
    return requests;
}
