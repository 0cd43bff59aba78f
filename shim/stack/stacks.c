// Stacks are a tree that grows from the outermost caller, so stacks with the same callers share
// nodes. A node has up to six frames and holds its parent. A stack's id is that of its last node.
#include "shim/stack/stacks.h"

#include "shim/base/memory/slot_index.h"
#include "shim/process/high_water.h"
#include "shim/support/hash.h"
#include "shim/support/sort.h"

// With the other fields, one cache line.
enum { NODE_FRAMES = 6 };

// The store asks to be reclaimed each time that it has grown by 1 MiB.
enum { RECLAIM_STEP = 16 << 10 };

struct node {
    struct slot slot;
    stack_id parent;
    uint32_t hash;  // of the whole stack that ends here
    uint16_t depth; // likewise
    _Atomic uint16_t row_count;
    frame frames[NODE_FRAMES]; // leaf first
};

static struct slots nodes = {.size = sizeof(struct node), .limit = 1 << SLOTS_ID_BITS};
static struct slot_index by_hash;
static struct high_water mark;

struct key {
    const frame *frames;
    size_t depth;
    stack_id parent; // if it is known
};

static struct node *node_of(stack_id stack) {
    return slots_get(&nodes, stack);
}

// How many frames are in the last node of a stack this deep.
static size_t own_count(size_t depth) {
    return (depth - 1) % NODE_FRAMES + 1;
}

// Hashes go from the outermost frame, so that a stack's hash continues its parent's.
static uint64_t continue_hash(uint64_t hash, const frame *frames, size_t count) {
    while (count > 0)
        hash = (hash << 7 | hash >> 57) + frames[--count] * HASH_GOLDEN;
    return hash;
}

static bool has_frames(const struct node *node, const frame *frames, size_t count) {
    frame difference = 0;
    for (size_t i = 0; i < count; i++)
        difference |= node->frames[i] ^ frames[i];
    return difference == 0;
}

static bool is_stack(const void *record, const void *wanted) {
    const struct node *node = record;
    const struct key *key = wanted;
    size_t done = own_count(key->depth);
    if (node->depth != key->depth || !has_frames(node, key->frames, done))
        return false;
    for (; done < key->depth; done += NODE_FRAMES) {
        node = node_of(node->parent);
        if (!has_frames(node, key->frames + done, NODE_FRAMES))
            return false;
    }
    return true;
}

static bool is_child(const void *record, const void *wanted) {
    const struct node *node = record;
    const struct key *key = wanted;
    return node->parent == key->parent && node->depth == key->depth &&
           has_frames(node, key->frames, own_count(key->depth));
}

// Takes over the caller's reference to the parent. The caller holds the result.
static stack_id find_or_add_child(const struct key *key, uint32_t hash) {
    struct slot_index_query query = {hash, is_child, key};
    stack_id id = slot_index_find(&by_hash, &nodes, &query);
    if (id || !(id = slots_take(&nodes))) {
        stacks_release(key->parent);
        return id;
    }
    struct node *node = node_of(id);
    node->parent = key->parent;
    node->hash = hash;
    node->depth = (uint16_t)key->depth;
    memcpy(node->frames, key->frames, own_count(key->depth) * sizeof(frame));
    slots_publish(&node->slot);
    return slot_index_add(&by_hash, &nodes, &query, id);
}

static stack_id add(const frame *frames, size_t depth) {
    struct key key = {.frames = frames + depth};
    uint64_t hash = 0;
    do {
        size_t count = depth - key.depth < NODE_FRAMES ? depth - key.depth : NODE_FRAMES;
        key.frames -= count;
        key.depth += count;
        hash = continue_hash(hash, key.frames, count);
        key.parent = find_or_add_child(&key, (uint32_t)hash_word(0, hash));
    } while (key.parent && key.depth < depth);
    high_water_check(&mark, nodes.count, RECLAIM_STEP);
    return key.parent;
}

stack_id stacks_intern(const frame *frames, size_t depth) {
    uint32_t hash = (uint32_t)hash_word(0, continue_hash(0, frames, depth));
    struct slot_index_query query = {hash, is_stack, &(struct key){frames, depth, 0}};
    stack_id id = slot_index_find(&by_hash, &nodes, &query);
    return likely(id) ? id : add(frames, depth);
}

void stacks_hold(stack_id stack) {
    if (stack)
        slots_hold(&node_of(stack)->slot);
}

void stacks_release(stack_id stack) {
    if (stack)
        slots_release(&node_of(stack)->slot);
}

size_t stacks_depth(stack_id stack) {
    return stack ? node_of(stack)->depth : 1;
}

size_t stacks_read(stack_id stack, frame *frames, size_t capacity) {
    size_t count = 0;
    if (!stack)
        frames[count++] = FRAME_TABLE_FULL;
    for (const struct node *node; stack && count < capacity; stack = node->parent) {
        node = node_of(stack);
        for (size_t i = 0; i < own_count(node->depth) && count < capacity; i++)
            frames[count++] = node->frames[i];
    }
    return count;
}

static size_t nodes_in(stack_id stack) {
    return stack ? (node_of(stack)->depth + NODE_FRAMES - 1U) / NODE_FRAMES : 0;
}

// Goes up to the two nodes at which the stacks part.
int stacks_compare(stack_id left, stack_id right) {
    int by_length = SORT_ORDER(nodes_in(left), nodes_in(right));
    while (nodes_in(left) > nodes_in(right))
        left = node_of(left)->parent;
    while (nodes_in(right) > nodes_in(left))
        right = node_of(right)->parent;
    if (left == right)
        return by_length;
    const struct node *first = node_of(left), *second = node_of(right);
    while (first->parent != second->parent) {
        first = node_of(first->parent);
        second = node_of(second->parent);
    }
    size_t i = own_count(first->depth), j = own_count(second->depth);
    for (; i > 0 && j > 0; i--, j--)
        if (first->frames[i - 1] != second->frames[j - 1])
            return SORT_ORDER(first->frames[i - 1], second->frames[j - 1]);
    return SORT_ORDER(i, j);
}

_Atomic uint16_t *stacks_row_count(stack_id stack) {
    return &node_of(stack)->row_count;
}

bool stacks_has_module(stack_id stack, bool (*test)(unsigned module_id)) {
    for (const struct node *node; stack; stack = node->parent) {
        node = node_of(stack);
        for (size_t i = 0; i < NODE_FRAMES; i++)
            if (test(frame_module_id(node->frames[i])))
                return true;
    }
    return false;
}

void stacks_each_frame(void (*visit)(frame of)) {
    for (stack_id id = 0; (id = slots_next(&nodes, id));)
        for (size_t i = 0; i < NODE_FRAMES; i++)
            visit(node_of(id)->frames[i]);
}

void stacks_reclaim(void) {
    for (stack_id id = 0; (id = slots_next(&nodes, id));) {
        for (stack_id gone = id; gone && slots_retire(&node_of(gone)->slot);) {
            stack_id parent = node_of(gone)->parent;
            slot_index_remove(&by_hash, node_of(gone)->hash, gone);
            slots_free(&nodes, gone);
            stacks_release(parent);
            gone = parent;
        }
    }
    slots_trim(&nodes);
    high_water_reset(&mark, nodes.count);
}

size_t stacks_node_count(void) {
    return nodes.count;
}
