// The sections of a debug file, and the values that their records are made of.
#pragma once

#include "shim/symbols/cursor.h"

enum reader_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_ARANGES,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_ADDR,
    DEBUG_LINE,
    DEBUG_STR,
    DEBUG_LINE_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_SECTIONS
};

struct reader_file {
    struct section sections[DEBUG_SECTIONS];
    // Where its units start, as far as references have led.
    uint64_t *unit_starts, units_end;
    size_t unit_count, unit_capacity;
};

struct reader {
    struct work *work;
    struct reader_file own, shared, split;
    // Linkers move the records of discarded code to address 0, from where they reach over real
    // code. So nothing that starts below the first real instruction is believed.
    uint64_t first_code;
    bool is_damaged; // in the unit being read
};

// How a unit or a line table writes its values.
struct reader_format {
    struct reader *reader;
    struct reader_file *file;
    uint64_t start;    // of the unit
    uint64_t split_id; // which a skeleton and its split unit share
    unsigned version, offset_size, address_size;
};

enum value_kind {
    VALUE_ABSENT,
    VALUE_NUMBER,
    VALUE_ADDRESS_INDEX,
    VALUE_ADDRESS,
    VALUE_LIST_INDEX,
    VALUE_TEXT_INDEX,
    VALUE_TEXT,      // at `number` in `section`
    VALUE_REFERENCE, // likewise
};

struct value {
    enum value_kind kind;
    uint64_t number;
    struct section *section;
};

enum { FORM_IMPLICIT_CONST = 0x21, READER_SIZE_VARIES = -1 };

// Reads the length that starts a unit or a table, and splits off that much.
SERVER_ONLY struct cursor reader_take_record(struct cursor *cursor, unsigned *offset_size);

// An unknown form fails the cursor.
SERVER_ONLY struct value reader_value(const struct reader_format *format, struct cursor *cursor,
                                      uint64_t form);

// In bytes, or READER_SIZE_VARIES.
SERVER_ONLY int reader_form_size(const struct reader_format *format, uint64_t form);
