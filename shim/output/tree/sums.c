#include "shim/output/tree/sums.h"

#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "shim/support/sort.h"

#include <string.h>

// A sum that passes this size keeps its largest stacks whole, and only the inner frames of the
// next. The rest become one.
#define LARGEST_SUM (24 * MIB)
enum { WHOLE_STACKS = 2000, CUT_STACKS = 16000, CUT_DEPTH = 2 };

// A summary shows a function and its nearest caller, past the frames of libraries.
enum { USEFUL_DEPTH = 24 };

static struct store {
    struct sum sum;
    struct arena arenas[2];
    size_t current;
} stores[LINK_PROFILES];
static bool is_closed;

// No task may find a sum half changed.
static void never_yield(void) {}

// Takes out whatever tells processes apart, so that a thousand runs of a program share their rows.
// Only whole stacks and their labels can show that a thread was idle.
static void generalize(struct profile *profile, bool is_wall) {
    for (size_t i = 0; i < profile->mapping_count; i++)
        profile->mappings[i].start = profile->mappings[i].limit = 0;
    for (size_t i = 0; i < profile->location_count; i++) {
        struct profile_location *location = &profile->locations[i];
        if (location->line_count == 0 || location->lines->name[0] != '[')
            location->address = location->function_offset;
    }
    for (size_t i = 0; !is_wall && i < profile->sample_count; i++) {
        struct profile_sample *sample = &profile->samples[i];
        sample->label_count = 0;
        sample->depth = sample->depth < USEFUL_DEPTH ? sample->depth : USEFUL_DEPTH;
    }
    profile->comment_count = 0;
}

// Replaces the sum with `profile`, which may be the sum itself.
static void replace(struct store *store, const struct profile *profile) {
    struct arena *next = &store->arenas[!store->current];
    arena_start(next);
    next->allocator.pace = never_yield;
    store->sum.profile = profile_create(&next->allocator, &profile->shape);
    if (store->sum.profile)
        merge_add(store->sum.profile, profile, NULL);
    arena_release(&store->arenas[store->current]);
    store->current = !store->current;
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct profile_sample *first = left, *second = right;
    return SORT_ORDER(second->values[COUNTERS_AMOUNT], first->values[COUNTERS_AMOUNT]);
}

static void shrink(struct store *store) {
    struct profile *profile = store->sum.profile;
    uint32_t other = profile_add_location(profile, &profile_other_stacks);
    sort(profile->allocator, profile->samples, profile->sample_count, sizeof *profile->samples,
         larger_first, NULL);
    for (size_t i = WHOLE_STACKS; other && i < profile->sample_count; i++) {
        struct profile_sample *sample = &profile->samples[i];
        if (i >= CUT_STACKS)
            sample->locations = &other;
        size_t most = i < CUT_STACKS ? CUT_DEPTH : 1;
        sample->depth = sample->depth < most ? sample->depth : most;
        sample->label_count = 0;
    }
    replace(store, profile);
}

static void add(enum link_section section, struct profile *profile,
                const struct census_process *process) {
    struct store *store = &stores[section];
    struct sum *sum = &store->sum;
    int64_t total = profile_total(profile, COUNTERS_AMOUNT);
    if (section == LINK_PEAK && total <= sum->total)
        return;
    generalize(profile, section == LINK_WALL);
    if (section == LINK_PEAK || !sum->profile)
        replace(store, profile);
    else
        merge_add(sum->profile, profile, NULL);
    sum->total = section == LINK_PEAK ? total : profile_sum(sum->total, total);
    sum->pid = process->pid;
    memcpy(sum->name, process->name, sizeof sum->name);
    if (sum->profile && store->arenas[store->current].mapped > LARGEST_SUM)
        shrink(store);
}

void sums_add(enum link_section section, const struct buffer *bytes,
              const struct census_process *process) {
    struct arena scratch;
    arena_start(&scratch);
    struct profile *profile = pprof_read(&scratch.allocator, bytes->bytes, bytes->size);
    if (profile && !is_closed &&
        profile->shape.value_count == link_kind(section)->shape->value_count)
        add(section, profile, process);
    arena_release(&scratch);
}

void sums_close(void) {
    is_closed = true;
}

struct sum *sums_get(enum link_section section) {
    return &stores[section].sum;
}
