// The frames of a stack as a walk finds them, leaf first. Once the array is full, its second half
// becomes a ring that keeps the outermost frames so far.
#pragma once

#include "shim/process/frame.h"

struct frame_ring {
    frame *frames;
    size_t capacity, next;
    bool has_wrapped;
};

SIGNAL_SAFE static ALWAYS_INLINE void frame_ring_put(struct frame_ring *ring, frame of) {
    if (unlikely(ring->next == ring->capacity)) {
        ring->next = ring->capacity / 2;
        ring->has_wrapped = true;
    }
    ring->frames[ring->next++] = of;
}

// Says that some frames after the first half are left out. The second half starts again.
SIGNAL_SAFE static inline void frame_ring_skip(struct frame_ring *ring) {
    ring->next = ring->capacity / 2;
    ring->has_wrapped = false;
    frame_ring_put(ring, FRAME_TOO_DEEP);
}

// Puts the frames in order, marks the cut if there is one, and returns the depth.
SIGNAL_SAFE size_t frame_ring_finish(const struct frame_ring *ring);

// For frames that were put outermost first: makes it as if they had been put leaf first.
SIGNAL_SAFE void frame_ring_reverse(struct frame_ring *ring);
