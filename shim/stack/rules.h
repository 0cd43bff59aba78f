// How to step from each code address to its caller, learned once and kept.
//
// Any thread reads and writes, and nobody waits. An entry is the rule, and the rule XOR its
// address: a reader that sees half of one write and half of another gets a miss, not a wrong rule.
// When a set is full, a new rule replaces one at random.
#pragma once

#include "shim/base/local.h"

#include <stdatomic.h>

enum rule_kind {
    RULE_UNKNOWN,
    RULE_OFFSETS,       // the fields below say how
    RULE_OUTERMOST,     // there is no caller
    RULE_SIGNAL,        // a handler returns here: the kernel saved the registers
    RULE_FRAME_POINTER, // no unwind data, and follow.h found no return
    RULE_FOLLOWED,      // as RULE_OFFSETS, but read from the code, so the result is checked
    RULE_INTRICATE,     // too complex for these fields: ask libunwind each time
};

// The caller's stack pointer is a base register plus `frame_size`. Its return address and frame
// pointer are saved `return_slot` and `fp_slot` words below that. A slot of 0 means that the value
// is still in its register.
union rule {
    struct {
        uint32_t frame_size;
        uint8_t return_slot;
        uint8_t fp_slot;
        uint16_t module : 13;
        uint16_t kind : 3;
    };
    uint64_t word;
};

// Frame sizes are multiples of 8, so the lowest bits are flags.
enum {
    RULE_FROM_FRAME_POINTER = 1, // the base is the frame pointer, not the stack pointer
    RULE_MAY_UNLOAD = 2,         // the module must be checked before the rule is trusted
    RULE_FROM_BOTTOM = 4,        // the slots count up from the base instead, starting at 1
    RULE_FLAGS = 7,
};

enum { RULES_SET_BITS = 13, RULES_WAYS = 4 };

extern struct rules_entry {
    _Atomic uint64_t check, rule;
} rules_table[1 << RULES_SET_BITS][RULES_WAYS];

// Nearby addresses get nearby sets, so a small program touches few pages of the table.
SIGNAL_SAFE static inline struct rules_entry *rules_set_of(uintptr_t address) {
    return rules_table[(address >> 4 ^ address >> (4 + RULES_SET_BITS)) % (1 << RULES_SET_BITS)];
}

SIGNAL_SAFE static inline union rule rules_find(uintptr_t address) {
    const struct rules_entry *set = rules_set_of(address);
    for (size_t way = 0; way < RULES_WAYS; way++) {
        uint64_t rule = atomic_load_explicit(&set[way].rule, memory_order_acquire);
        if (likely((atomic_load_explicit(&set[way].check, memory_order_relaxed) ^ rule) == address))
            return (union rule){.word = rule};
    }
    return (union rule){.word = 0};
}

SIGNAL_SAFE void rules_keep(uintptr_t address, union rule rule);

// Drops the rules of every module for which `is_gone` is true.
SERVER_ONLY void rules_forget(bool (*is_gone)(unsigned module_id));
