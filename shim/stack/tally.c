#include "shim/stack/tally.h"

#include "encoder/support/hash.h"
#include "shim/process/self.h"
#include "shim/stack/unwind.h"

#include <string.h>

typedef _Atomic(struct tally_node *) node_link;

// A place in a trie, on the way to a hash.
struct path {
    node_link *link;
    uint64_t hash, turns;
};

static void descend(struct path *path, struct tally_node *node) {
    path->link = &node->children[path->turns & 3];
    path->turns = path->turns >> 2 | path->turns << 62;
}

// Goes on to the next node with the hash, or to the empty link where one would go.
static struct tally_node *seek(struct path *path) {
    for (struct tally_node *node;
         (node = atomic_load_explicit(path->link, memory_order_acquire));) {
        descend(path, node);
        if (node->hash == path->hash)
            return node;
    }
    return NULL;
}

// False if another thread got there first, in which case seek goes on from its node.
static bool attach(const struct path *path, struct tally_node *node) {
    struct tally_node *empty = NULL;
    node->hash = path->hash;
    return atomic_compare_exchange_strong(path->link, &empty, node);
}

static uint64_t hash_frames(const frame *frames, size_t depth) {
    uint64_t hash = depth;
    for (size_t i = 0; i < depth; i++)
        hash = (hash << 7 | hash >> 57) + frames[i] * HASH_GOLDEN;
    return hash_word(0, hash);
}

const struct tally_stack *tally_stack(struct tally *tally, const frame *frames, size_t depth) {
    uint64_t hash = hash_frames(frames, depth);
    struct path path = {&tally->stacks, hash, hash};
    struct tally_stack *made = NULL;
    do {
        for (const struct tally_stack *stack; (stack = (struct tally_stack *)seek(&path));)
            if (stack->depth == depth && memcmp(stack->frames, frames, depth * sizeof *frames) == 0)
                return stack;
        if (!made && !(made = pool_take(&tally->pool, sizeof *made + depth * sizeof *frames)))
            return NULL;
        made->depth = (uint32_t)depth;
        memcpy(made->frames, frames, depth * sizeof *frames);
    } while (!attach(&path, &made->node));
    return made;
}

static struct path path_to_row(struct tally *tally, const struct tally_stack *stack,
                               struct tally_label label) {
    uint64_t hash =
        hash_word(hash_word(stack->node.hash + self_identity(), label.words[0]), label.words[1]);
    return (struct path){&tally->rows, hash, hash};
}

static struct tally_row *seek_row(struct path *path, const struct tally_stack *stack,
                                  struct tally_label label) {
    for (struct tally_row *row; (row = (struct tally_row *)seek(path));)
        if (row->stack == stack && row->origin == self.identity &&
            row->label.words[0] == label.words[0] && row->label.words[1] == label.words[1])
            return row;
    return NULL;
}

struct tally_row *tally_find_row(struct tally *tally, const struct tally_stack *stack,
                                 struct tally_label label) {
    struct path path = path_to_row(tally, stack, label);
    return seek_row(&path, stack, label);
}

struct tally_row *tally_row(struct tally *tally, const struct tally_stack *stack,
                            struct tally_label label) {
    if (!stack)
        return &tally->overflow;
    struct path path = path_to_row(tally, stack, label);
    size_t size = offsetof(struct tally_row, values) + tally->value_count * sizeof(int64_t);
    struct tally_row *made = NULL;
    do {
        struct tally_row *row = seek_row(&path, stack, label);
        if (row)
            return row;
        if (!made && !(made = pool_take(&tally->pool, size)))
            return &tally->overflow;
        made->stack = stack;
        made->label = label;
        made->origin = self.identity;
    } while (!attach(&path, &made->node));

    ((struct tally_stack *)stack)->row_count++;
    made->older = tally->newest;
    while (!atomic_compare_exchange_weak(&tally->newest, &made->older, made))
        ;
    return made;
}

struct capture {
    struct tally *tally;
    const struct tally_stack *stack;
};

static void capture_stack(void *argument) {
    struct capture *capture = argument;
    frame frames[FRAME_MOST];
    capture->stack = tally_stack(capture->tally, frames, unwind_here(frames));
}

const struct tally_stack *tally_stack_here(struct tally *tally) {
    struct capture capture = {.tally = tally};
    threads_call_with_room(capture_stack, &capture);
    return capture.stack;
}

void tally_release(struct tally *tally) {
    pool_empty(&tally->pool);
    tally->stacks = tally->rows = NULL;
    tally->newest = NULL;
    memset(&tally->overflow, 0, sizeof tally->overflow);
}
