// An allocator on malloc, so that ASan sees each block, which can be made to fail.
#pragma once

#include "shim/support/allocator.h"

struct supply {
    struct allocator allocator;
    void **blocks;
    size_t count;
    size_t bytes;
    long requests;
    long first_failure, last_failure; // the requests to refuse, counted from 1
};

void supply_start(struct supply *supply);
void supply_release(struct supply *supply);

// How often any supply has been asked to pace.
extern size_t supply_paces;

// Runs `work` with each of its allocations refused in turn, alone and with all later ones. Aborts
// if a refusal goes unnoticed. Returns how many allocations there are.
long supply_fail_each(void (*work)(struct allocator *allocator));
