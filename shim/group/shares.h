// Shares out the rows and bytes of one profile among the processes of a group.
//
// Once a process has its numbers it says how many rows it has. When all have, the leader grants
// each its limits, and says which of them is to show the rows that several have inherited. Each
// then names and sends only what will be used.
#pragma once

#include "shim/report/fold.h"
#include "shim/report/inherited.h"

struct shares_demand {
    uint64_t layout; // the same in processes that have their code at the same addresses
    struct inherited_summary rows;
};

struct shares_grant {
    struct fold_limits limits;
    uint64_t owned; // a bit for each ancestor in the demand whose rows it is to show
};

struct shares_claim {
    uint64_t identity;
    struct shares_demand demand; // not trusted
    struct shares_grant grant;
    uint64_t row_count; // of those that it is to show
};

// Fills in each claim's grant. An ancestor's rows go to the ancestor itself if it has a claim, and
// otherwise to the claim that has most bytes of them, or the first of those.
SERVER_ONLY void shares_grant_all(struct allocator *allocator, struct shares_claim *const *claims,
                                  size_t count, struct fold_limits whole);

// For a process that can't wait for the others, because it is exiting.
SERVER_ONLY struct shares_grant shares_grant_unasked(struct fold_limits whole);
