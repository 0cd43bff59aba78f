// Live sampled allocations, by address.
//
// Any host thread adds and removes; only the server thread walks. Nobody waits: when the table is
// full the sample is dropped and counted. A forked child keeps its copy. An address is never added
// and removed at once, since it is added before malloc returns it and removed before it is freed.
#pragma once

#include "shim/base/context.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct live_record {
    struct tally_row *row;
    size_t size;
    float weight; // how many allocations it stands for
};

// How many records there are with each hash of the address. A full counter sticks.
extern _Atomic uint8_t live_filter[UINT16_MAX + 1] __attribute__((visibility("hidden")));

HOOK_SAFE static inline _Atomic uint8_t *live_counter(const void *address) {
    // Just over one counter for each 16 bytes: neighbouring blocks share a cache line of the
    // filter, and the excess spreads out blocks that are all aligned alike.
    return &live_filter[(uint32_t)(uintptr_t)address * 4139U >> 16];
}

// True if `address` may be in the table. Never false for one that is. The read is a plain one, so
// that it folds into the comparison: whoever hands over a block has ordered it after the add.
HOOK_SAFE __attribute__((no_sanitize("thread"))) static inline bool
live_may_hold(const void *address) {
    return *(const uint8_t *)live_counter(address) != 0;
}

// Makes live_may_hold true of `address` for good.
HOOK_SAFE void live_flag(const void *address);

// False if the table is full.
HOOK_SAFE bool live_add(const void *address, const struct live_record *record);

// False if it is not there.
HOOK_SAFE bool live_remove(const void *address, struct live_record *record);

// A record that is changing meanwhile may be seen in part.
SERVER_ONLY void live_each(void (*visit)(uintptr_t address, const struct live_record *record,
                                         void *context),
                           void *context);
