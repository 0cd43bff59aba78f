#include "shim/stack/unwind.h"

#include "shim/base/clock.h"
#include "shim/base/instruction.h"
#include "shim/process/gate.h"
#include "shim/process/loader.h"
#include "shim/runtimes/runtimes.h"
#include "shim/stack/cfi.h"
#include "shim/stack/cfi_tables.h"
#include "shim/stack/follow.h"

#include <sys/auxv.h>

// The CPU time that one stack may spend on addresses that are new. Each takes about 2 us, and is
// learned only once.
#define LEARNING_BUDGET (2 * MILLISECOND)

// No frame found by its frame pointer is believed to be larger.
#define LARGEST_GUESSED_FRAME (16 * MIB)

// A walk toward the outer end of a deep stack gives up after about 200 us. Its work is counted in
// steps through a recursion, which take about 2 ns each.
enum { MAX_WORK = 100000, LOOK_UP_WORK = 2, SLOW_PATH_WORK = 6 };

// A step that needs more than a rule's offsets takes up to microseconds, so those are limited to
// the output's capacity plus this.
enum { SPARE_SLOW_STEPS = 1024 };

static bool is_started;

// See OWN_WORK.
extern const char __start_own_work[] __attribute__((visibility("hidden")));
extern const char __stop_own_work[] __attribute__((visibility("hidden")));

struct walk {
    struct registers registers;
    uintptr_t context;       // if the current frame was interrupted, where its ucontext_t is
    bool is_exact;           // ip is the instruction itself, not a return address
    bool is_certain;         // ip is really on this thread's stack, so its module stays loaded
    unsigned checked_module; // the last that this walk has found to be still loaded
    unsigned learned;        // how many times this walk has needed libunwind
    int64_t learning_deadline;
    int work_left;
    size_t slow_steps_left;
    bool has_signal_frame, keeps_runtime_frames;
    bool sp_is_lower_bound;       // see recover_stack_pointer
    struct runtime_walk runtimes; // whose peek is the whole walk's
};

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

static union rule learn(struct walk *walk, uintptr_t address) {
    const struct module *module = modules_find(address);
    bool returns_to_kernel = is_signal_return(walk, walk->registers.ip);
    // Code in no module is a JIT's, and may be replaced at any time, so its rule is not kept.
    if (!module)
        return (union rule){.kind = returns_to_kernel ? RULE_SIGNAL : RULE_FRAME_POINTER};
    unsigned role = runtimes_examine(module, find_function);
    union rule rule = {.kind = RULE_SIGNAL};
    if (!returns_to_kernel)
        rule = has_time_to_learn(walk) ? cfi_learn(module, address) : (union rule){.word = 0};
    // How to step without an unwind entry depends on the role, so no rule is kept until that is
    // known.
    if (rule.kind == RULE_FRAME_POINTER && role == RUNTIMES_UNEXAMINED)
        rule.kind = RULE_UNKNOWN;
    if (rule.kind == RULE_FRAME_POINTER && !runtimes_has_generated_code(module->id))
        rule = follow_to_return(module, walk->registers.ip, address != walk->registers.ip);
    rule.module = module->id;
    rule.frame_size |= module->is_permanent ? 0 : RULE_MAY_UNLOAD;
    walk->checked_module = module->id;
    if (rule.kind != RULE_UNKNOWN)
        rules_keep(address, rule);
    return rule;
}

// For an address that is new, or whose module might have been replaced since its rule was learned.
static __attribute__((noinline)) union rule find_slowly(struct walk *walk, uintptr_t address,
                                                        union rule kept) {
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

static ALWAYS_INLINE bool step_by_offsets(struct peek *peek, union rule rule,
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
    if (was_exact && module && !runtimes_has_generated_code(module->id))
        return owns_frame(walk, module, address);
    return peek_copy(arch_code_address(registers->ip) - 1, &(char){0}, 1);
}

static bool step_through_signal(struct walk *walk) {
    struct peek *peek = &walk->runtimes.peek;
    uintptr_t saved = walk->context = walk->registers.sp + ARCH_SIGRETURN_CONTEXT;
    peek->has_failed = false;
    walk->registers = (struct registers){
        peek_word(peek, saved + arch_register_offset(ARCH_DWARF_IP)),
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

// `reason` is the made-up frame to end with, or 0. Returns the depth.
static size_t finish(struct walk *walk, frame reason) {
    struct frame_ring *ring = &walk->runtimes.ring;
    if (reason)
        frame_ring_put(ring, reason);
    if (unlikely(reason || walk->runtimes.begun))
        runtimes_finish(&walk->runtimes, reason != 0);
    if (walk->runtimes.peek.is_open)
        peek_close(&walk->runtimes.peek);
    if (ring->next == 0)
        frame_ring_put(ring, FRAME_LOST);
    return frame_ring_finish(ring);
}

static bool is_own_work(uintptr_t address) {
    return address >= (uintptr_t)__start_own_work && address < (uintptr_t)__stop_own_work;
}

// Steps to the caller, by any rule. Returns the made-up frame that says why it can't, or 0. Past
// the outermost frame, `ip` is 0.
static frame step(struct walk *walk, union rule rule, uintptr_t address) {
    if (rule.kind == RULE_OFFSETS) {
        walk->context = 0;
        walk->is_exact = false;
        return step_by_offsets(&walk->runtimes.peek, rule, &walk->registers) ? 0 : FRAME_LOST;
    }
    if (rule.kind == RULE_OUTERMOST)
        return walk->registers.ip = 0;
    if (rule.kind == RULE_UNKNOWN || walk->slow_steps_left-- == 0)
        return FRAME_SKIPPED;
    return step_slowly(walk, rule, address) ? 0 : FRAME_LOST;
}

// The step comes first, because a runtime may need to know where the native frame ends.
static frame step_in_runtime(struct walk *walk, unsigned role, union rule rule, uintptr_t address) {
    struct native_frame native = {address, walk->registers.fp, .is_interrupted = walk->is_exact,
                                  .is_generated = rule.kind == RULE_FRAME_POINTER,
                                  .has_module = rule.module != 0};
    frame reason = 0;
    if (native.is_generated && runtimes_step(&walk->runtimes, role, &native, &walk->registers)) {
        walk->context = 0;
        walk->is_exact = walk->is_certain = false;
    } else {
        reason = step(walk, rule, address);
    }
    native.caller_sp = walk->registers.sp;
    if (!runtimes_add_frames(&walk->runtimes, role, &native) || walk->keeps_runtime_frames ||
        (reason && native.has_module && !native.is_generated))
        frame_ring_put(&walk->runtimes.ring, frame_make(rule.module, address));
    return reason;
}

// A runtime that generates code runs nothing of the program's in a frame that has an unwind rule.
static ALWAYS_INLINE bool is_for_runtime(unsigned role, union rule rule) {
    return role >= RUNTIMES_FIRST &&
           (rule.kind == RULE_FRAME_POINTER || !runtimes_has_generated_code(rule.module));
}

// Adds the frame at `address` and steps past it, as `step` does.
static frame add_and_step(struct walk *walk, union rule rule, uintptr_t address) {
    struct frame_ring *ring = &walk->runtimes.ring;
    unsigned role = rule.module ? runtimes_role_of(rule.module) : runtimes_owner_of(address);
    if (rule.kind == RULE_SIGNAL) {
        walk->has_signal_frame = true;
        frame_ring_put(ring, frame_make(rule.module, walk->registers.ip));
    } else if (is_for_runtime(role, rule)) {
        return step_in_runtime(walk, role, rule, address);
    } else if (role != RUNTIMES_OURSELVES) {
        frame_ring_put(ring, frame_make(rule.module, address));
    } else if (is_own_work(address) && !walk->has_signal_frame) {
        ring->next = 0;
    }
    return step(walk, rule, address);
}

// On arm64 a frame record may lie anywhere in its frame, so a step by the frame pointer gives only
// a lower bound of the caller's stack pointer. The caller's rule says how far above that pointer
// its own record is, and the frame pointer is that record's address.
static uintptr_t recover_stack_pointer(union rule rule, struct registers registers) {
    if (rule.kind != RULE_OFFSETS || !rule.fp_slot || (rule.frame_size & RULE_FROM_FRAME_POINTER))
        return registers.sp;
    uintptr_t distance = rule.fp_slot * sizeof distance;
    uintptr_t sp = registers.fp - (rule.frame_size & RULE_FROM_BOTTOM
                                       ? distance - sizeof distance
                                       : (rule.frame_size & ~(uint32_t)RULE_FLAGS) - distance);
    return sp - registers.sp <= LARGEST_GUESSED_FRAME ? sp : registers.sp;
}

static ALWAYS_INLINE bool needs_check(const struct walk *walk, union rule rule) {
    return ((rule.frame_size & RULE_MAY_UNLOAD) || loader_doubts_permanence) &&
           rule.module != walk->checked_module;
}

static ALWAYS_INLINE bool may_be_code(uintptr_t address) {
    return address - FRAME_MADE_UP_LIMIT <= frame_address(UINT64_MAX);
}

// The fast path: adds and steps past the host's frames in one module, for as long as they need
// only their rules' offsets. Returns the rule of the first frame that it leaves to walk_up.
static __attribute__((noinline)) union rule walk_in_module(struct walk *walk, union rule rule) {
    const uint64_t kind_and_module = (union rule){.kind = 7, .module = MODULE_MAX}.word;
    const uint64_t wanted = rule.word & kind_and_module;
    const frame module = frame_make(rule.module, 0);
    struct frame_ring ring = walk->runtimes.ring;
    uintptr_t ip = walk->registers.ip, sp = walk->registers.sp, fp = walk->registers.fp;
    int work_left = walk->work_left;
    for (; work_left > 0 && (rule.word & kind_and_module) == wanted; work_left--) {
        struct registers caller = {.sp = sp, .fp = fp};
        if (unlikely(!step_by_offsets(&walk->runtimes.peek, rule, &caller)))
            break;
        caller.ip = arch_code_address(caller.ip);
        if (unlikely(!may_be_code(caller.ip)))
            break;
        frame_ring_put(&ring, module | (ip - 1));
        // In a recursion, the next step need not wait for a look-up.
        if (caller.ip != ip) {
            rule = rules_find((ip = caller.ip) - 1);
            work_left -= LOOK_UP_WORK;
        }
        sp = caller.sp;
        fp = caller.fp;
    }
    walk->runtimes.ring = ring;
    walk->registers.ip = ip;
    walk->registers.sp = sp;
    walk->registers.fp = fp;
    walk->work_left = work_left;
    return rule;
}

static ALWAYS_INLINE bool has_fast_path(const struct walk *walk, union rule rule) {
    unsigned role = runtimes_role_of(rule.module);
    return rule.kind == RULE_OFFSETS && role != RUNTIMES_OURSELVES && !walk->is_exact &&
           !(ARCH_HAS_LINK_REGISTER && walk->sp_is_lower_bound) && !needs_check(walk, rule) &&
           !is_for_runtime(role, rule);
}

static size_t walk_up(struct walk *walk, struct unwind_output output) {
    struct registers *registers = &walk->registers;
    struct runtime_state states[RUNTIME_COUNT]; // each is cleared only if its runtime is met
    walk->runtimes.states = states;
    walk->runtimes.ring = (struct frame_ring){output.frames, .capacity = output.capacity};
    walk->slow_steps_left = output.capacity + SPARE_SLOW_STEPS;
    walk->keeps_runtime_frames = output.keeps_runtime_frames;
    for (walk->work_left = MAX_WORK;; walk->work_left -= SLOW_PATH_WORK) {
        union rule rule = rules_find(registers->ip - !walk->is_exact);
        if (has_fast_path(walk, rule))
            rule = walk_in_module(walk, rule);
        if (unlikely(walk->work_left <= 0))
            return finish(walk, FRAME_SKIPPED);
        uintptr_t address = registers->ip - !walk->is_exact;
        if (unlikely(rule.kind == RULE_UNKNOWN || needs_check(walk, rule))) {
            rule = find_slowly(walk, address, rule);
            // With no module to its name, the address would pass for a JIT's.
            if (rule.kind == RULE_UNKNOWN && rule.module == 0)
                return finish(walk, FRAME_SKIPPED);
        }
        if (ARCH_HAS_LINK_REGISTER && unlikely(walk->sp_is_lower_bound)) {
            registers->sp = recover_stack_pointer(rule, *registers);
            walk->sp_is_lower_bound = false;
        }
        frame reason = add_and_step(walk, rule, address);
        if (reason)
            return finish(walk, reason);
        registers->ip = arch_code_address(registers->ip);
        if (unlikely(!may_be_code(registers->ip)))
            return finish(walk, registers->ip == 0 ? 0 : FRAME_LOST);
    }
}

static ALWAYS_INLINE struct walk begin(struct thread *thread, struct registers registers) {
    return (struct walk){
        .registers = registers,
        .is_exact = true,
        .is_certain = true,
        .runtimes.thread = thread,
    };
}

void unwind_start(void) {
    cfi_load();
    // Its path can't be had later, after a chroot or once the main thread has exited.
    modules_executable();
    loader_each_relative(modules_find);
    const struct module *us = modules_find((uintptr_t)unwind_start);
    // Linked into a program, as in a test, our frames are the program's.
    if (us && !us->is_executable)
        runtimes_roles[us->id] = RUNTIMES_OURSELVES;
    is_started = true;
}

__attribute__((noinline)) size_t unwind_here(struct unwind_output output) {
    if (unlikely(!is_started)) {
        output.frames[0] = FRAME_BEFORE_LOAD;
        return 1;
    }
    struct thread *thread = local.thread;
    struct walk walk = begin(thread, arch_registers_here());
    walk.runtimes.is_in_hook = true;
    uintptr_t sp = walk.registers.sp;
    if (likely(thread && sp >= thread->stack.low && sp < thread->stack.high))
        peek_begin_in_own_frames(&walk.runtimes.peek, sp, thread->stack.high);
    else
        peek_open(&walk.runtimes.peek);
    size_t depth = walk_up(&walk, output);
    // This frame must outlive the walk, so the call above may not become a jump.
    __asm__ volatile("" : : : "memory");
    return depth;
}

size_t unwind_context(const ucontext_t *context, struct unwind_output output) {
    struct walk walk = begin(local.thread, arch_registers_of(context));
    walk.context = (uintptr_t)context;
    walk.runtimes.needs_name = true;
    peek_open(&walk.runtimes.peek);
    return walk_up(&walk, output);
}

size_t unwind_other(struct thread *thread, struct registers registers,
                    struct unwind_output output) {
    struct walk walk = begin(thread, registers);
    walk.is_certain = false;
    walk.runtimes.is_other_thread = walk.runtimes.needs_name = true;
    peek_open(&walk.runtimes.peek);
    return walk_up(&walk, output);
}

void unwind_forget(bool (*is_gone)(unsigned module_id)) {
    rules_forget(is_gone);
    cfi_tables_forget(is_gone);
    runtimes_forget(is_gone);
}
