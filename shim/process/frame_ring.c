#include "shim/process/frame_ring.h"

static void reverse(frame *first, frame *end) {
    for (; first + 1 < end; first++) {
        frame last = *--end;
        *end = *first;
        *first = last;
    }
}

size_t frame_ring_finish(const struct frame_ring *ring) {
    if (likely(!ring->has_wrapped))
        return ring->next;
    frame *half = ring->frames + ring->capacity / 2;
    frame *oldest = ring->frames + ring->next, *end = ring->frames + ring->capacity;
    reverse(half, oldest);
    reverse(oldest, end);
    reverse(half, end);
    *half = FRAME_TOO_DEEP;
    return ring->capacity;
}

void frame_ring_reverse(struct frame_ring *ring) {
    ring->next = frame_ring_finish(ring);
    ring->has_wrapped = false;
    reverse(ring->frames, ring->frames + ring->next);
}
