// From a frame's instruction to its line. A code object's table has had three formats, and each can
// only be read from its start. So every answer is cached, and so are checkpoints in a long table.
#include "shim/runtimes/python/cache.h"

enum { INSTRUCTION_SIZE = 2, LONGEST_TABLE = 16 << 20 };

// No table covers more code than this for each of its own bytes.
enum { MOST_CODE_PER_BYTE = 128 };

// In bytes of code.
enum { CHECKPOINT_GAP = 4096 };

// The size of a range of code, or -1 at the table's end; and how the line changes with it.
struct entry {
    int size;
    int64_t step;
};

// Before 3.11: a byte for each.
static ALWAYS_INLINE struct entry read_pair(struct peek *peek, struct peek_bytes *table) {
    enum { NO_LINE = 0x80 };
    int size = peek_next(peek, table), step = peek_next(peek, table);
    return (struct entry){size, step == NO_LINE && python.layout->minor == 10 ? 0 : (int8_t)step};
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
static ALWAYS_INLINE struct entry read_location(struct peek *peek, struct peek_bytes *table) {
    enum { STARTS_ENTRY = 0x80, SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14 };
    int byte;
    while ((byte = peek_next(peek, table)) < STARTS_ENTRY)
        if (byte < 0)
            return (struct entry){.size = -1};
    int form = (byte - STARTS_ENTRY) >> 3;
    return (struct entry){((byte & 7) + 1) * INSTRUCTION_SIZE,
                          form <= SAME_LINE || form > LONG_FORM ? 0
                          : form < NO_COLUMNS                   ? form - SAME_LINE
                                                                : read_signed(peek, table)};
}

// Checkpoint N is the entry whose range has the offset N * CHECKPOINT_GAP.
union checkpoint {
    struct {
        uint32_t index : 24;  // of the entry, in the table
        uint32_t earlier : 8; // how far before that offset its range starts
        int32_t line;         // before its step, and counted from the first line
    };
    uint64_t word;
};

// How far the line at `offset` is from the first line. False if the allowance ran out first.
static bool read_table(struct peek *peek, struct peek_bytes table, int64_t offset,
                       struct python_lines_query query, int64_t *distance) {
    union checkpoint from;
    int64_t number = offset / CHECKPOINT_GAP;
    for (; number && !python_cache_find(python_cache_key(query.identity, PYTHON_CHECKPOINT, number),
                                        &from.word);
         number--)
        if (--*query.allowance < 0)
            return false;
    from.word = number ? from.word : 0;
    int minor = python.layout->minor;
    int64_t start = number * CHECKPOINT_GAP - from.earlier, line = from.line;
    uintptr_t first = table.at, limit = (table.at += from.index) + (uintptr_t)*query.allowance;
    uintptr_t at;
    while ((at = table.at) < limit) {
        struct entry entry = minor >= 11 ? read_location(peek, &table) : read_pair(peek, &table);
        if (entry.size < 0)
            break;
        if (unlikely(start + entry.size > (number + 1) * CHECKPOINT_GAP)) {
            number++;
            union checkpoint here = {{at - first, number * CHECKPOINT_GAP - start, (int32_t)line}};
            python_cache_keep(python_cache_key(query.identity, PYTHON_CHECKPOINT, number),
                              here.word);
        }
        start += entry.size;
        // In 3.9 a step takes effect after its range.
        line += start <= offset || minor > 9 ? entry.step : 0;
        if (start > offset)
            break;
    }
    *query.allowance = (int32_t)(limit - at);
    *distance = line;
    return at < limit;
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

static __attribute__((noinline)) int64_t find_slowly(struct peek *peek, int64_t offset,
                                                     struct python_lines_query query) {
    const struct python_layout *layout = python.layout;
    int64_t line = PEEK(int32_t, peek, query.code + layout->code_first_line), distance = 0;
    uintptr_t bytes = peek_word(peek, query.code + layout->code_lines);
    uintptr_t size = peek_word(peek, bytes + layout->object_size);
    struct peek_bytes table = {bytes + layout->bytes_data, bytes + layout->bytes_data + size};
    if (offset < 0) // the frame has yet to start
        return line;
    if (size >= LONGEST_TABLE || *query.allowance <= 0)
        return 0;
    int64_t end = (int64_t)size * MOST_CODE_PER_BYTE;
    return read_table(peek, table, offset < end ? offset : end, query, &distance) ? line + distance
                                                                                  : 0;
}

int64_t python_lines_find(struct peek *peek, uintptr_t record, struct python_lines_query query) {
    int64_t offset = find_offset(peek, record, query.code);
    uint64_t key = python_cache_key(query.identity, PYTHON_LINE, offset), known;
    if (likely(python_cache_find(key, &known)))
        return (int64_t)known;
    int64_t line = find_slowly(peek, offset, query);
    if (line && !peek->has_failed)
        python_cache_keep(key, line);
    return line;
}
