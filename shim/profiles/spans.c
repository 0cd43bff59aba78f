#include "shim/profiles/spans.h"

#include "encoder/support/hash.h"

struct spans_node {
    struct span span;
    struct spans_node *left, *right;
};

// A node's own address is as good as a random number, and takes no room.
static uint64_t priority(const struct spans_node *node) {
    return hash_word(0, hash_word(0, (uintptr_t)node));
}

static struct spans_node *find(const struct spans *spans, uintptr_t address) {
    struct spans_node *found = NULL;
    for (struct spans_node *node = spans->root; node;) {
        if (node->span.end > address)
            found = node;
        node = node == found ? node->left : node->right;
    }
    return found;
}

static struct spans_node **link_toward(struct spans_node *node, uintptr_t start) {
    return start < node->span.start ? &node->left : &node->right;
}

// The span must overlap no other.
static bool insert(struct spans *spans, struct span span) {
    struct spans_node *node = spans->unused;
    if (node)
        spans->unused = node->left;
    else if (!(node = pool_take(&spans->pool, sizeof *node)))
        return false;
    node->span = span;

    struct spans_node **link = &spans->root;
    while (*link && priority(*link) > priority(node))
        link = link_toward(*link, span.start);
    struct spans_node **lower = &node->left, **higher = &node->right;
    for (struct spans_node *rest = *link; rest;) {
        if (rest->span.start < span.start) {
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
    spans->observe(&span, 1);
    return true;
}

static void erase(struct spans *spans, struct spans_node *node) {
    struct spans_node **link = &spans->root;
    while (*link != node)
        link = link_toward(*link, node->span.start);
    struct spans_node *lower = node->left, *higher = node->right;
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
    node->left = spans->unused;
    spans->unused = node;
}

const struct span *spans_next(const struct spans *spans, uintptr_t address) {
    const struct spans_node *node = find(spans, address);
    return node ? &node->span : NULL;
}

bool spans_remove(struct spans *spans, uintptr_t start, uintptr_t end, uint64_t newest) {
    bool is_whole = true;
    for (struct spans_node *node;
         start < end && (node = find(spans, start)) && node->span.start < end;) {
        struct span below = node->span, above = node->span;
        below.end = start;
        above.start = end;
        start = node->span.end;
        if (node->span.serial > newest)
            continue;
        struct span whole = node->span;
        erase(spans, node);
        if (below.start < below.end)
            is_whole &= insert(spans, below);
        if (above.start < above.end)
            is_whole &= insert(spans, above);
        spans->observe(&whole, -1);
    }
    return is_whole;
}

static void absorb(struct spans *spans, struct span *span, uintptr_t address) {
    struct spans_node *node = find(spans, address);
    if (!node || node->span.start > address || node->span.serial != span->serial ||
        node->span.row != span->row)
        return;
    if (address < span->start)
        span->start = node->span.start;
    else
        span->end = node->span.end;
    spans->observe(&node->span, -1);
    erase(spans, node);
}

bool spans_put(struct spans *spans, struct span span) {
    bool is_whole = spans_remove(spans, span.start, span.end, UINT64_MAX);
    absorb(spans, &span, span.start - 1);
    absorb(spans, &span, span.end);
    return insert(spans, span) && is_whole;
}
