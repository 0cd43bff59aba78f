// Before node 25, Maglev records no positions for its code. But its checks branch to a table of
// deoptimization exits, and the relocation information says which inlined function each exit is in.
// Only x86-64's instructions are known here.
#include "shim/runtimes/node/v8.h"

enum {
    WORD = sizeof(uintptr_t),
    LONGEST_SEARCH = 4096,
    LONGEST_TABLE = 64 << 10,
    MOST_EXITS = 2048
};

// A conditional jump is two bytes and a distance. An exit is a call through the table of roots.
enum { BRANCH = 0x800f, BRANCH_MASK = 0xf0ff, BRANCH_SIZE = 6 };
enum { EXIT = 0x55ff41, EXIT_MASK = 0xffffff, EXIT_SIZE = 4 };

static bool is_exit(struct peek *peek, uintptr_t address) {
    return (PEEK(uint32_t, peek, address) & EXIT_MASK) == EXIT;
}

// The number of the exit that the nearest check in this direction takes, or -1.
static int find_exit(struct runtime_walk *walk, struct runtime_range code, uintptr_t from,
                     int direction) {
    struct peek *peek = &walk->peek;
    uintptr_t at = direction < 0 ? from - BRANCH_SIZE : from;
    for (int i = 0; i < LONGEST_SEARCH && runtime_range_has(code, at); i++, at += direction) {
        if ((PEEK(uint16_t, peek, at) & BRANCH_MASK) != BRANCH)
            continue;
        uintptr_t target = at + BRANCH_SIZE + PEEK(int32_t, peek, at + 2);
        if (!runtime_range_has(code, target) || !is_exit(peek, target))
            continue;
        int number = 0;
        while (number < MOST_EXITS && is_exit(peek, target -= EXIT_SIZE))
            number++;
        return number;
    }
    return -1;
}

// The table is written from its end. An exit has these three entries in a row, whose modes follow
// one another. Each has a byte for its mode and a step of 0 in the code, and then: the inlining
// site in four bytes, the reason in one, and the exit's number in four.
static int64_t site_of_exit(struct runtime_walk *walk, uintptr_t table, int number) {
    enum { SITE = 6, REASON = 9, NUMBER = 15, NEXT_MODE = 4 };
    struct peek *peek = &walk->peek;
    uint32_t size = (uint32_t)v8_integer(peek_word(peek, table + v8.array_length));
    uintptr_t first = table + v8.array_items;
    walk->work_left -= (int)(size % LONGEST_TABLE);
    for (uintptr_t end = first + size; number >= 0 && size < LONGEST_TABLE && end >= first + NUMBER;
         end--) {
        int mode = __builtin_bswap16(PEEK(uint16_t, peek, end - 2));
        if (__builtin_bswap32(PEEK(uint32_t, peek, end - NUMBER)) == (uint32_t)number &&
            mode <= UINT8_MAX &&
            __builtin_bswap16(PEEK(uint16_t, peek, end - SITE - 2)) == mode + NEXT_MODE &&
            __builtin_bswap16(PEEK(uint16_t, peek, end - REASON - 2)) == mode + 2 * NEXT_MODE)
            return (int32_t)__builtin_bswap32(PEEK(uint32_t, peek, end - SITE));
    }
    return -1;
}

void v8_exits_find_sites(struct runtime_walk *walk, uintptr_t start, uintptr_t address,
                         int64_t sites[2]) {
    struct peek *peek = &walk->peek;
    // A stream has its map, its Code, its relocation information, and the size of its body.
    uintptr_t stream = start - v8.stream_start;
    uintptr_t table = v8.stream_type ? v8_object_at(peek, stream + 2 * (uintptr_t)WORD).address : 0;
    struct runtime_range code = {start, PEEK(uint32_t, peek, stream + 3 * (uintptr_t)WORD)};
    for (int side = 0; side < 2; side++)
        sites[side] = table && runtime_range_has(code, address)
                          ? site_of_exit(walk, table, find_exit(walk, code, address, side ? 1 : -1))
                          : -1;
}
