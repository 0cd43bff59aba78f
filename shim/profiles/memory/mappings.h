// Live anonymous mappings, by the stack that made them.
//
// Host threads change one tree of ranges, under a lock that is held with signals blocked and never
// across the host's call. So a host thread can wait here, for another or for mappings_each. One
// that has waited 250 ms drops its event and counts that. A forked child keeps its copy, unless the
// fork caught another thread in the middle of a change.
//
// Over the budget, most calls are only queued, and get no stack. The others weigh more for them.
//
// Every call is recorded after it has succeeded. By then another thread may have mapped the
// addresses that it freed. So it reads the serial number before the call, and removes no range that
// is newer.
#pragma once

#include "shim/profiles/memory/range_tree.h"
#include "shim/profiles/store/counters.h"

// A row has only what is mapped now, so one that is idle is empty.
enum { MAPPINGS_OBJECTS = COUNTERS_RISING, MAPPINGS_BYTES };
extern struct counters mappings_counters;

// In all of these, `caller` is the hook's return address.

// False if the hook is only to forward.
HOOK_SAFE bool mappings_records(uintptr_t caller);

// After mmap.
HOOK_SAFE void mappings_map(uintptr_t start, size_t size, int protection, int flags,
                            uintptr_t caller);

// Before munmap, and after it.
HOOK_SAFE uint64_t mappings_serial(void);
HOOK_SAFE void mappings_unmap(uintptr_t start, size_t size, uint64_t serial);

// After mprotect. Inaccessible pages count for nothing, and are charged to whoever makes them
// accessible.
HOOK_SAFE void mappings_protect(uintptr_t start, size_t size, int protection, uintptr_t caller);

// Before mremap, and after it. As with realloc, the whole is charged to this caller.
HOOK_SAFE void mappings_before_remap(uintptr_t start);
HOOK_SAFE void mappings_remap(uintptr_t start, size_t size, uintptr_t caller);

HOOK_SAFE void mappings_after_fork(void);

// The library that has the next malloc; NULL if that is libc, whose own calls pass no hook.
HOOK_SAFE const struct module *mappings_allocator(void);

// Counts the mappings made from this return address, past and future, as an allocator's.
HOOK_SAFE void mappings_add_allocator_call(uintptr_t caller);

// Does that for the call that mapped a block of an allocator that is linked in.
HOOK_SAFE void mappings_note_block(uintptr_t address);

// The mmap profile shows only the host's mappings, since the heap profile shows what is in the
// allocator's. The shim's are those made by libraries that we load.
enum mappings_owner { MAPPINGS_OF_HOST, MAPPINGS_OF_ALLOCATOR, MAPPINGS_OF_SHIM };
HOOK_SAFE enum mappings_owner mappings_range_owner(const struct range *range);
HOOK_SAFE enum mappings_owner mappings_row_owner(const struct counters_row *row);
HOOK_SAFE uintptr_t mappings_row_caller(const struct counters_row *row);

// Makes the changes that are queued. Call it before reading the counters.
SERVER_ONLY void mappings_catch_up(void);

// Calls `visit` with each range in order, and not under the lock; `visit` must not yield. False if
// a stuck thread has the lock.
SERVER_ONLY bool mappings_each(void (*visit)(const struct range *range, void *context),
                               void *context);

// What is missing from the record.
struct mappings_losses {
    _Atomic uint64_t calls;
    bool inheritance;
};
extern struct mappings_losses mappings_losses;

// The sum of one column over the rows of one owner, with the queued changes applied.
SERVER_ONLY int64_t mappings_total(size_t column, enum mappings_owner owner);
