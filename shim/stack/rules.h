// How to step from each code address to its caller, learned once and kept.
//
// Any thread reads and writes, and nobody waits. An entry is the rule, and the rule XOR its
// address: a reader that sees half of one write and half of another gets a miss, not a wrong rule.
//
// An address has a set in each of two levels. The first level is small, so most programs touch few
// pages. A rule goes to the second if its first set is full, and there may replace one at random.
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
    RULE_COLLECTOR,     // as RULE_OFFSETS, in a function of a runtime's garbage collector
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

SIGNAL_SAFE static inline bool rules_has_offsets(union rule rule) {
    return rule.kind == RULE_OFFSETS || rule.kind == RULE_COLLECTOR;
}

// Frame sizes are multiples of 8, so the lowest bits are flags.
enum {
    RULE_FROM_FRAME_POINTER = 1, // the base is the frame pointer, not the stack pointer
    RULE_MAY_UNLOAD = 2,         // the module must be checked before the rule is trusted
    RULE_FROM_BOTTOM = 4,        // the slots count up from the base instead, starting at 1
    RULE_FLAGS = 7,
};

enum { RULES_LEVELS = 2, RULES_WAYS = 4 };
enum { RULES_FIRST_SETS = 1 << 10, RULES_SECOND_SETS = 1 << 13 };

extern struct rules_entry {
    _Atomic uint64_t check, rule;
} rules_table[RULES_FIRST_SETS + RULES_SECOND_SETS][RULES_WAYS]
    __attribute__((visibility("hidden")));

SIGNAL_SAFE static inline struct rules_entry *rules_set_of(uintptr_t address, int level) {
    uint64_t hash = address * HASH_GOLDEN >> 32;
    return rules_table[level == 0 ? hash % RULES_FIRST_SETS
                                  : RULES_FIRST_SETS + hash % RULES_SECOND_SETS];
}

// A free entry ends the search, so the second level is not touched until it is needed.
SIGNAL_SAFE static inline union rule rules_find(uintptr_t address) {
    for (int level = 0; level < RULES_LEVELS; level++) {
        const struct rules_entry *set = rules_set_of(address, level);
        for (size_t way = 0; way < RULES_WAYS; way++) {
            uint64_t rule = atomic_load_explicit(&set[way].rule, memory_order_acquire);
            uint64_t check = atomic_load_explicit(&set[way].check, memory_order_relaxed);
            if (likely((check ^ rule) == address) || rule == 0)
                return (union rule){.word = rule};
        }
    }
    return (union rule){.word = 0};
}

SIGNAL_SAFE void rules_keep(uintptr_t address, union rule rule);

// Drops the rules of every module for which `is_gone` is true.
SERVER_ONLY void rules_forget(bool (*is_gone)(unsigned module_id));
