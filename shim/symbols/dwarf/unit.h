// A compilation unit: a tree of entries, each spelled out by one of the unit's abbreviations.
#pragma once

#include "shim/symbols/dwarf/reader.h"

enum unit_tag {
    TAG_CLASS = 0x02,
    TAG_STRUCTURE = 0x13,
    TAG_UNION = 0x17,
    TAG_INLINED_SUBROUTINE = 0x1d,
    TAG_SUBPROGRAM = 0x2e,
    TAG_NAMESPACE = 0x39,
};

// The attributes that we read.
enum unit_attribute {
    AT_IGNORED,
    AT_SIBLING,
    AT_NAME,
    AT_LINKAGE_NAME,
    AT_LOW_PC,
    AT_HIGH_PC,
    AT_RANGES,
    AT_ORIGIN,
    AT_SPECIFICATION,
    AT_DECL_LINE,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_LANGUAGE,
    AT_STMT_LIST,
    AT_COMP_DIR,
    AT_STR_OFFSETS_BASE,
    AT_ADDR_BASE,
    AT_RNGLISTS_BASE,
    AT_DWO_NAME,
    AT_DWO_ID,
    AT_SPLIT_RANGES_BASE,
    AT_COUNT
};

struct unit_abbreviation {
    uint64_t code, tag;
    bool has_children;
    int64_t size; // of all its values, or READER_SIZE_VARIES
    size_t first_field, field_count;
};

struct unit_entry {
    struct value values[AT_COUNT];
};

// Start one as zero. Opening it again uses the same memory.
struct unit {
    struct reader_format format;
    struct cursor children; // of the root
    struct unit_entry root;
    uint64_t abbreviations_base, ranges_base; // of a split unit; set by symbols/dwarf/split.c

    // Abbreviations are read only as far as they are needed.
    struct cursor unread;
    struct unit_abbreviation *abbreviations;
    size_t abbreviation_count, abbreviation_capacity;
    struct unit_field *fields;
    size_t field_count, field_capacity;
};

// Reads the header and root of the unit at `cursor`, and moves that past the unit. False if it is
// damaged.
SERVER_ONLY bool unit_open(struct unit *unit, struct reader *reader, struct reader_file *file,
                           struct cursor *cursor);

// Starts on the entry at `cursor`; one of the two functions below finishes it. The result is good
// until the next call. NULL at the end of a list of children, or if the cursor has failed.
SERVER_ONLY const struct unit_abbreviation *unit_begin_entry(struct unit *unit,
                                                             struct cursor *cursor);

SERVER_ONLY void unit_read_entry(const struct unit *unit, struct cursor *cursor,
                                 const struct unit_abbreviation *abbreviation,
                                 struct unit_entry *entry);

SERVER_ONLY void unit_skip_entry(const struct unit *unit, struct cursor *cursor,
                                 const struct unit_abbreviation *abbreviation);

// These follow a value to what it stands for, and tell the reader of any damage.
SERVER_ONLY uint64_t unit_address(const struct unit *unit, struct value value);
SERVER_ONLY bool unit_text(const struct unit *unit, struct value value, char text[TEXT_SIZE]);

// Item `index` of the table that the root's attribute `base` points at in `section`.
SERVER_ONLY uint64_t unit_indexed(const struct unit *unit, enum reader_section section,
                                  enum unit_attribute base, uint64_t index);
