// The heap profile: a random sample of allocated bytes, by stack and size.
//
// Each thread counts bytes down to its next sample, over exponential gaps. A sample's weight is the
// inverse of its chance, at the rate that its gap was drawn for. The budget drops some samples, and
// adds their weight to the rest. If even drawing them costs too much, the thread widens its gaps.
//
// One allocator function may call another, as libstdc++'s operator new calls malloc. Each hook
// counts down, but only the innermost may take the sample. Exponential gaps are memoryless, so the
// bytes that an outer hook has counted do not change the inner one's chance.
#pragma once

#include "shim/base/heap_fast_path.h"
#include "shim/profiles/memory/heap_count.h"
#include "shim/profiles/memory/live.h"
#include "shim/profiles/store/snapshot.h"
#include "shim/runtimes/runtime.h"

// The first word of a row's label has its size and its age, and the second is as counters_one_in
// says.
extern struct counters heap_counters;
enum { HEAP_AGE_SHIFT = 62 };

SIGNAL_SAFE static inline size_t heap_size_of(struct counters_label label) {
    return label.words[0] & ((UINT64_C(1) << HEAP_AGE_SHIFT) - 1);
}

SIGNAL_SAFE static inline enum runtime_age heap_age_of(struct counters_label label) {
    return (enum runtime_age)(label.words[0] >> HEAP_AGE_SHIFT);
}

// Before an allocation that heap_passes has refused, or has not been asked about.
HOOK_SAFE struct heap_draw heap_draw_for(size_t size, uintptr_t caller);
HOOK_SAFE static ALWAYS_INLINE struct heap_draw heap_draw(size_t size) {
    return heap_draw_for(size, (uintptr_t)__builtin_return_address(0));
}

HOOK_SAFE void heap_sample(const void *address, size_t size, double weight);

// After an allocation: records it if heap_is_sample says so. Returns `address`.
HOOK_SAFE static inline void *heap_allocated(struct heap_draw draw, void *address, size_t size) {
    if (heap_is_sample(draw, address))
        heap_sample(address, size, draw.weight);
    else if (unlikely(draw.weight > 0) && address)
        heap_count_note_nested(size, draw.weight);
    return address;
}

// Before a block is freed, after which another thread may be given its address.
HOOK_SAFE void heap_forget(const void *address);

// An object on a collected heap moves, so the runtime picks a `key` for heap_forget. It also draws
// the gaps, at `rate`, and says what `site` the budget is to charge. A site that keeps its objects
// is thinned less. Returns the bytes that the sample stands for, or 0 if it was dropped.
HOOK_SAFE int64_t heap_sample_object(const void *key, size_t size, int64_t rate, uint64_t site,
                                     bool is_likely_kept);

// Moves it to the row for that age. Its allocation stays in the young row.
HOOK_SAFE void heap_age_object(const void *key, enum runtime_age age);

// Changes the bytes of the objects that were made before sampling began.
HOOK_SAFE void heap_add_earlier_objects(int64_t bytes);

// Visits each sampled block that is live. It may yield. False if some could not be followed.
SERVER_ONLY bool heap_each(void (*visit)(uintptr_t address, size_t size, void *context),
                           void *context);

// For a call that frees a block only if it succeeds: heap_detach before it, and heap_end_resize
// after it if the record has a row.
HOOK_SAFE static inline struct live_record heap_detach(const void *address) {
    struct live_record record = {0};
    if (unlikely(live_may_hold(address)))
        live_remove(address, &record);
    return record;
}

HOOK_SAFE void heap_end_resize(const void *address, const struct live_record *detached, bool freed);

// Makes every thread draw its next gap afresh, at the rate now set.
SERVER_ONLY void heap_apply_rate(void);

// SERVER_JOB_NARROW_GAPS: the same a little later, so that gaps which were widened for a burst
// don't outlast it.
SERVER_ONLY void heap_narrow_gaps_job(void);

HOOK_SAFE void heap_after_fork(void);

// The rate that a row has had: the mean number of bytes between its samples.
SERVER_ONLY double heap_sample_bytes(const struct counters_row *row);

// Objects and bytes allocated, then objects and bytes live.
SERVER_ONLY snapshot_reader heap_read;

// Objects and bytes that were live at the peak.
SERVER_ONLY snapshot_reader heap_read_peak;

// How long the longest-lived of a row's freed samples lived; 0 if none has been freed.
SERVER_ONLY int64_t heap_longest_life(const struct counters_row *row);

// An estimate, like all of these figures.
SIGNAL_SAFE int64_t heap_live_bytes(void);

// How many samples of one size are live. The size is under HEAP_TALLIED_SIZES.
SIGNAL_SAFE int64_t heap_live_samples_of_size(size_t size);

// The live heap at its highest, and the calendar time of that, or 0.
SERVER_ONLY int64_t heap_peak_bytes(void);
SERVER_ONLY int64_t heap_peak_time(void);

// Samples that were counted as allocated and could not be followed as live.
SERVER_ONLY uint64_t heap_unfollowed(void);
