#include "shim/runtimes/peek.h"

#include "shim/support/hash.h"

enum { COPIED_PAGES = 32 };

// That of PEEK_COPYING stays empty, so that each of its reads takes the slow path.
static SPARSE _Atomic uintptr_t known[PEEK_COPYING + 1][PEEK_KNOWN_PAGES];
static _Atomic uint64_t unmappings, walks;
static _Atomic bool is_used; // a host with no runtime has nothing to forget

static SPARSE uint8_t zeros[PEEK_PAGE];
static SPARSE uint8_t copies[COPIED_PAGES][PEEK_PAGE];
static uintptr_t copied[COPIED_PAGES];

struct peek peek_start(enum peek_mode mode, const struct probe *copier) {
    if (unlikely(!is_used))
        is_used = true;
    uint64_t serial = mode == PEEK_CALLED ? unmappings : ++walks;
    return (struct peek){known[mode], hash_word(0, serial), mode == PEEK_COPYING ? copier : NULL,
                         false};
}

void peek_forget(void) {
    if (is_used)
        unmappings++;
}

static const uint8_t *copy_page(const struct peek *peek, uintptr_t page) {
    size_t place = page % COPIED_PAGES;
    if ((copied[place] ^ peek->tag) == page)
        return copies[place];
    struct probe probe = *peek->copier;
    bool is_read = probe_read(&probe, page * PEEK_PAGE, copies[place], PEEK_PAGE);
    copied[place] = is_read ? page ^ peek->tag : 0;
    return is_read ? copies[place] : NULL;
}

static const uint8_t *check_page(const struct peek *peek, uintptr_t page) {
    if (!probe_is_readable(&(struct probe){0}, page * PEEK_PAGE, 1))
        return NULL;
    atomic_store_explicit(&peek->known[page % PEEK_KNOWN_PAGES], page ^ peek->tag,
                          memory_order_relaxed);
    return (const uint8_t *)(page * PEEK_PAGE);
}

const uint8_t *peek_slowly(struct peek *peek, uintptr_t address) {
    uintptr_t page = address / PEEK_PAGE;
    const uint8_t *start = peek->copier ? copy_page(peek, page) : check_page(peek, page);
    peek->has_failed |= !start;
    return (start ? start : zeros) + address % PEEK_PAGE;
}
