#include "shim/symbols/dwarf/dwarf.h"

#include "shim/support/sort.h"
#include "shim/symbols/dwarf/functions.h"
#include "shim/symbols/dwarf/ranges.h"
#include "shim/symbols/dwarf/split.h"

static const struct {
    const char *name;
    enum section_access access;
} sections[DEBUG_SECTIONS] = {
    [DEBUG_INFO] = {".debug_info", SECTION_AT_RANDOM},
    [DEBUG_ABBREV] = {".debug_abbrev", SECTION_IN_ORDER},
    [DEBUG_ARANGES] = {".debug_aranges", SECTION_IN_ORDER},
    [DEBUG_RANGES] = {".debug_ranges", SECTION_IN_ORDER},
    [DEBUG_RNGLISTS] = {".debug_rnglists", SECTION_IN_ORDER},
    [DEBUG_ADDR] = {".debug_addr", SECTION_IN_ORDER},
    [DEBUG_LINE] = {".debug_line", SECTION_IN_ORDER},
    [DEBUG_STR] = {".debug_str", SECTION_AT_RANDOM},
    [DEBUG_LINE_STR] = {".debug_line_str", SECTION_AT_RANDOM},
    [DEBUG_STR_OFFSETS] = {".debug_str_offsets", SECTION_IN_ORDER},
};

struct search {
    struct reader reader;
    struct image *image;
    struct split split;
    struct unit unit;
    struct lines lines;
    struct names names;
    bool met_damage;

    const struct targets *all;
    size_t incomplete;
    // Copies of those that the present unit covers, so that a damaged unit leaves no trace.
    struct targets claimed;
};

// Copies the targets in a range to `claimed`. Each is marked complete for now, so that overlapping
// ranges don't copy it twice.
static void claim(struct search *search, uint64_t start, uint64_t end) {
    struct targets covered = targets_within(search->all, start, end);
    for (size_t i = 0; i < covered.count && work_step(search->reader.work); i++) {
        if (!covered.items[i].is_complete) {
            covered.items[i].is_complete = true;
            search->claimed.items[search->claimed.count++] = covered.items[i];
        }
    }
}

static int compare_targets(const void *left, const void *right, void *context) {
    (void)context;
    return SORT_ORDER(((const struct target *)left)->address,
                      ((const struct target *)right)->address);
}

static void describe_claimed(struct search *search) {
    struct reader *reader = &search->reader;
    struct targets *claimed = &search->claimed;
    sort(&reader->work->allocator, claimed->items, claimed->count, sizeof *claimed->items,
         compare_targets, NULL);
    struct unit *unit = &search->unit;
    if (claimed->count && !reader->is_damaged) {
        if (unit->root.values[AT_DWO_NAME].kind)
            unit = split_open(&search->split, search->image, unit);
        lines_open(&search->lines, &search->unit);
        if (unit)
            functions_find(unit, &search->lines, &search->names, claimed);
        lines_find(&search->lines, claimed);
    }
    bool is_whole = !reader->is_damaged && !work_fell_short(reader->work);
    for (size_t i = 0; i < claimed->count; i++) {
        struct target *target =
            &search->all->items[targets_from(search->all, claimed->items[i].address)];
        target->frames = is_whole ? claimed->items[i].frames : NULL;
        target->is_complete = target->frames;
        target->lacks_split_unit = !unit;
        search->incomplete -= target->is_complete;
    }
    claimed->count = 0;
    search->met_damage |= reader->is_damaged;
    reader->is_damaged = false;
}

static bool should_continue(const struct search *search, const struct cursor *cursor) {
    return search->incomplete && cursor_has_more(cursor) && work_step(search->reader.work) &&
           !work_fell_short(search->reader.work);
}

// .debug_aranges leads straight to the units that matter.
static void search_by_index(struct search *search) {
    struct reader *reader = &search->reader;
    struct cursor index = cursor_at(&reader->own.sections[DEBUG_ARANGES], 0);
    while (should_continue(search, &index)) {
        struct {
            uint64_t start, size;
        } range;
        unsigned offset_size;
        uint64_t start = index.at;
        struct cursor set = reader_take_record(&index, &offset_size);
        cursor_skip(&set, 2); // its version
        struct cursor unit =
            cursor_at(&reader->own.sections[DEBUG_INFO], cursor_number(&set, offset_size));
        cursor_skip(&set, 2); // the sizes of an address and a segment
        cursor_skip(&set, (start - set.at) % sizeof range);
        while (cursor_read(&set, &range, sizeof range))
            if (range.start >= reader->first_code)
                claim(search, range.start, range.start + range.size);
        if (search->claimed.count) {
            reader->is_damaged = !unit_open(&search->unit, reader, &reader->own, &unit);
            describe_claimed(search);
        }
    }
}

// clang writes no index, and one program may hold both compilers' units.
static void search_every_unit(struct search *search) {
    struct reader *reader = &search->reader;
    struct cursor units = cursor_at(&reader->own.sections[DEBUG_INFO], 0);
    while (should_continue(search, &units)) {
        if (!unit_open(&search->unit, reader, &reader->own, &units)) {
            search->met_damage = true;
            continue;
        }
        for (struct ranges ranges = ranges_of(&search->unit, &search->unit.root);
             ranges_next(&ranges);)
            claim(search, ranges.start, ranges.end);
        describe_claimed(search);
    }
}

static uint64_t find_first_code(const struct image *image) {
    uint64_t first = UINT64_MAX;
    for (size_t i = 0; i < image->section_count; i++) {
        const Elf64_Shdr *section = &image->sections[i];
        if (section->sh_flags & SHF_EXECINSTR && section->sh_addr && section->sh_addr < first)
            first = section->sh_addr;
    }
    return first;
}

static struct section open_section(struct image *image, enum reader_section which) {
    return image_section(image, image_find_section(image, sections[which].name),
                         sections[which].access);
}

bool dwarf_describe(struct image *image, struct image *shared, const struct targets *targets) {
    struct work *work = image->work;
    struct search *search = WORK_NEW(work, struct search, 1);
    if (!search || !(search->claimed.items = WORK_NEW(work, struct target, targets->count)))
        return true;
    search->reader.work = work;
    search->reader.first_code = find_first_code(image);
    for (enum reader_section which = 0; which < DEBUG_SECTIONS; which++) {
        search->reader.own.sections[which] = open_section(image, which);
        search->reader.shared.sections[which] = open_section(shared, which);
    }
    search->image = image;
    search->all = targets;
    search->incomplete = targets->count;
    search_by_index(search);
    search_every_unit(search);
    split_close(&search->split);
    for (size_t i = 0; i < targets->count && !work_fell_short(work); i++)
        targets->items[i].is_complete = true;
    return !search->met_damage || work_fell_short(work);
}
