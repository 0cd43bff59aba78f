#include "shim/stack/blocked.h"

#include "shim/process/gate.h"
#include "shim/process/peek.h"
#include "shim/stack/cfi.h"

// Stands for the frame pointer that the kernel does not show. A read through it fails, whereas 0
// would mean that there is no caller.
enum { UNKNOWN_POINTER = 1 };

#define LONGEST_SEARCH (32 * KIB)

static struct cfi_extent extent_of(const struct module *module, uintptr_t address) {
    struct local_outside outside;
    struct cfi_extent extent = {0};
    if (!module || !gate_enter(GATE_UNLOAD, &outside))
        return extent;
    if (modules_is_loaded(module))
        extent = cfi_function_at(module, address);
    gate_leave(GATE_UNLOAD, outside);
    return extent;
}

// The function that was called from just before `address`, or 0 if that is not a direct call.
static uintptr_t called_before(struct peek *peek, uintptr_t address) {
    return arch_call_target(address, peek_word(peek, address - sizeof address));
}

// On arm64 a leaf's return address is only in a register. Its caller's own return address is
// usually the second word of the stack, and so names that caller, whose code has the call to the
// leaf.
static uintptr_t find_link(uintptr_t sp, frame leaf) {
    const struct module *module = frame_module(leaf);
    uintptr_t start = extent_of(module, frame_address(leaf)).start, link = 0;
    struct peek peek = {0};
    uintptr_t callee = called_before(&peek, arch_code_address(peek_word(&peek, sp + sizeof sp)));
    struct cfi_extent caller = extent_of(module, callee);
    if (!start || caller.start != callee)
        return 0;
    peek_open(&peek);
    for (uintptr_t address = caller.end;
         !link && address > caller.start && caller.end - address < LONGEST_SEARCH;
         address -= ARCH_INSTRUCTION_ALIGNMENT)
        if (called_before(&peek, address) == start)
            link = address;
    peek_close(&peek);
    return link;
}

// The frame pointer of `function`, or 0. A stack is full of old return addresses, so only one that
// follows a direct call to this very function is believed. The frame's record starts just below it.
static uintptr_t find_frame(const struct thread *thread, uintptr_t sp, frame function) {
    uintptr_t start = extent_of(frame_module(function), frame_address(function)).start;
    if (!start || sp < thread->stack.low || sp >= thread->stack.high)
        return 0;
    const struct module *module = frame_module(function);
    struct peek peek = {0};
    peek_open(&peek);
    uintptr_t found = 0;
    for (uintptr_t slot = sp & -sizeof sp;
         !found && slot - sp + sizeof sp < LONGEST_SEARCH && slot + sizeof sp < thread->stack.high;
         slot += sizeof sp) {
        uintptr_t address = arch_code_address(peek_word(&peek, slot));
        if (address >= module->code_start && address < module->code_limit &&
            called_before(&peek, address) == start)
            found = slot - sizeof sp;
    }
    peek_close(&peek);
    return found;
}

size_t blocked_unwind(struct thread *thread, struct registers registers,
                      struct unwind_output output) {
    registers.fp = UNKNOWN_POINTER;
    size_t depth = unwind_other(thread, registers, output);
    if (ARCH_HAS_LINK_REGISTER && depth >= 2 && output.frames[1] == FRAME_LOST &&
        (registers.link = find_link(registers.sp, output.frames[0])))
        depth = unwind_other(thread, registers, output);
    size_t end = depth;
    while (end > 0 && output.frames[end - 1] & FRAME_INTERPRETED)
        end--;
    if (end < 2 || output.frames[end - 1] != FRAME_LOST)
        return depth;
    registers.fp = find_frame(thread, registers.sp, output.frames[end - 2]);
    return registers.fp ? unwind_other(thread, registers, output) : depth;
}
