#include "shim/support/allocator.h"

#include <string.h>

enum { FIRST_CAPACITY = 16 };

static void *grow(struct allocator *allocator, void *block, size_t old_count, size_t new_count,
                  size_t item_size) {
    size_t size;
    void *grown = NULL;
    if (!__builtin_mul_overflow(new_count, item_size, &size))
        grown = allocator->grow(allocator, block, old_count * item_size, size);
    if (!grown)
        allocator->failed = true;
    return grown;
}

void *allocator_array(struct allocator *allocator, size_t count, size_t item_size) {
    return grow(allocator, NULL, 0, count, item_size);
}

bool allocator_reserve(struct allocator *allocator, void *array, size_t *capacity, size_t needed,
                       size_t item_size) {
    if (needed <= *capacity)
        return true;
    size_t wanted = *capacity ? *capacity * 2 : FIRST_CAPACITY;
    if (wanted < needed)
        wanted = needed;
    void *items;
    memcpy(&items, array, sizeof items);
    items = grow(allocator, items, *capacity, wanted, item_size);
    if (!items)
        return false;
    memcpy(array, &items, sizeof items);
    *capacity = wanted;
    return true;
}

const char *allocator_text(struct allocator *allocator, const char *text, size_t length) {
    char *copy = allocator_array(allocator, length + 1, 1);
    return copy ? memcpy(copy, text, length) : "";
}
