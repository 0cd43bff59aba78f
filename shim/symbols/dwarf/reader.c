#include "shim/symbols/dwarf/reader.h"

// Sizes that are not a plain number of bytes.
enum { OFFSET = 32, ADDRESS, REFERENCE, UNSIGNED, SIGNED, STRING };

// What a form's number means, if it is not simply a value of one kind.
enum meaning {
    UNKNOWN = VALUE_ABSENT,
    IGNORED = VALUE_REFERENCE + 1,
    BLOCK, // the length of what follows
    TEXT_HERE,
    TEXT_IN_STR,
    TEXT_IN_LINE_STR,
    TEXT_IN_SHARED,
    ENTRY_IN_UNIT,
    ENTRY_IN_FILE,
    ENTRY_IN_SHARED,
};

struct form {
    uint8_t size, meaning;
};

enum { FORM_INDIRECT = 0x16, FIRST_GNU_FORM = 0x1f00 };

static const struct form standard_forms[] = {
    [0x01] = {ADDRESS, VALUE_ADDRESS},        // addr
    [0x03] = {2, BLOCK},                      // block2
    [0x04] = {4, BLOCK},                      // block4
    [0x05] = {2, VALUE_NUMBER},               // data2
    [0x06] = {4, VALUE_NUMBER},               // data4
    [0x07] = {8, VALUE_NUMBER},               // data8
    [0x08] = {STRING, TEXT_HERE},             // string
    [0x09] = {UNSIGNED, BLOCK},               // block
    [0x0a] = {1, BLOCK},                      // block1
    [0x0b] = {1, VALUE_NUMBER},               // data1
    [0x0c] = {1, VALUE_NUMBER},               // flag
    [0x0d] = {SIGNED, VALUE_NUMBER},          // sdata
    [0x0e] = {OFFSET, TEXT_IN_STR},           // strp
    [0x0f] = {UNSIGNED, VALUE_NUMBER},        // udata
    [0x10] = {REFERENCE, ENTRY_IN_FILE},      // ref_addr
    [0x11] = {1, ENTRY_IN_UNIT},              // ref1
    [0x12] = {2, ENTRY_IN_UNIT},              // ref2
    [0x13] = {4, ENTRY_IN_UNIT},              // ref4
    [0x14] = {8, ENTRY_IN_UNIT},              // ref8
    [0x15] = {UNSIGNED, ENTRY_IN_UNIT},       // ref_udata
    [0x17] = {OFFSET, VALUE_NUMBER},          // sec_offset
    [0x18] = {UNSIGNED, BLOCK},               // exprloc
    [0x19] = {0, IGNORED},                    // flag_present
    [0x1a] = {UNSIGNED, VALUE_TEXT_INDEX},    // strx
    [0x1b] = {UNSIGNED, VALUE_ADDRESS_INDEX}, // addrx
    [0x1c] = {4, ENTRY_IN_SHARED},            // ref_sup4
    [0x1d] = {OFFSET, TEXT_IN_SHARED},        // strp_sup
    [0x1e] = {16, IGNORED},                   // data16
    [0x1f] = {OFFSET, TEXT_IN_LINE_STR},      // line_strp
    [0x20] = {8, IGNORED},                    // ref_sig8
    [FORM_IMPLICIT_CONST] = {0, VALUE_NUMBER},
    [0x22] = {UNSIGNED, IGNORED},          // loclistx
    [0x23] = {UNSIGNED, VALUE_LIST_INDEX}, // rnglistx
    [0x24] = {8, ENTRY_IN_SHARED},         // ref_sup8
    [0x25] = {1, VALUE_TEXT_INDEX},        // strx1
    [0x26] = {2, VALUE_TEXT_INDEX},        // strx2
    [0x27] = {3, VALUE_TEXT_INDEX},        // strx3
    [0x28] = {4, VALUE_TEXT_INDEX},        // strx4
    [0x29] = {1, VALUE_ADDRESS_INDEX},     // addrx1
    [0x2a] = {2, VALUE_ADDRESS_INDEX},     // addrx2
    [0x2b] = {3, VALUE_ADDRESS_INDEX},     // addrx3
    [0x2c] = {4, VALUE_ADDRESS_INDEX},     // addrx4
};

static const struct form gnu_forms[] = {
    [0x01] = {UNSIGNED, VALUE_ADDRESS_INDEX}, // GNU_addr_index
    [0x02] = {UNSIGNED, VALUE_TEXT_INDEX},    // GNU_str_index
    [0x20] = {OFFSET, ENTRY_IN_SHARED},       // GNU_ref_alt
    [0x21] = {OFFSET, TEXT_IN_SHARED},        // GNU_strp_alt
};

static struct form look_up(const struct reader_format *format, uint64_t code) {
    struct form form = {0, UNKNOWN};
    if (code < COUNT_OF(standard_forms))
        form = standard_forms[code];
    else if (code - FIRST_GNU_FORM < COUNT_OF(gnu_forms))
        form = gnu_forms[code - FIRST_GNU_FORM];
    if (form.size == ADDRESS || (form.size == REFERENCE && format->version == 2))
        form.size = format->address_size;
    else if (form.size == OFFSET || form.size == REFERENCE)
        form.size = format->offset_size;
    return form;
}

int reader_form_size(const struct reader_format *format, uint64_t code) {
    struct form form = look_up(format, code);
    return form.meaning == UNKNOWN || form.meaning == BLOCK || form.size >= OFFSET
               ? READER_SIZE_VARIES
               : form.size;
}

static uint64_t read_number(struct cursor *cursor, unsigned size) {
    if (size < OFFSET)
        return cursor_number(cursor, size);
    if (size != STRING)
        return cursor_varying(cursor, size == SIGNED);
    uint64_t start = cursor->at;
    while (cursor_byte(cursor))
        ;
    return start;
}

struct value reader_value(const struct reader_format *format, struct cursor *cursor,
                          uint64_t code) {
    struct form form = look_up(format, code == FORM_INDIRECT ? cursor_unsigned(cursor) : code);
    uint64_t number = read_number(cursor, form.size);
    struct section *own = format->file->sections, *shared = format->reader->shared.sections;
    switch (form.meaning) {
    case TEXT_HERE:
        return (struct value){VALUE_TEXT, number, cursor->section};
    case TEXT_IN_STR:
        return (struct value){VALUE_TEXT, number, &own[DEBUG_STR]};
    case TEXT_IN_LINE_STR:
        return (struct value){VALUE_TEXT, number, &own[DEBUG_LINE_STR]};
    case TEXT_IN_SHARED:
        return (struct value){VALUE_TEXT, number, &shared[DEBUG_STR]};
    case ENTRY_IN_UNIT:
        return (struct value){VALUE_REFERENCE, format->start + number, &own[DEBUG_INFO]};
    case ENTRY_IN_FILE:
        return (struct value){VALUE_REFERENCE, number, &own[DEBUG_INFO]};
    case ENTRY_IN_SHARED:
        return (struct value){VALUE_REFERENCE, number, &shared[DEBUG_INFO]};
    case BLOCK:
        cursor_skip(cursor, number);
        break;
    case UNKNOWN:
        cursor_fail(cursor);
        break;
    case IGNORED:
        break;
    default:
        return (struct value){form.meaning, number, NULL};
    }
    return (struct value){VALUE_ABSENT, 0, NULL};
}

struct cursor reader_take_record(struct cursor *cursor, unsigned *offset_size) {
    uint64_t length = cursor_number(cursor, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_take(cursor, length == UINT32_MAX ? cursor_number(cursor, 8) : length);
}
