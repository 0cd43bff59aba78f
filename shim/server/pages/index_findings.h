// What is wrong with the processes, as sentences with links. The index and the summary open with
// these.
#pragma once

#include "shim/base/context.h"
#include "shim/support/allocator.h"

struct index_page;

// A link is relative to the index, and has no label if it is absent.
struct index_finding {
    const char *text;
    const char *function; // or NULL: the text goes on " in FUNCTION."
    struct index_link {
        const char *address, *label;
    } link, others;
    size_t alike;     // how many more like it are left out
    bool is_over;     // it tells of the past
    bool is_our_loss; // the profiles have lost something, and the program is well
};

// Start one as `{.allocator = allocator}`.
struct index_findings {
    struct allocator *allocator;
    struct index_finding *items;
    size_t count, capacity;
};

SERVER_ONLY void index_findings_add(struct index_findings *findings, struct index_finding finding);

// The caveats that have a remedy, the stalls, and the processes that did not answer.
SERVER_ONLY struct index_findings index_findings_list(struct allocator *allocator,
                                                      const struct index_page *index);

// The address of a route, with `query` and then the page's filters.
SERVER_ONLY const char *index_findings_link(struct allocator *allocator,
                                            const struct index_page *index, const char *route,
                                            const char *query);
