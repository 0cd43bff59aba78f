// The stack store: a small id for each distinct stack, shared by every profile of the process.
//
// Any thread adds, even in a signal handler, and nobody waits. Whoever keeps an id holds it, and
// the server thread reclaims the stacks that nobody holds. So the server may use an id that it has
// read anywhere, without holding it, until it next yields. When the store is full, a new stack gets
// the id 0, which every function here accepts. A forked child keeps its copy.
#pragma once

#include "shim/process/frame.h"

// The id of these frames, leaf first; there is at least one. The caller holds it.
SIGNAL_SAFE stack_id stacks_intern(const frame *frames, size_t depth);

SIGNAL_SAFE void stacks_hold(stack_id stack);
SIGNAL_SAFE void stacks_release(stack_id stack);

SIGNAL_SAFE size_t stacks_depth(stack_id stack);

// Copies the first `capacity` frames, leaf first, and returns how many it copied. Stack 0 is one
// frame, FRAME_TABLE_FULL.
SIGNAL_SAFE size_t stacks_read(stack_id stack, frame *frames, size_t capacity);

SIGNAL_SAFE static inline frame stacks_leaf(stack_id stack) {
    frame leaf;
    stacks_read(stack, &leaf, 1);
    return leaf;
}

// Orders two stacks by their frames, from the outermost. Negative if `left` goes first.
SERVER_ONLY int stacks_compare(stack_id left, stack_id right);

// How many rows have this stack, which must not be 0. The store only provides the space for this
// count.
SIGNAL_SAFE _Atomic uint16_t *stacks_row_count(stack_id stack);

// True if one of the stack's frames is in a module for which `test` is true.
SERVER_ONLY bool stacks_has_module(stack_id stack, bool (*test)(unsigned module_id));

// Calls `visit` with every frame in the store. It may be given one many times, and also 0.
SERVER_ONLY void stacks_each_frame(void (*visit)(frame of));

// Frees the stacks that nobody holds.
SERVER_ONLY void stacks_reclaim(void);

// How many nodes the store has. A stack needs one for each six frames that it shares with no other.
SIGNAL_SAFE size_t stacks_node_count(void);
