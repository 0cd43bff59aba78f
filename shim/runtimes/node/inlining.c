// The functions that V8's compilers have inlined, read from its deoptimization data.
#include "shim/base/argument.h"
#include "shim/base/instruction.h"
#include "shim/runtimes/node/v8.h"
#include "shim/support/hash.h"

enum { WORD = sizeof(uintptr_t) };

// A function's instructions start at a multiple of CODE_ALIGNMENT, and are seldom longer than
// LONGEST_CODE.
enum { CODE_ALIGNMENT = 32, LONGEST_CODE = 256 << 10, CACHE_LINE = 64 };

// The maps of V8's own types share one page of its read-only heap.
enum { V8_PAGE_SIZE = 256 << 10 };

enum { MAX_INLINED = 64, LONGEST_TABLE = 128 << 10 };

// An inlining site holds the source position of the call, and then the callee's index among the
// literals.
enum { SITE_SIZE = 16, SITE_CALLEE = 8 };

struct code {
    uintptr_t object, start;
    uintptr_t data, positions; // 0 unless it is optimized code of the function that we expect
};

// What the two searches below have found for an address. V8 moves and frees code, so an entry
// counts only while the same objects are found at that distance before the address.
union found {
    struct {
        uint64_t distance : 18; // from the start of the code
        uint64_t site : 16;     // its number plus 1
        uint64_t check : 30;
    };
    uint64_t word;
};
static SPARSE _Atomic uint64_t found_lately[1 << 12];

// Most words are machine code, so one is followed as a map only if it points near a map that we
// know. `readable` is an address that can be read. A search may run off the start of the code's
// mapping, and a debugger would stop at that fault, so each other page is checked first.
static bool is_code_start(struct peek *peek, uintptr_t known_map, uintptr_t start,
                          uintptr_t *readable) {
    uintptr_t header = start - (v8.stream_type ? v8.stream_start : v8.code_start);
    if ((header ^ *readable) >= 4 * KIB && !argument_is_readable((const void *)header, WORD)) {
        peek->has_failed = true;
        return false;
    }
    uintptr_t map = peek_word(peek, *readable = header);
    return (map ^ known_map) < V8_PAGE_SIZE && map % WORD == 1 &&
           PEEK(uint16_t, peek, map - 1 + v8.map_type) ==
               (v8.stream_type ? v8.stream_type : v8.code_type);
}

// A frame does not point to the object that holds its instructions, so we search backward for that
// object's header. 0 if there is none.
static uintptr_t find_start(struct runtime_walk *walk, uintptr_t known_map, uintptr_t address) {
    for (uintptr_t start = address & -(uintptr_t)CODE_ALIGNMENT, readable = address;
         address - start < LONGEST_CODE && !walk->peek.has_failed; start -= CODE_ALIGNMENT) {
        walk->work_left -= start % CACHE_LINE == 0;
        if (is_code_start(&walk->peek, known_map, start, &readable))
            return start;
    }
    return 0;
}

// The item before the sites is the outermost function, or in later versions a wrapper of it.
static bool is_code_of(struct peek *peek, uintptr_t data, uintptr_t shared) {
    uintptr_t owner = v8_object_at(peek, v8_item(peek, data, v8.inlining_sites - 1)).address;
    return owner && (owner == shared || v8_object_at(peek, owner + WORD).address == shared);
}

// Later versions keep the instructions in a stream, which points to its Code.
static struct code code_at(struct peek *peek, uintptr_t shared, uintptr_t start) {
    struct code code = {v8.stream_type
                            ? v8_typed_at(peek, start - v8.stream_start + WORD, v8.code_type)
                            : start - v8.code_start,
                        .start = start};
    struct v8_object data =
        v8_object_at(peek, code.object ? code.object + v8.code_deoptimization : 0);
    if (data.address && data.type != v8.bytecode_type && is_code_of(peek, data.address, shared)) {
        code.data = data.address;
        code.positions = v8_object_at(peek, code.object + v8.code_positions).address;
    }
    return code;
}

// Compiled code calls the allocator from its end, often with no position, and then jumps back to
// fill in the object. Returns the address that it jumps to, or 0.
static uintptr_t find_way_back(uintptr_t in_call) {
    enum { MOST_INSTRUCTIONS = 48 };
    uint8_t code[2 * INSTRUCTION_LONGEST];
    uintptr_t next = in_call + 1;
    for (int i = 0; i < MOST_INSTRUCTIONS && peek_copy(next, code, sizeof code); i++) {
        struct instruction instruction = instruction_decode(code);
        next += instruction.length;
        if (instruction.effect == INSTRUCTION_JUMP && next + instruction.amount < in_call)
            return next + instruction.amount;
        if (instruction.effect != INSTRUCTION_PLAIN && instruction.effect < INSTRUCTION_MOVES_SP)
            break;
    }
    return 0;
}

// The entry for an instruction, and the position in the entry after it.
struct position {
    uint64_t offset, position, next;
};

// The table is of pairs: a step in the code, with flags in its lowest bits, and a zigzag-encoded
// step in the position.
static struct position find_position(struct runtime_walk *walk, uintptr_t table, uintptr_t offset) {
    struct peek *peek = &walk->peek;
    uint32_t size = (uint32_t)v8_integer(peek_word(peek, table + v8.array_length));
    uintptr_t first = table + v8.array_items;
    struct peek_bytes bytes = {first, first + (size < LONGEST_TABLE ? size : 0)};
    int flag_bits = v8.major >= 14 ? 2 : 1;
    struct position found = {0};
    for (uint64_t at = 0; at <= offset && bytes.at < bytes.end && !peek->has_failed;) {
        at += v8_take_number(peek, &bytes) >> flag_bits;
        uint64_t step = v8_take_number(peek, &bytes);
        found.next += step >> 1 ^ -(step & 1);
        if (at <= offset)
            found = (struct position){at, found.next, found.next};
    }
    walk->work_left -= (int)(bytes.at - first);
    return found;
}

// The number of the inlining site that a source position belongs to, or -1.
static int64_t site_of(uint64_t position) {
    return (int64_t)(position >> 31 & UINT16_MAX) - 1;
}

// True of the innermost frame of an object's stack.
static bool is_allocating(const struct runtime_walk *walk) {
    return v8_heap_is_taking_sample && walk->ring.next == 0;
}

// The site that called this one, or -1.
static int64_t caller_of(struct peek *peek, const struct code *code, int64_t site) {
    uintptr_t sites = v8_object_at(peek, v8_item(peek, code->data, v8.inlining_sites)).address;
    int64_t count = sites ? v8_integer(peek_word(peek, sites + v8.array_length)) / SITE_SIZE : 0;
    return site >= 0 && site < count
               ? site_of(peek_word(peek, sites + v8.array_items + (uintptr_t)site * SITE_SIZE))
               : -1;
}

// The innermost site that holds the checks on both sides of an address. A site has a higher number
// than its caller's.
static int64_t site_between_checks(struct runtime_walk *walk, const struct code *code,
                                   uintptr_t address) {
    int64_t sides[2];
    v8_exits_find_sites(walk, code->start, address, sides);
    for (int depth = 0; depth < MAX_INLINED && sides[0] != sides[1]; depth++) {
        int64_t *inner = &sides[sides[1] > sides[0]];
        *inner = caller_of(&walk->peek, code, *inner);
    }
    return sides[0] == sides[1] ? sides[0] : -1;
}

// An allocation has no position, but the stores that fill in a literal do. If another site's come
// only later, they are a constructor's, whose caller made the object.
static int64_t site_of_object(struct runtime_walk *walk, const struct code *code,
                              uintptr_t address) {
    enum { FIRST_STORE = 20 };
    uintptr_t back = find_way_back(address),
              offset = (back > code->start ? back : address) - code->start;
    if (!code->positions || !v8_integer(peek_word(&walk->peek, code->positions + v8.array_length)))
        return site_between_checks(walk, code, code->start + offset);
    struct position near =
        find_position(walk, code->positions, offset + (back > code->start ? FIRST_STORE : 0));
    int64_t site = site_of(near.position), next = site_of(near.next);
    return back <= code->start || near.offset >= offset || next == site
               ? site
               : caller_of(&walk->peek, code, next);
}

static uint64_t check_of(uintptr_t address, const struct code *code) {
    uint64_t hash = hash_word(hash_word(0, address), code->object);
    return hash_word(hash_word(hash, code->data), code->positions) >> 34;
}

// Fills in the code that holds `address`, and returns the site that the address is in, or -1.
static int64_t find_site(struct runtime_walk *walk, uintptr_t shared, uintptr_t address,
                         struct code *code) {
    struct peek *peek = &walk->peek;
    uintptr_t known_map = peek_word(peek, shared);
    _Atomic uint64_t *entry =
        &found_lately[hash_word(is_allocating(walk), address) % COUNT_OF(found_lately)];
    union found found = {.word = *entry};
    // V8 may copy its built-in code, the interpreter included, to where it is in no module and has
    // no header. The search is longest there, so it is remembered too.
    union found headless = {.check = check_of(address, &(struct code){0})};
    if (found.word == headless.word)
        return -1;
    if (found.word &&
        is_code_start(peek, known_map, address - found.distance, &(uintptr_t){address})) {
        *code = code_at(peek, shared, address - found.distance);
        if (found.check == check_of(address, code))
            return (int64_t)found.site - 1;
    }
    peek->has_failed = false;
    uintptr_t start = find_start(walk, known_map, address);
    if (!start) {
        *entry = headless.word;
        return -1;
    }
    *code = code_at(peek, shared, start);
    int64_t site = code->data && is_allocating(walk) ? site_of_object(walk, code, address)
                   : code->positions
                       ? site_of(find_position(walk, code->positions, address - start).position)
                       : -1;
    if (!peek->has_failed)
        *entry = (union found){{address - start, site + 1, check_of(address, code)}}.word;
    return site;
}

void v8_inlining_add(struct runtime_walk *walk, uintptr_t shared, uintptr_t address) {
    struct peek *peek = &walk->peek;
    struct code code = {0};
    int64_t number = find_site(walk, shared, address, &code);
    if (number < 0)
        return;
    uintptr_t literals = v8_object_at(peek, v8_item(peek, code.data, v8.literals)).address;
    uintptr_t sites = v8_object_at(peek, v8_item(peek, code.data, v8.inlining_sites)).address;
    int64_t count = sites ? v8_integer(peek_word(peek, sites + v8.array_length)) / SITE_SIZE : 0;
    for (int depth = 0; depth < MAX_INLINED && number >= 0 && number < count; depth++) {
        uintptr_t site = sites + v8.array_items + (uintptr_t)number * SITE_SIZE;
        int32_t index = PEEK(int32_t, peek, site + SITE_CALLEE); // -1 for a recursive call
        uintptr_t callee = index == -1
                               ? shared
                               : v8_typed_at(peek, v8_item(peek, literals, index), v8.shared_type);
        if (!callee || !v8_functions_add(walk, callee))
            return frame_ring_put(&walk->ring, FRAME_SKIPPED);
        number = site_of(peek_word(peek, site));
    }
}
