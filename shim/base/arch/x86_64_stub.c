#include "shim/base/stub.h"

#ifdef __x86_64__

#include "shim/base/arch.h"
#include "shim/base/heap_fast_path.h"
#include "shim/base/instruction.h"

#include <string.h>

const uintptr_t stub_reach = 2 * GIB - MIB;

enum { JUMP = 0xe9, JUMP_SIZE = 5 };

_Static_assert(offsetof(struct live_filter, counters) == 8, "put_opening has this offset");

struct writer {
    struct stub *stub;
    size_t size;
    uint8_t origin;
    bool has_failed;
};

static void put(struct writer *writer, const void *bytes, size_t size) {
    memcpy(writer->stub->code + writer->size, bytes, size);
    memset(writer->stub->origins + writer->size, writer->origin, size);
    writer->size += size;
}

#define PUT(writer, text) put(writer, text, sizeof(text) - 1)

// For an instruction that ends `rest` bytes after this distance.
static void put_distance(struct writer *writer, uintptr_t target, size_t rest) {
    intptr_t distance =
        (intptr_t)(target - (uintptr_t)writer->stub->code - writer->size - rest) - 4;
    writer->has_failed |= distance != (int32_t)distance;
    put(writer, &distance, 4);
}

static void put_jump(struct writer *writer, uintptr_t target) {
    put(writer, &(uint8_t){JUMP}, 1);
    put_distance(writer, target, 0);
}

static void put_number_in_r11(struct writer *writer, uintptr_t number) {
    PUT(writer, "\x49\xbb"); // movabs $number, %r11
    put(writer, &number, sizeof number);
}

static uintptr_t target_at(const uint8_t *distance, const uint8_t *end) {
    int32_t amount;
    memcpy(&amount, distance, sizeof amount);
    return (uintptr_t)end + (uintptr_t)(intptr_t)amount;
}

// A call becomes a push of its own return address, and a jump. After the push, the stack is as at
// any function's entry.
static void move_call(struct writer *writer, const uint8_t *code, const uint8_t *end) {
    bool is_direct = end - code >= 5 && end[-5] == 0xe8 && (end - code == 5 || *code == 0x67);
    writer->has_failed |= !is_direct && !(end - code == 6 && code[0] == 0xff && code[1] == 0x15);
    put_number_in_r11(writer, (uintptr_t)end);
    PUT(writer, "\x41\x53"); // push %r11
    writer->origin = 0;
    put(writer, is_direct ? "\x90\xe9" : "\xff\x25", 2); // jmp, or jmp *slot(%rip)
    put_distance(writer, target_at(end - 4, end), 0);
}

// False if the code does not go on to the next instruction.
static bool move(struct writer *writer, const uint8_t *code, struct instruction instruction) {
    const uint8_t *end = code + instruction.length;
    uintptr_t target = (uintptr_t)end + (uintptr_t)(intptr_t)instruction.amount;
    size_t relative = (size_t)instruction_relative_operand(code);
    if (instruction.effect == INSTRUCTION_CALL) {
        move_call(writer, code, end);
    } else if (instruction.effect == INSTRUCTION_JUMP) {
        put_jump(writer, target);
    } else if (instruction.effect == INSTRUCTION_BRANCH) {
        bool is_short = code[0] >> 4 == 7;
        writer->has_failed |= !is_short && code[0] != 0x0f;
        put(writer, (uint8_t[]){0x0f, 0x80 | (code[!is_short] & 0xf)}, 2);
        put_distance(writer, target, 0);
    } else if (relative) {
        size_t rest = instruction.length - relative - 4;
        put(writer, code, relative);
        put_distance(writer, target_at(code + relative, end), rest);
        put(writer, end - rest, rest);
    } else {
        put(writer, code, instruction.length);
    }
    return instruction.effect != INSTRUCTION_CALL && instruction.effect != INSTRUCTION_JUMP &&
           instruction.effect != INSTRUCTION_RETURN;
}

// The length of an instruction that compilers put between functions, or 0.
static size_t padding_at(const uint8_t *code) {
    size_t prefixes = strspn((const char *)code, "\x66\x2e");
    const uint8_t *next = code + prefixes;
    return *next == 0x90 || *next == 0xcc       ? prefixes + 1
           : next[0] == 0x0f && next[1] == 0x1f ? instruction_decode(code).length
                                                : 0;
}

// A uprobe runs the file's first instruction and resumes after it, and puts its first byte back
// when it is removed. So that instruction stays if the stub can take it back, and the jump follows
// it.
static void leave_first(struct writer *writer, const uint8_t *code) {
    struct instruction first = instruction_decode(code);
    int32_t pushed = first.effect == INSTRUCTION_PUSHES_FP  ? 8
                     : first.effect == INSTRUCTION_MOVES_SP ? -first.amount
                                                            : 0;
    if (pushed <= 0 && !(first.effect == INSTRUCTION_PLAIN && instruction_is_repeatable(code)))
        return;
    writer->stub->from = writer->origin = (uint8_t)first.length;
    if (pushed > 0) {
        PUT(writer, "\x48\x81\xc4"); // add $pushed, %rsp
        put(writer, &pushed, sizeof pushed);
    }
    writer->origin = 0;
}

static void put_jump_to_handler(struct writer *writer, const struct stub_controls *controls) {
    put_number_in_r11(writer, (uintptr_t)controls);
    PUT(writer, "\x66\x49\x0f\x6e\xc3\x41\xff\x23"); // movq %r11, %xmm0; jmp *(%r11)
}

static void put_branch(struct writer *writer, uint8_t opcode, size_t target) {
    put(writer, (uint8_t[]){opcode, (uint8_t)(target - writer->size - 2)}, 2);
}

// A shortcut runs on into the copied instructions, and its slow path lies past those.
static void put_opening(struct writer *writer, const struct stub_controls *controls,
                        enum stub_shortcut shortcut) {
    enum { BELOW = 0x72, NOT_BELOW = 0x73, NOT_EQUAL = 0x75, SLOW_PATH = 100 };
    struct writer slow = {writer->stub, .size = SLOW_PATH};
    if (shortcut == STUB_FIRST_IS_SIZE || shortcut == STUB_SECOND_IS_SIZE) {
        uint8_t size = shortcut == STUB_FIRST_IS_SIZE ? 0x38 : 0x30; // %rdi or %rsi, in ModRM
        int32_t countdown =
            (int32_t)((char *)&local.heap_gaps[0].countdown - arch_thread_pointer());
        put(&slow, (uint8_t[]){0x64, 0x48, 0x01, size | 4, 0x25}, 5); // add size, %fs:countdown
        put(&slow, &countdown, sizeof countdown);
        put_number_in_r11(writer, (uintptr_t)&controls->shortcut_below);
        put(writer, (uint8_t[]){0x49, 0x3b, size | 3}, 3); // cmp (%r11), size
        put_branch(writer, NOT_BELOW, slow.size);
        put(writer, (uint8_t[]){0x64, 0x48, 0x29, size | 4, 0x25}, 5); // sub size, %fs:countdown
        put(writer, &countdown, sizeof countdown);
        put_branch(writer, BELOW, SLOW_PATH);
    } else if (shortcut == STUB_FIRST_IS_BLOCK) {
        PUT(writer, "\x48\xa1"); // movabs live_filter, %rax
        put(writer, &(uintptr_t){(uintptr_t)&live_filter}, sizeof(uintptr_t));
        PUT(writer, "\x4c\x69\xdf"); // imul $factor, %rdi, %r11
        put(writer, &(int32_t){LIVE_FILTER_FACTOR}, sizeof(int32_t));
        put(writer, (uint8_t[]){0x49, 0xc1, 0xeb, LIVE_FILTER_SHIFT}, 4); // shr $shift, %r11
        // and (%rax), %r11; cmpb $0, 8(%rax, %r11)
        PUT(writer, "\x4c\x23\x18\x42\x80\x7c\x18\x08\x00");
        put_branch(writer, NOT_EQUAL, SLOW_PATH);
    }
    put_jump_to_handler(shortcut == STUB_NO_SHORTCUT ? writer : &slow, controls);
}

static bool build(struct stub *stub, uintptr_t entry, const struct stub_controls *controls,
                  enum stub_shortcut shortcut, bool leaves_first) {
    enum { LONGEST = 15 };
    const uint8_t *code = (const uint8_t *)entry;
    struct writer writer = {.stub = stub};
    *stub = (struct stub){.entry = entry};
    if (leaves_first)
        leave_first(&writer, code);
    put_opening(&writer, controls, shortcut);
    stub->original = (uint8_t)writer.size;
    size_t at = 0;
    bool goes_on = true;
    for (size_t length; at < stub->from + (size_t)JUMP_SIZE; at += length) {
        struct instruction instruction = instruction_decode(code + at);
        length = goes_on ? instruction.length : padding_at(code + at);
        if (length == 0 || length > LONGEST ||
            (goes_on && (instruction.effect == INSTRUCTION_DEAD_END ||
                         instruction_relative_operand(code + at) < 0)))
            return false;
        writer.origin = (uint8_t)at;
        goes_on = goes_on && move(&writer, code + at, instruction);
    }
    stub->until = writer.origin = (uint8_t)at;
    if (goes_on)
        put_jump(&writer, entry + at);
    int32_t distance = (int32_t)((uintptr_t)stub->code - (entry + stub->from + JUMP_SIZE));
    stub->jump[0] = JUMP;
    memcpy(stub->jump + 1, &distance, sizeof distance);
    stub->jump_size = JUMP_SIZE;
    return !writer.has_failed;
}

// A short function may have room for the jump only at its start.
bool stub_build(struct stub *stub, uintptr_t entry, const struct stub_controls *controls,
                enum stub_shortcut shortcut) {
    return build(stub, entry, controls, shortcut, true) ||
           build(stub, entry, controls, shortcut, false);
}

#endif
