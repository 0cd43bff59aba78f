#include "shim/profiles/memory/linked/calls.h"

#include "shim/base/caveats.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"

// A count that overflows makes the call fail anyway.
static ALWAYS_INLINE size_t size_of(const struct calls_form *form, const uintptr_t *arguments) {
    return arguments[form->size] * (form->count ? arguments[form->count] : 1);
}

static size_t size_of_copy(const struct calls_form *form, const uintptr_t *arguments) {
    const char *text = (const char *)arguments[form->block];
    return !text ? 0 : (form->size ? strnlen(text, arguments[form->size]) : strlen(text)) + 1;
}

static patch_handler allocate_slowly;

// The allocator has handed out a block that we took to be live, so the compiler must have copied
// its free into a caller. From now on, this entry checks every block that it returns.
static COLD void catch_up(struct patch *patch, const void *address) {
    struct live_record record = heap_detach(address);
    if (!record.row)
        return;
    heap_end_resize(address, &record, true);
    patch->controls.handler = allocate_slowly;
    patch->controls.shortcut_below = 0;
    caveats_add(CAVEAT_HEAP,
                "The program frees some blocks in a way that has no entry to patch, as "
                "after link-time optimization. Such a block counts as live until "
                "its memory is used again.");
}

static __attribute__((noinline)) struct patch_results allocate_slowly(PATCH_PARAMETERS,
                                                                      double passed) {
    struct patch *patch = patch_from(passed);
    const struct calls_form *form = patch->context;
    const uintptr_t all[] = {0, PATCH_ARGUMENTS}, *arguments = all + patch->detail;
    bool copies = form->kind == CALLS_COPIES;
    size_t size = copies ? size_of_copy(form, arguments) : size_of(form, arguments);
    void *old = form->block && !copies ? (void *)arguments[form->block] : NULL;

    struct live_record detached = heap_detach(old);
    struct heap_draw draw = heap_draw(size);
    size_t events = local.heap_events;
    uint64_t counted = draw.weight > 0 ? heap_count_of_this_thread() : 0;
    struct patch_results results = patch->original(PATCH_ARGUMENTS);
    void *address = form->kind == CALLS_STORES     ? ((int)results.first ? NULL : *(void **)a0)
                    : form->kind == CALLS_IN_PLACE ? (results.first >= size ? old : NULL)
                                                   : (void *)results.first;
    if (unlikely(detached.row))
        heap_end_resize(old, &detached, address || size == 0);
    // After an event, the block may be the sample of an entry that this one has called.
    if (unlikely(live_may_hold(address)) && address && events == local.heap_events)
        catch_up(patch, address);
    if (draw.weight == 0 || !address)
        return results;
    // A thread's first call may make libc allocate, which is not this block being counted again.
    if (heap_is_sample(draw, address) || heap_count_of_this_thread() - counted < size) {
        mappings_note_block((uintptr_t)address);
        heap_sample(address, size, draw.weight);
    } else {
        heap_count_note_nested(size, draw.weight);
    }
    return results;
}

static ALWAYS_INLINE uintptr_t pick(size_t number, PATCH_PARAMETERS) {
    (void)a4, (void)a5;
    return number == 1 ? a0 : number == 2 ? a1 : number == 3 ? a2 : a3;
}

HOT static struct patch_results allocate(PATCH_PARAMETERS, double passed) {
    const struct patch *patch = patch_from(passed);
    const struct calls_form *form = patch->context;
    size_t size = pick(patch->detail + form->size, PATCH_ARGUMENTS);
    if (form->count)
        size *= pick(patch->detail + form->count, PATCH_ARGUMENTS);
    if ((form->block &&
         unlikely(live_may_hold((void *)pick(patch->detail + form->block, PATCH_ARGUMENTS)))) ||
        unlikely(!heap_passes(size)))
        return allocate_slowly(PATCH_ARGUMENTS, passed);
    return patch->original(PATCH_ARGUMENTS);
}

static __attribute__((noinline)) struct patch_results release_slowly(PATCH_PARAMETERS,
                                                                     double patch) {
    heap_forget((void *)a0);
    return patch_from(patch)->original(PATCH_ARGUMENTS);
}

HOT static struct patch_results release(PATCH_PARAMETERS, double patch) {
    if (unlikely(live_may_hold((void *)a0)))
        return release_slowly(PATCH_ARGUMENTS, patch);
    return patch_from(patch)->original(PATCH_ARGUMENTS);
}

// mi_heap_area_t.
struct area {
    uintptr_t blocks;
    size_t reserved, committed;
};

// One word of the filter answers for a stretch of addresses, and few stretches have a sample.
static bool forget_area(const void *heap, const struct area *area, void *block, size_t size,
                        void *unused) {
    (void)heap, (void)block, (void)size, (void)unused;
    enum { STRETCH = 96, ALIGNMENT = 8 };
    const struct live_filter *filter = live_filter;
    uintptr_t end = area->blocks + area->committed;
    for (uintptr_t start = area->blocks; start < end; start += STRETCH) {
        uint64_t counters = 1;
        size_t index = live_filter_index(start, filter->mask);
        if (index + sizeof counters <= filter->mask)
            memcpy(&counters, (const uint8_t *)filter->counters + index, sizeof counters);
        for (uintptr_t next = start; counters && next < start + STRETCH && next < end;
             next += ALIGNMENT)
            if (live_may_hold((void *)next))
                heap_forget((void *)next);
    }
    return true;
}

static struct patch_results destroy_heap(PATCH_PARAMETERS, double passed) {
    const struct patch *patch = patch_from(passed);
    bool (*visit_blocks)(uintptr_t heap, bool visits_all, __typeof__(&forget_area) visit,
                         void *context) = (__typeof__(visit_blocks))patch->detail;
    if (!visit_blocks)
        caveats_add(CAVEAT_HEAP, "The program calls mi_heap_destroy, and has no "
                                 "mi_heap_visit_blocks to tell what that frees. Such a block "
                                 "counts as live until its memory is used again.");
    else if (a0)
        visit_blocks(a0, false, forget_area, NULL);
    return patch->original(PATCH_ARGUMENTS);
}

void calls_choose_handler(struct patch *patch) {
    const struct calls_form *form = patch->context;
    patch->controls.shortcut_below = HEAP_SMALL + 1;
    if (form->kind == CALLS_DESTROYS_HEAP) {
        patch->controls.handler = destroy_heap;
    } else if (form->kind == CALLS_COPIES) {
        patch->controls.handler = allocate_slowly;
    } else if (!form->size) {
        patch->controls.handler = release;
        patch->shortcut = STUB_FIRST_IS_BLOCK;
    } else {
        patch->controls.handler = allocate;
        size_t size = form->count || form->block ? 0 : patch->detail + form->size;
        patch->shortcut = size == 1   ? STUB_FIRST_IS_SIZE
                          : size == 2 ? STUB_SECOND_IS_SIZE
                                      : STUB_NO_SHORTCUT;
    }
}
