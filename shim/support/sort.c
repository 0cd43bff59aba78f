// A heap sort: no recursion, no memory, and no input that makes it slow.
#include "shim/support/sort.h"

#include <stdint.h>
#include <string.h>

enum { ITEMS_BETWEEN_PACES = 1024 };

struct heap {
    char *items;
    size_t item_size;
    sort_compare *compare;
    void *context;
};

static void swap(const struct heap *heap, size_t first, size_t second) {
    char *left = heap->items + first * heap->item_size;
    char *right = heap->items + second * heap->item_size;
    size_t done = 0;
    for (uint64_t word; done + sizeof word <= heap->item_size; done += sizeof word) {
        memcpy(&word, left + done, sizeof word);
        memcpy(left + done, right + done, sizeof word);
        memcpy(right + done, &word, sizeof word);
    }
    for (; done < heap->item_size; done++) {
        char byte = left[done];
        left[done] = right[done];
        right[done] = byte;
    }
}

static bool precedes(const struct heap *heap, size_t first, size_t second) {
    return heap->compare(heap->items + first * heap->item_size,
                         heap->items + second * heap->item_size, heap->context) < 0;
}

static void sink(const struct heap *heap, size_t parent, size_t count) {
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && precedes(heap, child, child + 1))
            child++;
        if (!precedes(heap, parent, child))
            return;
        swap(heap, parent, child);
    }
}

void sort(struct allocator *allocator, void *items, size_t count, size_t item_size,
          sort_compare *compare, void *context) {
    const struct heap heap = {items, item_size, compare, context};
    for (size_t parent = count / 2; parent-- > 0;)
        sink(&heap, parent, count);
    while (count-- > 1) {
        swap(&heap, 0, count);
        sink(&heap, 0, count);
        if (count % ITEMS_BETWEEN_PACES == 0)
            allocator->pace();
    }
}
