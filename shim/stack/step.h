// One step of a walk, from a frame to its caller: finding the rule, and following it.
#pragma once

#include "shim/runtimes/runtime.h"
#include "shim/stack/rules.h"
#include "shim/stack/unwind.h"

// What each thing costs of a walk's `work_left`, in which a step through a recursion is 1. A walk
// starts with enough to fill its output by slow steps, and STEP_SPARE_WORK more, so at the default
// depth it ends within about 200 us.
enum { STEP_LOOK_UP_WORK = 2, STEP_WORK = 6, STEP_SLOW_WORK = 100, STEP_SPARE_WORK = 70000 };

struct walk {
    struct registers registers;
    uintptr_t context;       // if the current frame was interrupted, where its ucontext_t is
    bool is_exact;           // ip is the instruction itself, not a return address
    bool is_certain;         // ip is really on this thread's stack, so its module stays loaded
    unsigned checked_module; // the last that this walk has found to be still loaded
    unsigned learned;        // how many times this walk has needed libunwind
    int64_t learning_deadline;
    uintptr_t skimmed_to; // see step_skim
    bool is_interrupted;  // it starts where a signal interrupted the thread
    enum unwind_purpose purpose;
    bool has_signal_frame;
    bool sp_is_lower_bound;       // see step_recover_stack_pointer
    struct runtime_walk runtimes; // whose peek is the whole walk's
};

// For an address that is new, or whose module might have been replaced since `kept` was learned.
SIGNAL_SAFE union rule step_find_rule(struct walk *walk, uintptr_t address, union rule kept);

SIGNAL_SAFE static ALWAYS_INLINE bool step_may_be_code(uintptr_t address) {
    return address - FRAME_MADE_UP_LIMIT <= frame_address(UINT64_MAX);
}

SIGNAL_SAFE static ALWAYS_INLINE bool step_by_offsets(struct peek *peek, union rule rule,
                                                      struct registers *registers) {
    uintptr_t base = rule.frame_size & RULE_FROM_FRAME_POINTER ? registers->fp : registers->sp;
    uintptr_t sp = base + (rule.frame_size & ~(uint32_t)RULE_FLAGS);
    uintptr_t origin = sp, stride = -sizeof sp;
    if (unlikely(rule.frame_size & RULE_FROM_BOTTOM)) {
        origin = base - sizeof sp;
        stride = sizeof sp;
    }
    bool is_in_link = ARCH_HAS_LINK_REGISTER && rule.return_slot == 0;
    peek->has_failed = false;
    registers->ip =
        is_in_link ? registers->link : peek_word(peek, origin + rule.return_slot * stride);
    if (rule.fp_slot)
        registers->fp = peek_word(peek, origin + rule.fp_slot * stride);
    if (unlikely(peek->has_failed || (is_in_link && !registers->ip)))
        return false;
    registers->sp = sp;
    registers->link = 0;
    return true;
}

// Steps to the caller, by any rule. Returns the made-up frame that says why it can't, or 0. Past
// the outermost frame, `ip` is 0.
SIGNAL_SAFE frame step_to_caller(struct walk *walk, union rule rule, uintptr_t address);

// After a step by the frame pointer, in a stack that is too deep for the output: passes quickly
// over a long chain of such frames, up to the last few that the output has space for.
SIGNAL_SAFE void step_skim(struct walk *walk);

// On arm64 a frame record may lie anywhere in its frame, so a step by the frame pointer gives only
// a lower bound of the caller's stack pointer. The caller's rule says how far above that pointer
// its own record is, and the frame pointer is that record's address.
SIGNAL_SAFE uintptr_t step_recover_stack_pointer(union rule rule, struct registers registers);
