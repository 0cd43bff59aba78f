#include "shim/profiles/memory/range_tree.h"

#include "shim/support/hash.h"

struct range_tree_node {
    struct slot slot;
    struct range range;
    struct range_tree_node *left, *right;
};
_Static_assert(sizeof(struct range_tree_node) <= RANGE_TREE_NODE_SIZE, "a node fits its slot");

// A node's own address is as good as a random number, and takes no memory.
static uint64_t priority(const struct range_tree_node *node) {
    return hash_word(0, hash_word(0, (uintptr_t)node));
}

static struct range_tree_node *find(const struct range_tree *tree, uintptr_t address) {
    struct range_tree_node *found = NULL;
    for (struct range_tree_node *node = tree->root; node;) {
        if (node->range.end > address)
            found = node;
        node = node == found ? node->left : node->right;
    }
    return found;
}

static struct range_tree_node **link_toward(struct range_tree_node *node, uintptr_t start) {
    return start < node->range.start ? &node->left : &node->right;
}

// The range must overlap no other.
static bool insert(struct range_tree *tree, struct range range) {
    struct range_tree_node *node = tree->unused;
    uint32_t id = node ? 0 : slots_take(&tree->nodes);
    if (node)
        tree->unused = node->left;
    else if (id)
        node = slots_get(&tree->nodes, id);
    else
        return false;
    node->range = range;

    struct range_tree_node **link = &tree->root;
    while (*link && priority(*link) > priority(node))
        link = link_toward(*link, range.start);
    struct range_tree_node **lower = &node->left, **higher = &node->right;
    for (struct range_tree_node *rest = *link; rest;) {
        if (rest->range.start < range.start) {
            *lower = rest;
            lower = &rest->right;
            rest = rest->right;
        } else {
            *higher = rest;
            higher = &rest->left;
            rest = rest->left;
        }
    }
    *lower = *higher = NULL;
    *link = node;
    tree->observe(&range, 1);
    return true;
}

static void erase(struct range_tree *tree, struct range_tree_node *node) {
    struct range_tree_node **link = &tree->root;
    while (*link != node)
        link = link_toward(*link, node->range.start);
    struct range_tree_node *lower = node->left, *higher = node->right;
    while (lower && higher) {
        if (priority(lower) > priority(higher)) {
            *link = lower;
            link = &lower->right;
            lower = lower->right;
        } else {
            *link = higher;
            link = &higher->left;
            higher = higher->left;
        }
    }
    *link = lower ? lower : higher;
    node->left = tree->unused;
    tree->unused = node;
}

const struct range *range_tree_next(const struct range_tree *tree, uintptr_t address) {
    const struct range_tree_node *node = find(tree, address);
    return node ? &node->range : NULL;
}

bool range_tree_remove(struct range_tree *tree, uintptr_t start, uintptr_t end, uint64_t newest) {
    bool is_whole = true;
    for (struct range_tree_node *node;
         start < end && (node = find(tree, start)) && node->range.start < end;) {
        struct range below = node->range, above = node->range;
        below.end = start;
        above.start = end;
        start = node->range.end;
        if (node->range.serial > newest)
            continue;
        struct range whole = node->range;
        erase(tree, node);
        if (below.start < below.end)
            is_whole &= insert(tree, below);
        if (above.start < above.end)
            is_whole &= insert(tree, above);
        tree->observe(&whole, -1);
    }
    return is_whole;
}

// If the range at `address` has the same serial and row, removes it and extends `range` over it.
static void absorb(struct range_tree *tree, struct range *range, uintptr_t address) {
    struct range_tree_node *node = find(tree, address);
    if (!node || node->range.start > address || node->range.serial != range->serial ||
        node->range.row != range->row)
        return;
    if (address < range->start)
        range->start = node->range.start;
    else
        range->end = node->range.end;
    tree->observe(&node->range, -1);
    erase(tree, node);
}

bool range_tree_put(struct range_tree *tree, struct range range) {
    bool is_whole = range_tree_remove(tree, range.start, range.end, UINT64_MAX);
    absorb(tree, &range, range.start - 1);
    absorb(tree, &range, range.end);
    return insert(tree, range) && is_whole;
}
