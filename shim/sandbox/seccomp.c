#include "shim/sandbox/seccomp.h"

#include "shim/base/arch.h"
#include "shim/base/argument.h"
#include "shim/process/calls.h"

#include <errno.h>
#include <sys/prctl.h>

// Classic BPF, as far as filters use it. It is spelled out here because musl has no header for it.
struct instruction {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t constant;
};

struct program {
    unsigned short length;
    const struct instruction *instructions;
};

enum {
    LOAD_FIELD = 0x20,
    JUMP = 0x05,
    JUMP_IF_EQUAL = 0x15,
    JUMP_IF_ABOVE = 0x25,
    JUMP_IF_AT_LEAST = 0x35,
    JUMP_IF_SET = 0x45,
    RETURN = 0x06,
    CLASS_MASK = 0x07,
};
enum { NUMBER_FIELD = 0, ARCH_FIELD = 4, MAX_INSTRUCTIONS = 4096 };
enum { VERDICT_ERRNO = 0x0005, VERDICT_LOG = 0x7ffc, VERDICT_ALLOW = 0x7fff, VERDICT_SHIFT = 16 };

// What may be in the accumulator when an instruction is reached.
enum { UNREACHED, HOLDS_NUMBER, HOLDS_ARCH, HOLDS_UNKNOWN };

struct walk {
    uint8_t states[MAX_INSTRUCTIONS / 4]; // two bits each: this may be on a small stack
    size_t length;
};

static unsigned state_at(const struct walk *walk, size_t index) {
    return walk->states[index / 4] >> index % 4 * 2 & 3;
}

// States are joined by OR, so an instruction that is reached with two different ones has
// HOLDS_UNKNOWN.
static void reach(struct walk *walk, size_t index, unsigned state) {
    if (index < walk->length)
        walk->states[index / 4] |= (uint8_t)(state << index % 4 * 2);
}

static bool is_taken(const struct instruction *jump, uint32_t value) {
    switch (jump->code) {
    case JUMP_IF_EQUAL:
        return value == jump->constant;
    case JUMP_IF_ABOVE:
        return value > jump->constant;
    case JUMP_IF_AT_LEAST:
        return value >= jump->constant;
    default:
        return value & jump->constant;
    }
}

static void follow_jump(struct walk *walk, size_t index, const struct instruction *jump,
                        uint32_t number) {
    unsigned state = state_at(walk, index);
    bool is_known =
        state != HOLDS_UNKNOWN && (jump->code == JUMP_IF_EQUAL || jump->code == JUMP_IF_ABOVE ||
                                   jump->code == JUMP_IF_AT_LEAST || jump->code == JUMP_IF_SET);
    bool taken = is_taken(jump, state == HOLDS_NUMBER ? number : ARCH_AUDIT);
    if (!is_known || taken)
        reach(walk, index + 1 + jump->if_true, state);
    if (!is_known || !taken)
        reach(walk, index + 1 + jump->if_false, state);
}

// Follows every path that the call could take, whatever its arguments. Jumps only go forward.
static bool spares(const struct program *program, uint32_t number, bool may_fail) {
    struct walk walk = {.length = program->length};
    reach(&walk, 0, HOLDS_UNKNOWN);
    for (size_t index = 0; index < walk.length; index++) {
        const struct instruction *next = &program->instructions[index];
        uint32_t verdict = next->constant >> VERDICT_SHIFT;
        if (state_at(&walk, index) == UNREACHED)
            continue;
        if ((next->code & CLASS_MASK) == RETURN) {
            bool is_error = verdict == VERDICT_ERRNO && (uint16_t)next->constant != 0;
            if (next->code != RETURN ||
                !(verdict == VERDICT_ALLOW || verdict == VERDICT_LOG || (may_fail && is_error)))
                return false;
        } else if (next->code == JUMP) {
            reach(&walk, index + 1 + next->constant, state_at(&walk, index));
        } else if ((next->code & CLASS_MASK) == JUMP) {
            follow_jump(&walk, index, next, number);
        } else if (next->code == LOAD_FIELD && next->constant <= ARCH_FIELD) {
            reach(&walk, index + 1, next->constant == NUMBER_FIELD ? HOLDS_NUMBER : HOLDS_ARCH);
        } else {
            reach(&walk, index + 1, HOLDS_UNKNOWN);
        }
    }
    return true;
}

static bool read_program(uintptr_t address, struct program *program) {
    if (!argument_is_readable((const void *)address, sizeof *program))
        return false;
    *program = *(const struct program *)address;
    return program->length <= MAX_INSTRUCTIONS &&
           argument_is_readable(program->instructions,
                                program->length * sizeof *program->instructions);
}

bool seccomp_spares_us(uintptr_t address) {
    struct program program;
    if (!read_program(address, &program))
        return false;
    for (const struct call *call = calls_table; call < calls_table + COUNT_OF(calls_table);
         call++) {
        if (call->need == CALL_ONLY_AT_LOAD || arch_is_forbidden[call->number] ||
            spares(&program, (uint32_t)call->number, call->need == CALL_MAY_FAIL))
            continue;
        if (call->use != CALL_OPTIONAL && call->use != CALL_FOR_PERF)
            return false;
        arch_is_forbidden[call->number] = true;
    }
    return true;
}

// The kernel checks the caller's right to install a filter before it looks for the instructions.
static bool lacks_the_right(void) {
    return KERNEL(prctl, PR_GET_NO_NEW_PRIVS) == 0 &&
           KERNEL(prctl, PR_SET_SECCOMP, SECCOMP_FILTER_MODE, &(struct program){.length = 1}) ==
               -EACCES;
}

bool seccomp_will_be_refused(uintptr_t address) {
    if (!address)
        return KERNEL(prctl, PR_GET_SECCOMP) == SECCOMP_FILTER_MODE;
    return !read_program(address, &(struct program){0}) || lacks_the_right();
}
