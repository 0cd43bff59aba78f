// A source of memory. Its owner frees all of it at once, so there is no call to free a block.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct allocator {
    // Grows `block`, or makes one if it is NULL. New bytes are zero; NULL means no memory.
    void *(*grow)(struct allocator *self, void *block, size_t old_size, size_t new_size);
    // Called often during long work, so that the owner can let other work run.
    void (*pace)(void);
    // Set by the first failure and never cleared: work goes on, and its result is not to be used.
    bool failed;
};

// `count` zeroed items, or NULL.
void *allocator_array(struct allocator *allocator, size_t count, size_t item_size);

// Grows the array whose pointer is at `array`, by doubling, until it can hold `needed` items.
bool allocator_reserve(struct allocator *allocator, void *array, size_t *capacity, size_t needed,
                       size_t item_size);

// A terminated copy of `length` bytes; "" if there is no memory.
const char *allocator_text(struct allocator *allocator, const char *text, size_t length);

// Calls `pace` at every 128th step, for a loop whose steps take microseconds.
static inline void allocator_pace_at(const struct allocator *allocator, size_t step) {
    enum { STEPS_BETWEEN_PACES = 128 };
    if (step % STEPS_BETWEEN_PACES == STEPS_BETWEEN_PACES - 1)
        allocator->pace();
}
