#include "shim/symbols/dwarf/functions.h"

#include "shim/symbols/dwarf/ranges.h"

enum { MAX_DEPTH = 1024 };

struct walk {
    struct unit *unit;
    struct lines *lines;
    struct names *names;
    const struct targets *targets;
    size_t unfound; // targets for which no function has been found
};

// gcc may split a function and inline one part back into the other. It describes that as a call
// from the function's own first line, which the source does not have.
static bool is_part_of(const struct target_frame *caller, const struct target_frame *function,
                       const struct unit_entry *entry) {
    return caller->name == function->name && caller->start_line == function->start_line &&
           entry->values[AT_CALL_LINE].number == caller->start_line;
}

// Adds a frame to each target that the entry covers, if that target's innermost frame is the entry
// at `outer`: the function that this one was inlined into, or 0 for none. So if several functions
// share code, the first is taken.
static void enter(struct walk *walk, const struct unit_entry *entry, uint64_t offset,
                  uint64_t outer) {
    struct work *work = walk->unit->format.reader->work;
    struct target_frame function = {.file = "", .entry = offset};
    for (struct ranges ranges = ranges_of(walk->unit, entry); ranges_next(&ranges);) {
        struct targets covered = targets_within(walk->targets, ranges.start, ranges.end);
        for (size_t i = 0; i < covered.count && work_step(work); i++) {
            struct target_frame *caller = covered.items[i].frames, *frame;
            if ((caller ? caller->entry : 0) != outer)
                continue;
            if (!function.name)
                names_find(walk->names, walk->unit, offset, &function);
            if (caller && is_part_of(caller, &function, entry)) {
                caller->entry = offset;
                continue;
            }
            if (!(frame = WORK_NEW(work, struct target_frame, 1)))
                return;
            *frame = function;
            frame->caller = caller;
            covered.items[i].frames = frame;
            if (caller) {
                caller->file = lines_file(walk->lines, entry->values[AT_CALL_FILE].number);
                caller->line = (uint32_t)entry->values[AT_CALL_LINE].number;
            } else {
                walk->unfound--;
            }
        }
    }
}

// No subtree is skipped: a lambda's code is described inside a function that does not cover it.
void functions_find(struct unit *unit, struct lines *lines, struct names *names,
                    const struct targets *targets) {
    struct walk walk = {unit, lines, names, targets, targets->count};
    struct cursor cursor = unit->children;
    uint64_t outers[MAX_DEPTH]; // at each depth, the nearest function around it
    size_t depth = 0;
    outers[0] = 0;
    while (cursor_has_more(&cursor) && (walk.unfound || outers[depth])) {
        uint64_t offset = cursor.at, outer = outers[depth];
        const struct unit_abbreviation *abbreviation = unit_begin_entry(unit, &cursor);
        if (!abbreviation) {
            depth -= depth > 0;
            continue;
        }
        bool has_children = abbreviation->has_children;
        bool is_inlined = abbreviation->tag == TAG_INLINED_SUBROUTINE;
        if (abbreviation->tag == TAG_SUBPROGRAM || (is_inlined && outer)) {
            struct unit_entry entry;
            unit_read_entry(unit, &cursor, abbreviation, &entry);
            enter(&walk, &entry, offset, is_inlined ? outer : 0);
            outer = offset;
        } else {
            unit_skip_entry(unit, &cursor, abbreviation);
        }
        if (has_children && depth + 1 == MAX_DEPTH)
            cursor_fail(&cursor);
        else if (has_children)
            outers[++depth] = outer;
    }
    unit->format.reader->is_damaged |= cursor.failed;
}
