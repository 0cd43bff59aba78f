#include "shim/symbols/gaps.h"

#include "shim/base/arch.h"

// How far from the targets to look for calls to them.
#define REACH (4 * MIB)

static bool is_in_gap(const struct target *target) {
    return !target->symbol && !target->unwind_start;
}

// Scans the code for direct calls, since each leads to the start of a function, and raises the
// `floor` of the next target to there. The start of the segment counts as one too.
static void note_calls(struct image *image, const Elf64_Phdr *segment,
                       const struct targets *targets, uint64_t low, uint64_t high) {
    uint64_t address = low > segment->p_vaddr + REACH ? low - REACH : segment->p_vaddr, code = 0;
    struct cursor cursor = image_at(image, address);
    for (uint64_t called = segment->p_vaddr; cursor_has_more(&cursor) && address < high + REACH;) {
        if (called - segment->p_vaddr < segment->p_filesz && called <= high) {
            struct target *target = &targets->items[targets_from(targets, called)];
            target->floor = called > target->floor ? called : target->floor;
        }
        code = code >> 8 | (uint64_t)cursor_byte(&cursor) << 56;
        called = ++address % ARCH_INSTRUCTION_ALIGNMENT ? 0 : arch_call_target(address, code);
    }
}

static void find_functions(struct image *image, const struct targets *targets) {
    uint64_t low = 0, high = 0;
    for (const struct target *target = targets->items; target < targets->items + targets->count;
         target++) {
        low = !low && is_in_gap(target) ? target->address : low;
        high = is_in_gap(target) ? target->address : high;
    }
    for (size_t i = 0; high && i < image->segment_count; i++)
        if (image->segments[i].p_type == PT_LOAD && (image->segments[i].p_flags & PF_X))
            note_calls(image, &image->segments[i], targets, low, high);
}

void gaps_fill(struct image *image, const struct targets *targets, bool is_stripped) {
    if (is_stripped)
        find_functions(image, targets);
    struct target before = {0};
    for (struct target *target = targets->items; target < targets->items + targets->count;
         before = *target++) {
        uint64_t floor = before.floor > before.unwind_start ? before.floor : before.unwind_start;
        target->floor = floor > target->floor ? floor : target->floor;
        if (!target->label) {
            target->label = before.label;
            target->label_start = before.label_start;
            target->label_limit = before.label_limit;
        }
        if (is_in_gap(target) && target->label && target->label_start >= target->floor &&
            target->address < target->label_limit) {
            target->symbol = target->label;
            target->symbol_start = target->label_start;
        }
    }
}
