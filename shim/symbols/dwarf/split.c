#include "shim/symbols/dwarf/split.h"

#include "shim/symbols/sources.h"

// With each section's column in a package's index; 0 if all units share it.
static const struct {
    const char *name;
    enum reader_section section;
    uint32_t column;
} parts[] = {
    {".debug_info.dwo", DEBUG_INFO, 1},
    {".debug_abbrev.dwo", DEBUG_ABBREV, 3},
    {".debug_str_offsets.dwo", DEBUG_STR_OFFSETS, 6},
    {".debug_rnglists.dwo", DEBUG_RNGLISTS, 8},
    {".debug_str.dwo", DEBUG_STR, 0},
};

// The sizes of the headers of DWARF 5's tables, after which a split unit's indexes start.
enum { STR_OFFSETS_HEADER = 8, RNGLISTS_HEADER = 12 };

struct index_header {
    uint32_t version, columns, units, slots;
};

static uint64_t number_at(struct section *index, uint64_t offset, unsigned size) {
    struct cursor cursor = cursor_at(index, offset);
    return cursor_number(&cursor, size);
}

// Sets where the unit's part of each section starts. False if the package does not have it.
static bool find_in_package(struct split *split, uint64_t id, uint64_t starts[DEBUG_SECTIONS]) {
    struct section *index = &split->index;
    struct cursor cursor = cursor_at(index, 0);
    struct index_header header;
    if (!cursor_read(&cursor, &header, sizeof header) || header.columns > DEBUG_SECTIONS)
        return false;
    uint64_t slot = 0;
    while (slot < header.slots && cursor_number(&cursor, sizeof id) != id && !cursor.failed)
        slot++;
    uint64_t rows = sizeof header + sizeof id * header.slots, table = rows + 4UL * header.slots;
    uint64_t row = slot < header.slots ? number_at(index, rows + 4 * slot, 4) : 0;
    for (uint64_t column = 0; row && column < header.columns; column++)
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (parts[i].column && parts[i].column == number_at(index, table + 4 * column, 4))
                starts[parts[i].section] =
                    number_at(index, table + 4 * (row * header.columns + column), 4);
    return row;
}

// The blocks that each section holds are used again, since a program may have thousands of units.
static void open_sections(struct reader *reader, struct image *image) {
    struct section *sections = reader->split.sections;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        section_replace(
            &sections[parts[i].section],
            image_section(image, image_find_section(image, parts[i].name), SECTION_IN_ORDER));
    section_replace(&sections[DEBUG_ADDR], reader->own.sections[DEBUG_ADDR]);
    section_replace(&sections[DEBUG_RANGES], reader->own.sections[DEBUG_RANGES]);
}

static bool open_unit(struct unit *unit, const struct unit *skeleton,
                      const uint64_t starts[DEBUG_SECTIONS]) {
    struct reader *reader = skeleton->format.reader;
    struct cursor units = cursor_at(&reader->split.sections[DEBUG_INFO], starts[DEBUG_INFO]);
    unit->abbreviations_base = starts[DEBUG_ABBREV];
    do
        if (!unit_open(unit, reader, &reader->split, &units))
            return false;
    while (unit->format.split_id != skeleton->format.split_id);
    struct value *values = unit->root.values;
    values[AT_LOW_PC] = skeleton->root.values[AT_LOW_PC];
    values[AT_ADDR_BASE] = skeleton->root.values[AT_ADDR_BASE];
    values[AT_STR_OFFSETS_BASE].number =
        starts[DEBUG_STR_OFFSETS] + (unit->format.version < 5 ? 0 : STR_OFFSETS_HEADER);
    values[AT_RNGLISTS_BASE].number = starts[DEBUG_RNGLISTS] + RNGLISTS_HEADER;
    unit->ranges_base = skeleton->root.values[AT_SPLIT_RANGES_BASE].number;
    return true;
}

static bool open_in(struct split *split, struct image *image, const struct unit *skeleton) {
    uint64_t starts[DEBUG_SECTIONS] = {0};
    if (image == &split->package && !find_in_package(split, skeleton->format.split_id, starts))
        return false;
    skeleton->format.reader->is_damaged = false; // by a file that was tried before
    open_sections(skeleton->format.reader, image);
    return open_unit(&split->unit, skeleton, starts);
}

static void open_index(struct split *split) {
    split->index = image_section(
        &split->package, image_find_section(&split->package, ".debug_cu_index"), SECTION_IN_ORDER);
}

struct unit *split_open(struct split *split, struct image *program, const struct unit *skeleton) {
    if (!split->has_sought_package && sources_open_split_package(&split->package, program))
        open_index(split);
    split->has_sought_package = true;
    image_close(&split->object);
    char name[TEXT_SIZE], directory[TEXT_SIZE];
    unit_text(skeleton, skeleton->root.values[AT_DWO_NAME], name);
    unit_text(skeleton, skeleton->root.values[AT_COMP_DIR], directory);
    if (skeleton->format.reader->is_damaged)
        return NULL;
    bool is_open = open_in(split, &split->package, skeleton) ||
                   (sources_open_named(&split->object, program, directory, name) &&
                    open_in(split, &split->object, skeleton));
    for (size_t i = 0; !is_open && sources_open_next(&split->object, program->work, name, &i);)
        is_open = open_in(split, &split->object, skeleton);
    for (size_t i = 0;
         !is_open && sources_open_next(&split->package, program->work, SOURCES_PACKAGES, &i);) {
        open_index(split);
        is_open = open_in(split, &split->package, skeleton);
    }
    return is_open ? &split->unit : NULL;
}

void split_close(struct split *split) {
    image_close(&split->object);
    image_close(&split->package);
}
