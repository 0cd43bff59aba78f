#include "shim/server/routes/kept.h"

#include "encoder/pprof.h"
#include "shim/base/clock.h"
#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/base/memory/pages.h"
#include "shim/base/memory/quota.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LIFETIME (60 * MINUTE)
#define CAPACITY (8 * MIB)
#define TIGHT_CAPACITY (512 * KIB)

enum { MAX_KEPT = 64 };

struct kept {
    const char *route;
    char id[sizeof "0123456789abcdef"];
    int64_t used;
    char *bytes; // NULL if this entry is free
    size_t size;
};

static SERVER_STATE struct kept all[MAX_KEPT];
static SERVER_STATE size_t total_size, count;
static SERVER_STATE bool is_expiring;

static struct kept *least_used(void) {
    struct kept *least = NULL;
    for (struct kept *kept = all; kept < all + MAX_KEPT; kept++)
        if (kept->bytes && (!least || kept->used < least->used))
            least = kept;
    return least;
}

static void drop(struct kept *kept) {
    pages_unmap(kept->bytes, kept->size);
    total_size -= kept->size;
    count--;
    *kept = (struct kept){0};
}

static void expire(void *unused) {
    (void)unused;
    for (struct kept *kept; (kept = least_used());) {
        if (kept->used + LIFETIME <= clock_now())
            drop(kept);
        else if (!task_sleep(kept->used + LIFETIME))
            break;
    }
    is_expiring = false;
}

static const char *store(const char *route, const struct buffer *encoded) {
    size_t capacity = quota_is_tight() ? TIGHT_CAPACITY : CAPACITY;
    if (encoded->allocator->failed || encoded->size > capacity)
        return "";
    while (count == MAX_KEPT || total_size + encoded->size > capacity)
        drop(least_used());
    struct kept *kept = all;
    while (kept->bytes)
        kept++;
    char *bytes = pages_map(encoded->size, PAGES_NOT_INHERITED);
    if (!bytes)
        return "";
    *kept =
        (struct kept){route, .used = clock_now(),
                      .bytes = memcpy(bytes, encoded->bytes, encoded->size), .size = encoded->size};
    snprintf(kept->id, sizeof kept->id, "%016" PRIx64, local_random());
    total_size += kept->size;
    count++;
    if (!is_expiring)
        is_expiring = task_start_small(expire, NULL);
    return kept->id;
}

const char *kept_add(struct arena *arena, const char *route, const struct profile *profile) {
    struct arena scratch;
    arena_start(&scratch);
    struct buffer encoded = {.allocator = &scratch.allocator};
    pprof_write_member(&encoded, profile);
    const char *id = arena_format(arena, "%s", store(route, &encoded));
    arena_release(&scratch);
    return id;
}

// Reading yields, and the original may be dropped meanwhile, so it is a copy that is read.
struct profile *kept_find(struct arena *arena, const char *route, const char *id) {
    struct kept *kept = all;
    while (kept < all + MAX_KEPT &&
           !(kept->bytes && kept->route == route && strcasecmp(kept->id, id) == 0))
        kept++;
    if (kept == all + MAX_KEPT)
        return NULL;
    kept->used = clock_now();
    struct arena scratch;
    arena_start(&scratch);
    char *copy = ARENA_NEW(&scratch, char, kept->size);
    struct profile *profile =
        copy ? pprof_read(&arena->allocator, memcpy(copy, kept->bytes, kept->size), kept->size)
             : NULL;
    arena->allocator.failed |= scratch.allocator.failed;
    arena_release(&scratch);
    return profile;
}
