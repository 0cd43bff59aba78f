#include "shim/profiles/memory/mapping_queue.h"

// A thread that jumps out of a signal handler between taking an entry and listing it loses that
// entry, and holds up nobody.
static struct entry {
    struct mapping_change change;
    struct entry *next;
} entries[64];

static _Atomic uint64_t taken; // a bit for each entry
static _Atomic(struct entry *) newest;

bool mapping_queue_add(const struct mapping_change *change) {
    uint64_t before = taken;
    do {
        if (before == UINT64_MAX)
            return false;
    } while (!atomic_compare_exchange_weak(&taken, &before, before | (before + 1)));
    struct entry *entry = &entries[__builtin_ctzll(~before)];
    *entry = (struct entry){*change, newest};
    while (!atomic_compare_exchange_weak(&newest, &entry->next, entry))
        ;
    return true;
}

bool mapping_queue_is_empty(void) {
    return !newest;
}

// True if `next` unmaps just what `change` has mapped, which then need never be in the tree.
static bool undoes(const struct mapping_change *next, const struct mapping_change *change) {
    return change->kind == MAPPING_PUT && next->kind == MAPPING_REMOVE &&
           next->range.start == change->range.start && next->range.end == change->range.end &&
           next->range.serial >= change->range.serial;
}

void mapping_queue_drain(void (*apply)(const struct mapping_change *change)) {
    struct entry *oldest = NULL;
    uint64_t drained = 0;
    for (struct entry *entry = newest ? atomic_exchange(&newest, NULL) : NULL, *older; entry;
         entry = older) {
        older = entry->next;
        drained |= UINT64_C(1) << (entry - entries);
        if (oldest && undoes(&oldest->change, &entry->change))
            continue;
        entry->next = oldest;
        oldest = entry;
    }
    for (; oldest; oldest = oldest->next)
        apply(&oldest->change);
    if (drained)
        taken &= ~drained;
}

void mapping_queue_reset(void) {
    newest = NULL;
    taken = 0;
}
