#include "shim/stack/blocked.h"

#include "shim/process/gate.h"
#include "shim/process/peek.h"
#include "shim/stack/cfi.h"

// Nothing can be read through it, and unlike 0 it does not mean that there is no caller.
enum { UNKNOWN_POINTER = 1 };

#define LONGEST_SEARCH (32 * KIB)

static uintptr_t start_of(frame function) {
    const struct module *module = frame_module(function);
    struct local_outside outside;
    if (!module || !gate_enter(GATE_UNLOAD, &outside))
        return 0;
    uintptr_t start =
        modules_is_loaded(module) ? cfi_function_at(module, frame_address(function)).start : 0;
    gate_leave(GATE_UNLOAD, outside);
    return start;
}

// A stack is full of old return addresses, so only one that follows a direct call to this very
// function is believed. The saved frame pointer lies just below it.
static uintptr_t find_frame(const struct thread *thread, uintptr_t sp, frame function) {
    uintptr_t start = start_of(function);
    if (!start || sp < thread->stack.low || sp >= thread->stack.high)
        return 0;
    const struct module *module = frame_module(function);
    struct peek peek = {0};
    peek_open(&peek);
    uintptr_t found = 0;
    for (uintptr_t place = sp & -sizeof sp; !found && place - sp + sizeof sp < LONGEST_SEARCH &&
                                            place + sizeof sp < thread->stack.high;
         place += sizeof sp) {
        uintptr_t address = arch_code_address(peek_word(&peek, place));
        if (address >= module->code_start && address < module->code_limit &&
            arch_call_target(address, peek_word(&peek, address - sizeof address)) == start)
            found = place - sizeof sp;
    }
    peek_close(&peek);
    return found;
}

size_t blocked_unwind(struct thread *thread, struct registers registers, struct unwind_room room) {
    registers.fp = UNKNOWN_POINTER;
    size_t depth = unwind_other(thread, registers, room);
    size_t end = depth;
    while (end > 0 && room.frames[end - 1] & FRAME_INTERPRETED)
        end--;
    if (end < 2 || room.frames[end - 1] != FRAME_LOST)
        return depth;
    registers.fp = find_frame(thread, registers.sp, room.frames[end - 2]);
    return registers.fp ? unwind_other(thread, registers, room) : depth;
}
