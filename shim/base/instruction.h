// What one machine instruction does to the stack and to the flow of control. Each processor has a
// decoder in arch/.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

enum { INSTRUCTION_LONGEST = 16 };

enum instruction_effect {
    INSTRUCTION_DEAD_END, // it is not understood, or where it leads is not known
    INSTRUCTION_PLAIN,
    INSTRUCTION_CALL,
    INSTRUCTION_RETURN, // or a tail call through a slot, as a linker's stub makes
    INSTRUCTION_JUMP,   // by `amount`, from its end
    INSTRUCTION_BRANCH, // likewise, or goes on
    INSTRUCTION_MOVES_SP,
    INSTRUCTION_LOSES_SP,
    INSTRUCTION_SP_FROM_FP,
    INSTRUCTION_FP_FROM_SP,
    INSTRUCTION_PUSHES_FP,
    INSTRUCTION_POPS_FP,
    INSTRUCTION_STORES_FP, // at the stack pointer plus `amount`
    INSTRUCTION_LOADS_FP,
    INSTRUCTION_LEAVES, // SP_FROM_FP, then POPS_FP
};

struct instruction {
    enum instruction_effect effect;
    unsigned length;
    int32_t amount;
};

// It may look at twice as many bytes as an instruction can have.
SIGNAL_SAFE struct instruction instruction_decode(const uint8_t code[2 * INSTRUCTION_LONGEST]);

// If the code at `address` starts to put a constant address in the register of a call's second
// argument, returns that. Otherwise it returns 0.
SIGNAL_SAFE uintptr_t instruction_second_argument(const uint8_t code[INSTRUCTION_LONGEST],
                                                  uintptr_t address);

// On x86-64: where in the instruction its distance from an operand is, or 0 if it has none. -1 if
// it is not one that compilers start a function with.
HOOK_SAFE int instruction_relative_operand(const uint8_t code[2 * INSTRUCTION_LONGEST]);

// On x86-64: true if running it twice does what running it once does.
HOOK_SAFE bool instruction_is_repeatable(const uint8_t code[2 * INSTRUCTION_LONGEST]);

// True if a call ends where these eight bytes do.
SIGNAL_SAFE bool instruction_ends_in_call(uint64_t code);
