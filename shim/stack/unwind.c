#include "shim/stack/unwind.h"

#include "shim/process/loader.h"
#include "shim/process/patch.h"
#include "shim/runtimes/runtimes.h"
#include "shim/stack/cfi.h"
#include "shim/stack/cfi_tables.h"
#include "shim/stack/step.h"

static bool is_started;

// See OWN_WORK and ENDS_HOSTS_WORK.
extern const char __start_hosts_work[] __attribute__((visibility("hidden")));
extern const char __stop_hosts_work[] __attribute__((visibility("hidden")));
extern const char __start_own_work[] __attribute__((visibility("hidden")));
extern const char __stop_own_work[] __attribute__((visibility("hidden")));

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

static bool is_between(uintptr_t address, const char *start, const char *stop) {
    return address >= (uintptr_t)start && address < (uintptr_t)stop;
}

// At a frame of ours in an interrupted thread. The time is ours if the thread was in this very
// frame, or in something that it has called for us. What a hook has called is otherwise the host's.
static void own_up(struct walk *walk, uintptr_t address) {
    struct frame_ring *ring = &walk->runtimes.ring;
    if (is_between(address, __start_hosts_work, __stop_hosts_work)) {
        ring->next = walk->purpose == UNWIND_OWN_TIME;
    } else if (walk->is_exact || is_between(address, __start_own_work, __stop_own_work)) {
        ring->next = 0;
        frame_ring_put(ring, FRAME_SHIM);
    }
}

// The step comes first, because a runtime may need to know where the native frame ends.
static frame step_in_runtime(struct walk *walk, unsigned role, union rule rule, uintptr_t address) {
    struct native_frame native = {address,
                                  walk->registers.fp,
                                  .is_interrupted = walk->is_exact,
                                  .sp = walk->registers.sp,
                                  .link = walk->registers.link,
                                  .is_collector =
                                      rule.kind == RULE_COLLECTOR && walk->purpose != UNWIND_CRASH,
                                  .is_generated = rule.kind == RULE_FRAME_POINTER,
                                  .has_module = rule.module != 0};
    frame reason = 0;
    if (native.is_generated && runtimes_step(&walk->runtimes, role, &native, &walk->registers)) {
        walk->context = 0;
        walk->is_exact = walk->is_certain = false;
    } else {
        reason = step_to_caller(walk, rule, address);
    }
    native.caller_sp = walk->registers.sp;
    if (!runtimes_add_frames(&walk->runtimes, role, &native) || walk->purpose == UNWIND_CRASH ||
        (reason && native.has_module && !native.is_generated))
        frame_ring_put(&walk->runtimes.ring, frame_make(rule.module, address));
    if (unlikely(walk->runtimes.has_ended))
        return walk->registers.ip = 0;
    return reason;
}

// A runtime that generates code runs nothing of the program's in a frame that has an unwind rule.
static ALWAYS_INLINE bool is_for_runtime(unsigned role, union rule rule) {
    return role >= RUNTIMES_FIRST &&
           (rule.kind == RULE_FRAME_POINTER || rule.kind == RULE_COLLECTOR ||
            !runtimes_has_generated_code(rule.module));
}

// Adds the frame at `address` and steps past it, as step_to_caller does.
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
    } else if (walk->is_interrupted && !walk->has_signal_frame) {
        own_up(walk, address);
    }
    return step_to_caller(walk, rule, address);
}

static ALWAYS_INLINE bool needs_check(const struct walk *walk, union rule rule) {
    return ((rule.frame_size & RULE_MAY_UNLOAD) || loader_doubts_permanence) &&
           rule.module != walk->checked_module;
}

// The fast path: adds and steps past the host's frames in one module, for as long as they need
// only their rules' offsets. Returns the rule of the first frame that it leaves to walk_up.
static __attribute__((noinline)) union rule walk_in_module(struct walk *walk, union rule rule) {
    const uint64_t kind_and_module = (union rule){.kind = 7, .module = MODULE_MAX}.word;
    const uint64_t wanted = rule.word & kind_and_module;
    const frame module = frame_make(rule.module, 0);
    struct frame_ring ring = walk->runtimes.ring;
    uintptr_t ip = walk->registers.ip, sp = walk->registers.sp, fp = walk->registers.fp;
    int work_left = walk->runtimes.work_left;
    for (; work_left > 0 && (rule.word & kind_and_module) == wanted; work_left--) {
        struct registers caller = {.sp = sp, .fp = fp};
        if (unlikely(!step_by_offsets(&walk->runtimes.peek, rule, &caller)))
            break;
        caller.ip = arch_code_address(caller.ip);
        if (unlikely(!step_may_be_code(caller.ip)))
            break;
        frame_ring_put(&ring, module | (ip - 1));
        // In a recursion, the next step need not wait for a look-up.
        if (caller.ip != ip) {
            rule = rules_find((ip = caller.ip) - 1);
            work_left -= STEP_LOOK_UP_WORK;
        }
        sp = caller.sp;
        fp = caller.fp;
    }
    walk->runtimes.ring = ring;
    walk->registers.ip = ip;
    walk->registers.sp = sp;
    walk->registers.fp = fp;
    walk->runtimes.work_left = work_left;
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
    walk->runtimes.work_left = STEP_SPARE_WORK + (int)output.capacity * STEP_SLOW_WORK;
    walk->purpose = output.purpose;
    if (output.purpose == UNWIND_OWN_TIME)
        frame_ring_put(&walk->runtimes.ring, FRAME_SHIM);
    for (;; walk->runtimes.work_left -= STEP_WORK) {
        union rule rule = rules_find(registers->ip - !walk->is_exact);
        if (has_fast_path(walk, rule))
            rule = walk_in_module(walk, rule);
        if (unlikely(walk->runtimes.work_left <= 0))
            return finish(walk, FRAME_SKIPPED);
        uintptr_t address = registers->ip - !walk->is_exact;
        if (unlikely(rule.kind == RULE_UNKNOWN || needs_check(walk, rule))) {
            rule = step_find_rule(walk, address, rule);
            // With no module to its name, the address would pass for a JIT's.
            if (rule.kind == RULE_UNKNOWN && rule.module == 0)
                return finish(walk, FRAME_SKIPPED);
        }
        if (ARCH_HAS_LINK_REGISTER && unlikely(walk->sp_is_lower_bound)) {
            registers->sp = step_recover_stack_pointer(rule, *registers);
            walk->sp_is_lower_bound = false;
        }
        frame reason = add_and_step(walk, rule, address);
        if (reason)
            return finish(walk, reason);
        registers->ip = arch_code_address(registers->ip);
        if (unlikely(!step_may_be_code(registers->ip)))
            return finish(walk, registers->ip == 0 ? 0 : FRAME_LOST);
        if (unlikely(rule.kind == RULE_FRAME_POINTER && walk->runtimes.ring.has_wrapped))
            step_skim(walk);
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
    walk.registers.ip = patch_origin_of(walk.registers.ip);
    walk.context = (uintptr_t)context;
    walk.is_interrupted = true;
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
