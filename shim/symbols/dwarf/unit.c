#include "shim/symbols/dwarf/unit.h"

enum { UNIT_TYPE = 2, UNIT_SKELETON = 4, UNIT_SPLIT_COMPILE = 5, UNIT_SPLIT_TYPE = 6 };
enum { SIGNATURE_SIZE = 8, MAX_FIELDS = 256, AT_MIPS_LINKAGE_NAME = 0x2007 };

struct unit_field {
    uint64_t constant;
    uint32_t form;
    enum unit_attribute attribute;
};

static const uint8_t attributes[] = {
    [0x01] = AT_SIBLING,       [0x03] = AT_NAME,          [0x10] = AT_STMT_LIST,
    [0x11] = AT_LOW_PC,        [0x12] = AT_HIGH_PC,       [0x13] = AT_LANGUAGE,
    [0x1b] = AT_COMP_DIR,      [0x31] = AT_ORIGIN,        [0x3b] = AT_DECL_LINE,
    [0x47] = AT_SPECIFICATION, [0x55] = AT_RANGES,        [0x58] = AT_CALL_FILE,
    [0x59] = AT_CALL_LINE,     [0x6e] = AT_LINKAGE_NAME,  [0x72] = AT_STR_OFFSETS_BASE,
    [0x73] = AT_ADDR_BASE,     [0x74] = AT_RNGLISTS_BASE, [0x76] = AT_DWO_NAME,
};

// Split DWARF, from before it was in the standard.
enum { FIRST_GNU_ATTRIBUTE = 0x2130 };
static const uint8_t gnu_attributes[] = {AT_DWO_NAME, AT_DWO_ID, AT_SPLIT_RANGES_BASE,
                                         AT_ADDR_BASE};

static enum unit_attribute attribute_of(uint64_t code) {
    if (code == AT_MIPS_LINKAGE_NAME)
        return AT_LINKAGE_NAME;
    if (code - FIRST_GNU_ATTRIBUTE < COUNT_OF(gnu_attributes))
        return gnu_attributes[code - FIRST_GNU_ATTRIBUTE];
    return code < COUNT_OF(attributes) ? attributes[code] : AT_IGNORED;
}

static bool read_abbreviation(struct unit *unit) {
    struct allocator *allocator = &unit->format.reader->work->allocator;
    struct cursor *cursor = &unit->unread;
    struct unit_abbreviation read = {.code = cursor_unsigned(cursor),
                                     .first_field = unit->field_count};
    if (!read.code)
        cursor_fail(cursor);
    read.tag = cursor_unsigned(cursor);
    read.has_children = cursor_byte(cursor);
    for (;;) {
        uint64_t attribute = cursor_unsigned(cursor), form = cursor_unsigned(cursor);
        if (!attribute && !form)
            break;
        if (++read.field_count > MAX_FIELDS ||
            !allocator_reserve(allocator, &unit->fields, &unit->field_capacity,
                               unit->field_count + 1, sizeof *unit->fields)) {
            cursor_fail(cursor);
            break;
        }
        uint64_t constant = form == FORM_IMPLICIT_CONST ? cursor_signed(cursor) : 0;
        unit->fields[unit->field_count++] =
            (struct unit_field){constant, (uint32_t)form, attribute_of(attribute)};
        int size = reader_form_size(&unit->format, form);
        read.size = size < 0 || read.size < 0 ? READER_SIZE_VARIES : read.size + size;
    }
    if (cursor->failed ||
        !allocator_reserve(allocator, &unit->abbreviations, &unit->abbreviation_capacity,
                           unit->abbreviation_count + 1, sizeof read))
        return false;
    unit->abbreviations[unit->abbreviation_count++] = read;
    return true;
}

// Compilers number them from 1, but need not.
static const struct unit_abbreviation *find_abbreviation(struct unit *unit, uint64_t code) {
    if (likely(code <= unit->abbreviation_count && unit->abbreviations[code - 1].code == code))
        return &unit->abbreviations[code - 1];
    for (size_t i = 0; work_step(unit->format.reader->work) &&
                       (i < unit->abbreviation_count || read_abbreviation(unit));
         i++)
        if (unit->abbreviations[i].code == code)
            return &unit->abbreviations[i];
    return NULL;
}

const struct unit_abbreviation *unit_begin_entry(struct unit *unit, struct cursor *cursor) {
    uint64_t code = cursor_unsigned(cursor);
    const struct unit_abbreviation *found = code ? find_abbreviation(unit, code) : NULL;
    if ((code && !found) || !work_step(unit->format.reader->work))
        cursor_fail(cursor);
    return cursor->failed ? NULL : found;
}

void unit_read_entry(const struct unit *unit, struct cursor *cursor,
                     const struct unit_abbreviation *abbreviation, struct unit_entry *entry) {
    *entry = (struct unit_entry){0};
    for (size_t i = 0; i < abbreviation->field_count; i++) {
        const struct unit_field *field = &unit->fields[abbreviation->first_field + i];
        entry->values[field->attribute] = reader_value(&unit->format, cursor, field->form);
        entry->values[field->attribute].number += field->constant;
    }
}

void unit_skip_entry(const struct unit *unit, struct cursor *cursor,
                     const struct unit_abbreviation *abbreviation) {
    if (abbreviation->size != READER_SIZE_VARIES)
        return cursor_skip(cursor, (uint64_t)abbreviation->size);
    for (size_t i = 0; i < abbreviation->field_count; i++)
        reader_value(&unit->format, cursor, unit->fields[abbreviation->first_field + i].form);
}

// Returns where its abbreviations are.
static uint64_t read_header(struct reader_format *format, struct cursor *cursor) {
    format->version = (unsigned)cursor_number(cursor, 2);
    if (format->version < 5) {
        uint64_t abbreviations = cursor_number(cursor, format->offset_size);
        format->address_size = cursor_byte(cursor);
        return abbreviations;
    }
    unsigned type = cursor_byte(cursor);
    format->address_size = cursor_byte(cursor);
    uint64_t abbreviations = cursor_number(cursor, format->offset_size);
    if (type == UNIT_SKELETON || type == UNIT_SPLIT_COMPILE)
        format->split_id = cursor_number(cursor, SIGNATURE_SIZE);
    if (type == UNIT_TYPE || type == UNIT_SPLIT_TYPE)
        cursor_skip(cursor, SIGNATURE_SIZE + format->offset_size);
    return abbreviations;
}

bool unit_open(struct unit *unit, struct reader *reader, struct reader_file *file,
               struct cursor *cursor) {
    struct reader_format *format = &unit->format;
    *format = (struct reader_format){.reader = reader, .file = file, .start = cursor->at};
    unit->children = reader_take_record(cursor, &format->offset_size);
    unit->unread = cursor_at(&file->sections[DEBUG_ABBREV],
                             unit->abbreviations_base + read_header(format, &unit->children));
    unit->abbreviation_count = unit->field_count = 0;
    if (format->version < 2 || format->version > 5 || format->address_size != sizeof(uint64_t))
        cursor_fail(&unit->children);
    const struct unit_abbreviation *root = unit_begin_entry(unit, &unit->children);
    if (root)
        unit_read_entry(unit, &unit->children, root, &unit->root);
    else
        cursor_fail(&unit->children);
    if (unit->root.values[AT_DWO_ID].kind)
        format->split_id = unit->root.values[AT_DWO_ID].number;
    return !unit->children.failed;
}

uint64_t unit_indexed(const struct unit *unit, enum reader_section section,
                      enum unit_attribute base, uint64_t index) {
    const struct reader_format *format = &unit->format;
    unsigned size = section == DEBUG_ADDR ? format->address_size : format->offset_size;
    struct cursor cursor =
        cursor_at(&format->file->sections[section], unit->root.values[base].number + index * size);
    uint64_t item = cursor_number(&cursor, size);
    format->reader->is_damaged |= cursor.failed;
    return item;
}

uint64_t unit_address(const struct unit *unit, struct value value) {
    return value.kind == VALUE_ADDRESS_INDEX
               ? unit_indexed(unit, DEBUG_ADDR, AT_ADDR_BASE, value.number)
               : value.number;
}

bool unit_text(const struct unit *unit, struct value value, char text[TEXT_SIZE]) {
    *text = '\0';
    if (value.kind == VALUE_TEXT_INDEX)
        value = (struct value){
            VALUE_TEXT, unit_indexed(unit, DEBUG_STR_OFFSETS, AT_STR_OFFSETS_BASE, value.number),
            &unit->format.file->sections[DEBUG_STR]};
    if (value.kind != VALUE_TEXT)
        return false;
    struct cursor cursor = cursor_at(value.section, value.number);
    cursor_text(&cursor, text, TEXT_SIZE);
    unit->format.reader->is_damaged |= cursor.failed;
    return *text;
}
