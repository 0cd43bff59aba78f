#include "shim/base/instruction.h"

#ifdef __x86_64__

#include <string.h>

// What follows each opcode, sixteen to a row:
//
//   .  nothing              m  a ModRM operand       x  it is not followed
//   b  one byte             B  ModRM and one byte    o  an address
//   z  two or four bytes    Z  ModRM and those       v  up to eight bytes
//   g  ModRM, and a number if the operation is `test`
// clang-format off
static const char plain_forms[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx"
    "xxxxxxxxxxxxxxxx" "................" "xxxmxxxxzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
    "BBx.xxBZx.xxxbxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbzzxb...." "xxxxx.gg......mm";
static const char escaped_forms[] =
    "mmmmx.....xxxm.x" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "xx.mBmxxxx.mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
// clang-format on

enum { SP = 4, FP = 5, NO_REGISTER = 16, IP = 17 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { MAX_PREFIXES = 10 };

struct parts {
    const uint8_t *next, *displacement_at;
    unsigned rex, map, opcode;
    bool is_narrow, is_vector;
    // Of ModRM: its middle field, and then either a register or the base of an address.
    unsigned reg, direct, base;
    int32_t displacement, immediate;
};

static int32_t take_number(struct parts *parts, unsigned size) {
    int32_t number = 0;
    if (size == 1)
        number = *parts->next - (*parts->next & 0x80) * 2;
    else if (size == 4)
        memcpy(&number, parts->next, sizeof number);
    parts->next += size;
    return number;
}

static bool is_prefix(uint8_t byte) {
    return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || (byte & 0xfc) == 0xf0;
}

static void take_opcode(struct parts *parts) {
    for (int i = 0; i < MAX_PREFIXES && is_prefix(*parts->next); i++)
        parts->is_narrow |= *parts->next++ == 0x66;
    if (*parts->next >> 4 == 4)
        parts->rex = *parts->next++;
    unsigned first = *parts->next, second = parts->next[1];
    parts->is_vector = first == 0xc5 || first == 0xc4 || first == 0x62;
    if (parts->is_vector) {
        parts->map = first == 0xc5 ? 1 : second & 7;
        parts->next += first == 0xc5 ? 2 : first == 0xc4 ? 3 : 4;
    } else if (first == 0x0f) {
        parts->map = second == 0x38 ? 2 : second == 0x3a ? 3 : 1;
        parts->next += parts->map == 1 ? 1 : 2;
    }
    parts->opcode = *parts->next++;
}

static void take_operand(struct parts *parts) {
    unsigned modrm = *parts->next++, mode = modrm >> 6, low = modrm & 7;
    unsigned high = parts->rex & REX_B ? 8 : 0;
    parts->reg = (modrm >> 3 & 7) | (parts->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        parts->direct = low | high;
        return;
    }
    unsigned scaled = low == SP ? *parts->next++ : SP << 3 | low;
    bool has_index = (scaled >> 3 & 7) != SP || (parts->rex & REX_X);
    bool has_base = mode != 0 || (scaled & 7) != FP;
    if (!has_index)
        parts->base = has_base ? (scaled & 7) | high : low == FP ? IP : NO_REGISTER;
    parts->displacement_at = parts->next;
    parts->displacement = take_number(parts, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
}

static bool take_operands(struct parts *parts) {
    int form = parts->map == 0   ? plain_forms[parts->opcode]
               : parts->map == 1 ? escaped_forms[parts->opcode]
               : parts->map == 3 ? 'B'
                                 : 'm';
    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g')
        take_operand(parts);
    if (form == 'g' && (parts->reg & 7) < 2)
        form = parts->opcode & 1 ? 'z' : 'b';
    if (form == 'o' || (form == 'v' && (parts->rex & REX_W)))
        take_number(parts, 8);
    else if (form == 'z' || form == 'Z' || form == 'v')
        parts->immediate = take_number(parts, parts->is_narrow && !(parts->rex & REX_W) ? 2 : 4);
    else if (form == 'b' || form == 'B')
        parts->immediate = take_number(parts, 1);
    return form != 'x';
}

#define DOES(effect, amount) ((struct instruction){INSTRUCTION_##effect, 0, amount})

// A register gets another's value plus `amount`.
static struct instruction assign(unsigned to, unsigned from, int32_t amount) {
    if (to == SP)
        return from == SP   ? DOES(MOVES_SP, amount)
               : from == FP ? DOES(SP_FROM_FP, amount)
                            : DOES(LOSES_SP, 0);
    return to == FP && from == SP ? DOES(FP_FROM_SP, amount) : DOES(PLAIN, 0);
}

static struct instruction interpret_data(const struct parts *parts) {
    enum { ADD = 0, SUBTRACT = 5, COMPARE = 7 };
    unsigned opcode = parts->opcode, operation = parts->reg & 7;
    bool spills_fp = parts->reg == FP && parts->base == SP && (parts->rex & REX_W);
    if (opcode == 0x89)
        return spills_fp ? DOES(STORES_FP, parts->displacement)
                         : assign(parts->direct, parts->reg, 0);
    if (opcode == 0x8b)
        return spills_fp ? DOES(LOADS_FP, parts->displacement)
                         : assign(parts->reg, parts->direct, 0);
    if (opcode == 0x8d)
        return assign(parts->reg, parts->base, parts->displacement);
    if ((opcode == 0x81 || opcode == 0x83) && operation != COMPARE)
        return assign(parts->direct,
                      operation == ADD || operation == SUBTRACT ? parts->direct : NO_REGISTER,
                      (int32_t)((uint32_t)parts->immediate * (operation == ADD ? 1U : -1U)));
    bool is_arithmetic = opcode < 0x38 && (opcode & 5) == 1;
    bool writes_sp = opcode == 0x87  ? parts->reg == SP || parts->direct == SP
                     : is_arithmetic ? (opcode & 2 ? parts->reg : parts->direct) == SP
                                     : false;
    return writes_sp ? DOES(LOSES_SP, 0) : DOES(PLAIN, 0);
}

static struct instruction interpret(const struct parts *parts) {
    enum { CALL = 2, JUMP = 4, PUSH = 6 };
    unsigned opcode = parts->opcode, operation = opcode == 0xff ? parts->reg & 7 : 0;
    unsigned named = (opcode & 7) | (parts->rex & REX_B ? 8 : 0);
    if (parts->map)
        return parts->map == 1 && !parts->is_vector && opcode >> 4 == 8
                   ? DOES(BRANCH, parts->immediate)
                   : DOES(PLAIN, 0);
    if (opcode >> 4 == 7 || (opcode & ~3U) == 0xe0)
        return DOES(BRANCH, parts->immediate);
    if (opcode == 0xe9 || opcode == 0xeb)
        return DOES(JUMP, parts->immediate);
    if (opcode == 0xe8 || operation == CALL)
        return DOES(CALL, 0);
    if (opcode == 0xc3 || operation == JUMP)
        return opcode == 0xc3 || parts->base == IP ? DOES(RETURN, 0) : DOES(DEAD_END, 0);
    if (opcode == 0xc9)
        return DOES(LEAVES, 0);
    if ((opcode & ~7U) == 0x50)
        return named == FP ? DOES(PUSHES_FP, 0) : DOES(MOVES_SP, -8);
    if ((opcode & ~7U) == 0x58)
        return named == FP ? DOES(POPS_FP, 0) : named == SP ? DOES(LOSES_SP, 0) : DOES(MOVES_SP, 8);
    if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c || operation == PUSH)
        return DOES(MOVES_SP, -8);
    return opcode == 0x9d || opcode == 0x8f ? DOES(MOVES_SP, 8) : interpret_data(parts);
}

struct instruction instruction_decode(const uint8_t code[2 * INSTRUCTION_LONGEST]) {
    struct parts parts = {code, .reg = NO_REGISTER, .direct = NO_REGISTER, .base = NO_REGISTER};
    take_opcode(&parts);
    struct instruction instruction = take_operands(&parts) ? interpret(&parts) : DOES(DEAD_END, 0);
    instruction.length = (unsigned)(parts.next - code);
    return instruction;
}

static bool is_ordinary(const struct parts *parts) {
    // The first and last of each range of opcodes, after the number of their map.
    static const uint16_t ranges[][2] = {
        {0x001, 0x03d}, {0x050, 0x063}, {0x068, 0x06b}, {0x070, 0x08d}, {0x090, 0x099},
        {0x0a8, 0x0a9}, {0x0b0, 0x0c3}, {0x0c6, 0x0c7}, {0x0d0, 0x0d3}, {0x0e8, 0x0eb},
        {0x0f6, 0x0f7}, {0x0ff, 0x0ff}, {0x10d, 0x11f}, {0x128, 0x129}, {0x140, 0x14f},
        {0x157, 0x157}, {0x16c, 0x16f}, {0x17e, 0x19f}, {0x1a3, 0x1a3}, {0x1af, 0x1af},
        {0x1b6, 0x1bf}, {0x1d6, 0x1d6}, {0x1ef, 0x1ef}, {0x2f2, 0x2f7}};
    unsigned opcode = parts->map << 8 | parts->opcode;
    bool is_xbegin = opcode == 0xc7 && parts->reg % 8 != 0;
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (opcode >= ranges[i][0] && opcode <= ranges[i][1])
            return !is_xbegin;
    return false;
}

int instruction_relative_operand(const uint8_t code[2 * INSTRUCTION_LONGEST]) {
    struct parts parts = {code, .base = NO_REGISTER};
    take_opcode(&parts);
    if (!take_operands(&parts) || !is_ordinary(&parts))
        return -1;
    return parts.base == IP ? (int)(parts.displacement_at - code) : 0;
}

bool instruction_is_repeatable(const uint8_t code[2 * INSTRUCTION_LONGEST]) {
    enum { COMPARE = 7, ABSOLUTE = 0x25 };
    struct parts parts = {code, .direct = NO_REGISTER, .base = NO_REGISTER};
    take_opcode(&parts);
    const uint8_t *operand = parts.next;
    take_operands(&parts);
    unsigned opcode = parts.opcode;
    if (parts.map)
        return parts.map == 1 && opcode == 0x1e; // endbr64
    if (opcode == 0x8b || opcode == 0x8d)
        return parts.base == NO_REGISTER ? (operand[0] & 0xc7) == SP && operand[1] == ABSOLUTE
                                         : parts.base != parts.reg;
    bool compares = (opcode >= 0x38 && opcode <= 0x3d) || opcode == 0x84 || opcode == 0x85 ||
                    ((opcode & ~3U) == 0x80 && parts.reg % 8 == COMPARE);
    bool sets = (opcode & ~7U) == 0xb8 || (opcode == 0x31 && parts.reg == parts.direct) ||
                ((opcode == 0x89 || opcode == 0xc7) && parts.direct != NO_REGISTER);
    return compares || sets;
}

uintptr_t instruction_second_argument(const uint8_t code[INSTRUCTION_LONGEST], uintptr_t address) {
    int32_t number;
    if (code[0] == 0xbe) { // mov $number, %esi
        memcpy(&number, code + 1, sizeof number);
        return (uint32_t)number;
    }
    if (code[0] != 0x48 || code[1] != 0x8d || code[2] != 0x35) // lea number(%rip), %rsi
        return 0;
    memcpy(&number, code + 3, sizeof number);
    return address + 7 + (uintptr_t)(intptr_t)number;
}

bool instruction_ends_in_call(uint64_t code) {
    for (unsigned length = 2; length < sizeof code; length++) {
        uint64_t words[2 * INSTRUCTION_LONGEST / 8] = {code >> 8 * (sizeof code - length)};
        struct instruction instruction = instruction_decode((const uint8_t *)words);
        if (instruction.effect == INSTRUCTION_CALL && instruction.length == length)
            return true;
    }
    return false;
}

#endif
