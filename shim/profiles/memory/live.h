// Live sampled allocations, by address.
//
// Any host thread adds and removes; only the server thread walks. Nobody waits: when the table is
// full the sample is dropped and counted. A forked child keeps its copy. An address is never added
// and removed at once, since it is added before malloc returns it and removed before it is freed.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/heap_fast_path.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIVE_TIME_UNIT (100 * MILLISECOND)

struct live_record {
    struct counters_row *row; // which the record holds
    size_t size;
    float weight;  // how many allocations it stands for
    uint32_t born; // on the monotonic clock, in units of LIVE_TIME_UNIT
};

// Makes live_may_hold true of `address` for good. It is for blocks from real_early_allocate, which
// all lie in one small array.
HOOK_SAFE void live_flag(const void *address);

// False if the table is full.
HOOK_SAFE bool live_add(const void *address, const struct live_record *record);

// False if it is not there.
HOOK_SAFE bool live_remove(const void *address, struct live_record *record);

// Replaces the filter if the records have outgrown it.
SERVER_ONLY void live_grow_filter(void);

// A record that is changing meanwhile may be seen in part.
SERVER_ONLY void live_each(void (*visit)(uintptr_t address, const struct live_record *record,
                                         void *context),
                           void *context);
