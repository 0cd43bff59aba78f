#include "shim/base/memory/pool.h"

#include <stdatomic.h>
#include <string.h>

// Each chunk is as large as all before it, within these bounds.
#define SMALLEST_CHUNK (64 * KIB)
#define LARGEST_CHUNK (4 * MIB)

struct pool_chunk {
    struct pool_chunk *older;
    size_t size;
    size_t total; // of this chunk and the older ones
    _Atomic size_t used;
};

void *pool_take(struct pool *pool, size_t size) {
    size = (size + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
    if (size > SMALLEST_CHUNK - sizeof(struct pool_chunk))
        return NULL;
    for (;;) {
        struct pool_chunk *chunk = pool->newest;
        size_t place = chunk ? atomic_fetch_add(&chunk->used, size) : 0;
        if (chunk && place + size <= chunk->size)
            return (char *)chunk + place;

        size_t total = chunk ? chunk->total : 0;
        size_t next_size = !chunk ? SMALLEST_CHUNK : total < LARGEST_CHUNK ? total : LARGEST_CHUNK;
        struct pool_chunk *next =
            total + next_size <= pool->limit ? pages_map(next_size, pool->heritage) : NULL;
        if (!next)
            return NULL;
        *next = (struct pool_chunk){chunk, next_size, total + next_size, sizeof *next};
        if (!atomic_compare_exchange_strong(&pool->newest, &chunk, next))
            pages_unmap(next, next_size);
    }
}

char *pool_copy_text(struct pool *pool, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = pool_take(pool, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void pool_empty(struct pool *pool) {
    for (struct pool_chunk *chunk = atomic_exchange(&pool->newest, NULL), *older; chunk;
         chunk = older) {
        older = chunk->older;
        pages_unmap(chunk, chunk->size);
    }
}
