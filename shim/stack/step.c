#include "shim/stack/step.h"

#include "shim/base/clock.h"
#include "shim/base/instruction.h"
#include "shim/process/gate.h"
#include "shim/process/patch.h"
#include "shim/runtimes/runtimes.h"
#include "shim/stack/cfi.h"
#include "shim/stack/follow.h"

#include <sys/auxv.h>

// The CPU time that one stack may spend on addresses that are new. Each takes about 2 us, and is
// learned only once.
#define LEARNING_BUDGET (2 * MILLISECOND)

// No frame found by its frame pointer is believed to be larger.
#define LARGEST_GUESSED_FRAME (16 * MIB)

static bool is_signal_return(struct walk *walk, uintptr_t address) {
    return peek_word(&walk->runtimes.peek, address) == ARCH_SIGRETURN_CODE;
}

// Reading the thread's clock is a system call, and most walks have little to learn.
static bool has_time_to_learn(struct walk *walk) {
    enum { UNTIMED = 16 };
    if (walk->learned++ < UNTIMED)
        return true;
    int64_t now = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    if (walk->learning_deadline == 0)
        walk->learning_deadline = now + LEARNING_BUDGET;
    return now <= walk->learning_deadline;
}

static struct runtime_range find_function(const struct module *module, uintptr_t address) {
    struct cfi_extent extent = cfi_function_at(module, address);
    return (struct runtime_range){extent.start, extent.end - extent.start};
}

// Such code may be behind a protection key, which lets a signal handler run it but not read it.
static bool is_runtimes_code(uintptr_t address) {
    return runtimes_owner_of(address) != RUNTIMES_NATIVE;
}

static union rule learn(struct walk *walk, uintptr_t address) {
    const struct module *module = modules_find(address);
    // A handler is native code, so what returns from it is not reached from generated code.
    bool returns_to_kernel =
        (module || !is_runtimes_code(address) || (walk->is_certain && !walk->is_exact)) &&
        is_signal_return(walk, walk->registers.ip);
    // Code in no module is a JIT's, and may be replaced at any time, so its rule is not kept.
    if (!module)
        return (union rule){.kind = returns_to_kernel ? RULE_SIGNAL : RULE_FRAME_POINTER};
    unsigned role = runtimes_examine(module, find_function);
    union rule rule = {.kind = RULE_SIGNAL};
    if (!returns_to_kernel)
        rule = has_time_to_learn(walk) ? cfi_learn(module, address) : (union rule){.word = 0};
    if (rule.kind == RULE_OFFSETS && runtimes_is_collector(role, module, address, find_function))
        rule.kind = RULE_COLLECTOR;
    // How to step without an unwind entry depends on the role.
    if (rule.kind == RULE_FRAME_POINTER && role == RUNTIMES_UNEXAMINED)
        rule.kind = RULE_UNKNOWN;
    if (rule.kind == RULE_FRAME_POINTER && !runtimes_has_generated_code(module->id))
        rule = follow_to_return(module, walk->registers.ip, address != walk->registers.ip);
    rule.module = module->id;
    rule.frame_size |= module->is_permanent ? 0 : RULE_MAY_UNLOAD;
    walk->checked_module = module->id;
    if (rule.kind != RULE_UNKNOWN && role != RUNTIMES_UNEXAMINED)
        rules_keep(address, rule);
    return rule;
}

union rule step_find_rule(struct walk *walk, uintptr_t address, union rule kept) {
    peek_open(&walk->runtimes.peek);
    struct local_outside outside = {0};
    if (!walk->is_certain && !gate_enter(GATE_UNLOAD, &outside))
        return (union rule){.kind = RULE_UNKNOWN};
    if (kept.kind != RULE_UNKNOWN && modules_confirm(kept.module, address))
        walk->checked_module = kept.module;
    else
        kept = learn(walk, address);
    if (!walk->is_certain)
        gate_leave(GATE_UNLOAD, outside);
    return kept;
}

// The eight bytes before a return address, or 0.
static uint64_t code_before(struct walk *walk, uintptr_t return_address) {
    return peek_word(&walk->runtimes.peek, arch_code_address(return_address) - sizeof(uint64_t));
}

static bool step_as_followed(struct walk *walk, union rule rule) {
    struct registers caller = walk->registers;
    if (!step_by_offsets(&walk->runtimes.peek, rule, &caller) ||
        !(instruction_ends_in_call(code_before(walk, caller.ip)) ||
          is_signal_return(walk, caller.ip)))
        return false;
    walk->registers = caller;
    walk->is_certain = false;
    return true;
}

// Whether a frame pointer of 0 marks the end of the stack. A libc without unwind data starts each
// thread that way. In other code, a zero in that register may be just a number.
static bool may_be_outermost(const struct module *module, bool was_exact) {
    return module && !was_exact &&
           (uintptr_t)getauxval - module->header < module->end - module->header;
}

// True if the interrupted function had set up its frame. If it had not, the step by the frame
// pointer has skipped its caller.
static bool owns_frame(struct walk *walk, const struct module *module, uintptr_t address) {
    uintptr_t caller = arch_code_address(walk->registers.ip);
    uintptr_t start = arch_call_target(caller, code_before(walk, caller));
    struct local_outside outside;
    if (!start || !gate_enter(GATE_UNLOAD, &outside))
        return false;
    bool is_own = modules_is_loaded(module) && follow_has_frame_at(module, start, address);
    gate_leave(GATE_UNLOAD, outside);
    return is_own;
}

static bool step_by_frame_pointer(struct walk *walk, const struct module *module, bool was_exact) {
    struct registers *registers = &walk->registers;
    uintptr_t fp = registers->fp, address = registers->ip;
    walk->is_certain = false;
    if (fp == 0) {
        registers->ip = 0;
        return may_be_outermost(module, was_exact);
    }
    uintptr_t saved[2];
    if (fp % sizeof fp != 0 || fp - registers->sp > LARGEST_GUESSED_FRAME ||
        !peek_copy(fp, saved, sizeof saved))
        return false;
    *registers = (struct registers){.ip = saved[1], .sp = fp + sizeof saved, .fp = saved[0]};
    walk->sp_is_lower_bound = true;
    if (registers->ip == 0)
        return may_be_outermost(module, was_exact);
    bool is_native = module && !runtimes_has_generated_code(module->id);
    if (was_exact && is_native)
        return owns_frame(walk, module, address);
    address = arch_code_address(registers->ip) - 1;
    return (!is_native && is_runtimes_code(address)) || peek_copy(address, &(char){0}, 1);
}

static bool step_through_signal(struct walk *walk) {
    struct peek *peek = &walk->runtimes.peek;
    uintptr_t saved = walk->context = walk->registers.sp + ARCH_SIGRETURN_CONTEXT;
    peek->has_failed = false;
    walk->registers = (struct registers){
        patch_origin_of(peek_word(peek, saved + arch_register_offset(ARCH_DWARF_IP))),
        peek_word(peek, saved + arch_register_offset(ARCH_DWARF_SP)),
        peek_word(peek, saved + arch_register_offset(ARCH_DWARF_FP)),
        ARCH_HAS_LINK_REGISTER ? peek_word(peek, saved + arch_register_offset(ARCH_DWARF_LINK)) : 0,
    };
    walk->is_exact = true;
    return saved % sizeof saved == 0 && !peek->has_failed;
}

static __attribute__((noinline)) bool step_slowly(struct walk *walk, union rule rule,
                                                  uintptr_t address) {
    peek_open(&walk->runtimes.peek);
    uintptr_t context = walk->context;
    bool was_exact = walk->is_exact;
    walk->context = 0;
    walk->is_exact = false;
    if (rule.kind == RULE_SIGNAL)
        return step_through_signal(walk);
    if (rule.kind == RULE_FOLLOWED)
        return step_as_followed(walk, rule);
    if (rule.kind == RULE_FRAME_POINTER)
        return step_by_frame_pointer(walk, modules_get(rule.module), was_exact);
    struct local_outside outside = {0};
    if (!walk->is_certain && !gate_enter(GATE_UNLOAD, &outside))
        return false;
    bool stepped = has_time_to_learn(walk) &&
                   cfi_step(modules_get(rule.module), address, &walk->registers, context);
    if (!walk->is_certain)
        gate_leave(GATE_UNLOAD, outside);
    return stepped;
}

frame step_to_caller(struct walk *walk, union rule rule, uintptr_t address) {
    if (rules_has_offsets(rule)) {
        walk->context = 0;
        walk->is_exact = false;
        return step_by_offsets(&walk->runtimes.peek, rule, &walk->registers) ? 0 : FRAME_LOST;
    }
    if (rule.kind == RULE_OUTERMOST)
        return walk->registers.ip = 0;
    if (rule.kind == RULE_UNKNOWN)
        return FRAME_SKIPPED;
    walk->runtimes.work_left -= STEP_SLOW_WORK;
    return step_slowly(walk, rule, address) ? 0 : FRAME_LOST;
}

// False, with the registers left alone, if the frame has another rule or the chain ends there.
static bool skim_one(struct peek *peek, struct registers *registers) {
    uintptr_t fp = registers->fp;
    enum rule_kind kind = rules_find(registers->ip - 1).kind;
    if ((kind != RULE_UNKNOWN && kind != RULE_FRAME_POINTER) || fp % sizeof fp != 0 ||
        fp - registers->sp > LARGEST_GUESSED_FRAME)
        return false;
    struct registers caller = {.ip = arch_code_address(peek_word(peek, fp + sizeof fp)),
                               .sp = fp + 2 * sizeof fp,
                               .fp = peek_word(peek, fp)};
    if (!step_may_be_code(caller.ip))
        return false;
    *registers = caller;
    return true;
}

// One set of registers runs ahead to the end of the chain, and the walk follows at a distance.
void step_skim(struct walk *walk) {
    struct runtime_walk *runtimes = &walk->runtimes;
    struct registers ahead = walk->registers;
    if (ahead.sp <= walk->skimmed_to)
        return;
    size_t count = 0, distance = runtimes->ring.capacity / 2;
    for (; runtimes->work_left > 0 && skim_one(&runtimes->peek, &ahead); count++) {
        runtimes->work_left -= STEP_WORK;
        if (count >= distance)
            skim_one(&runtimes->peek, &walk->registers);
    }
    walk->skimmed_to = ahead.sp;
    if (count > distance)
        frame_ring_skip(&runtimes->ring);
}

uintptr_t step_recover_stack_pointer(union rule rule, struct registers registers) {
    if (!rules_has_offsets(rule) || !rule.fp_slot || (rule.frame_size & RULE_FROM_FRAME_POINTER))
        return registers.sp;
    uintptr_t distance = rule.fp_slot * sizeof distance;
    uintptr_t sp = registers.fp - (rule.frame_size & RULE_FROM_BOTTOM
                                       ? distance - sizeof distance
                                       : (rule.frame_size & ~(uint32_t)RULE_FLAGS) - distance);
    return sp - registers.sp <= LARGEST_GUESSED_FRAME ? sp : registers.sp;
}
