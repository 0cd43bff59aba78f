#include "tests/unit/support/supply.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

size_t supply_paces;

static void pace(void) {
    supply_paces++;
}

// A block always moves, so that a pointer into the old one is caught.
static void *grow(struct allocator *self, void *block, size_t old_size, size_t new_size) {
    struct supply *supply = (struct supply *)self;
    supply->requests++;
    if (supply->requests >= supply->first_failure && supply->requests <= supply->last_failure)
        return NULL;
    size_t index = supply->count;
    if (block) {
        while (supply->blocks[--index] != block)
            continue;
    } else if ((supply->count++ & (index - 1)) == 0) {
        void **blocks = realloc(supply->blocks, 2 * supply->count * sizeof *blocks);
        if (!blocks)
            abort();
        supply->blocks = blocks;
    }
    void *larger = calloc(1, new_size);
    if (!larger)
        abort();
    if (block)
        memcpy(larger, block, old_size);
    free(block);
    supply->bytes += new_size - old_size;
    return supply->blocks[index] = larger;
}

void supply_start(struct supply *supply) {
    *supply = (struct supply){.allocator = {.grow = grow, .pace = pace}};
}

void supply_release(struct supply *supply) {
    for (size_t i = 0; i < supply->count; i++)
        free(supply->blocks[i]);
    free(supply->blocks);
    supply_start(supply);
}

static long run(void (*work)(struct allocator *), long first_failure, long last_failure) {
    struct supply supply;
    supply_start(&supply);
    supply.first_failure = first_failure;
    supply.last_failure = last_failure;
    work(&supply.allocator);
    if (supply.allocator.failed != (first_failure > 0))
        abort();
    long requests = supply.requests;
    supply_release(&supply);
    return requests;
}

long supply_fail_each(void (*work)(struct allocator *allocator)) {
    long requests = run(work, 0, 0);
    for (long failure = 1; failure <= requests; failure++) {
        run(work, failure, failure);
        run(work, failure, LONG_MAX);
    }
    return requests;
}
