// From a frame's instruction to its line. A code object's table has had three formats.
#include "shim/runtimes/python/python.h"

enum { INSTRUCTION_SIZE = 2, LONGEST_TABLE = 16 << 20 };

// Each of these returns how far the line of the instruction at `offset` is from the first line.

// 3.9: pairs of a step in the code and a step in the line, which takes effect after it.
static int64_t read_steps(struct peek *peek, struct peek_bytes table, int64_t offset) {
    int64_t line = 0;
    for (int step; (step = peek_next(peek, &table)) >= 0 && (offset -= step) >= 0;)
        line += (int8_t)peek_next(peek, &table);
    return line;
}

// 3.10: pairs of a range's size and its step in the line.
static int64_t read_ranges(struct peek *peek, struct peek_bytes table, int64_t offset) {
    enum { NO_LINE = 0x80 };
    int64_t line = 0;
    for (int size; offset >= 0 && (size = peek_next(peek, &table)) >= 0; offset -= size) {
        int step = peek_next(peek, &table);
        line += step == NO_LINE ? 0 : (int8_t)step;
    }
    return line;
}

static ALWAYS_INLINE int64_t read_signed(struct peek *peek, struct peek_bytes *table) {
    enum { HAS_MORE = 64 };
    uint32_t value = 0;
    int byte = HAS_MORE;
    for (int shift = 0; byte & HAS_MORE && shift < 32; shift += 6)
        value |= (uint32_t)((byte = peek_next(peek, table)) & (HAS_MORE - 1)) << shift;
    return value % 2 ? -(int64_t)(value / 2) : value / 2;
}

// From 3.11: entries of several forms. Only an entry's first byte has its top bit set.
static int64_t read_locations(struct peek *peek, struct peek_bytes table, int64_t offset) {
    enum { STARTS_ENTRY = 0x80, SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14 };
    int64_t line = 0;
    while (offset >= 0) {
        int byte;
        while ((byte = peek_next(peek, &table)) < STARTS_ENTRY)
            if (byte < 0)
                return line;
        offset -= (int64_t)((byte & 7) + 1) * INSTRUCTION_SIZE;
        int form = (byte - STARTS_ENTRY) >> 3;
        if (form <= SAME_LINE)
            continue;
        if (form < NO_COLUMNS)
            line += form - SAME_LINE;
        else if (form <= LONG_FORM)
            line += read_signed(peek, &table);
    }
    return line;
}

static int64_t find_offset(struct peek *peek, uintptr_t record, uintptr_t code) {
    const struct python_layout *layout = python.layout;
    if (!layout->code_instructions)
        return (int64_t)PEEK(int32_t, peek, record + layout->frame_instruction) *
               (layout->minor == 10 ? INSTRUCTION_SIZE : 1);
    uintptr_t first = code + layout->code_instructions;
    if (layout->code_bytecodes) { // each thread runs a copy of its own
        uintptr_t index = PEEK(uint32_t, peek, record + layout->frame_bytecode_index);
        first = peek_word(peek, peek_word(peek, code + layout->code_bytecodes) +
                                    layout->bytecodes_entries + index * sizeof first);
    }
    return (int32_t)(peek_word(peek, record + layout->frame_instruction) - first);
}

int64_t python_lines_find(struct peek *peek, uintptr_t record, uintptr_t code) {
    const struct python_layout *layout = python.layout;
    int64_t offset = find_offset(peek, record, code);
    int64_t line = PEEK(int32_t, peek, code + layout->code_first_line);
    uintptr_t bytes = peek_word(peek, code + layout->code_lines);
    uintptr_t size = peek_word(peek, bytes + layout->object_size);
    if (size > LONGEST_TABLE)
        return 0;
    struct peek_bytes table = {bytes + layout->bytes_data, bytes + layout->bytes_data + size};
    return line + (layout->minor >= 11   ? read_locations(peek, table, offset)
                   : layout->minor == 10 ? read_ranges(peek, table, offset)
                                         : read_steps(peek, table, offset));
}
