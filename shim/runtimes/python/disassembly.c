#include "shim/runtimes/python/disassembly.h"

#include "shim/base/instruction.h"

// The collector's main function has 2 to 6 KiB of code. Those that are called before it save an
// exception or run gc.callbacks, and have a few hundred bytes at most.
enum { SMALLEST_COLLECTOR = 1024 };

// It is among the first few calls of its caller.
enum { MAX_CALLS = 8 };

// Moves `at` past the next instruction that leads out of `function` and is of the wanted kind: a
// conditional branch, or else a call or a jump. Returns where it leads, or 0 at the end.
static uintptr_t next_exit(struct runtime_range function, size_t limit, uintptr_t *at,
                           bool is_branch) {
    uint8_t code[2 * INSTRUCTION_LONGEST];
    while (runtime_range_has(function, *at) && *at - function.start < limit &&
           peek_copy(*at, code, sizeof code)) {
        struct instruction instruction = instruction_decode(code);
        *at += instruction.length ? instruction.length : ARCH_INSTRUCTION_ALIGNMENT;
        // arm64's decoder takes a call for a dead end, but there the last word alone tells.
        bool may_be_call = instruction.effect == INSTRUCTION_CALL || ARCH_INSTRUCTION_ALIGNMENT > 1;
        uint64_t last_bytes;
        uintptr_t target = 0;
        if (instruction.effect == (is_branch ? INSTRUCTION_BRANCH : INSTRUCTION_JUMP))
            target = *at + (uintptr_t)(intptr_t)instruction.amount;
        else if (!is_branch && may_be_call &&
                 peek_copy(*at - sizeof last_bytes, &last_bytes, sizeof last_bytes))
            target = arch_call_target(*at, last_bytes);
        if (target && !runtime_range_has(function, target))
            return target;
    }
    return 0;
}

static struct runtime_range function_at(struct python_disassembler with, uintptr_t address) {
    const struct module *module = with.module;
    return address - module->code_start < module->code_limit - module->code_start
               ? with.find_function(module, address)
               : (struct runtime_range){0};
}

// It is the only code outside a function that its conditional branches lead to.
struct runtime_range python_disassembly_cold_part(struct python_disassembler with,
                                                  struct runtime_range hot, size_t limit) {
    struct runtime_range cold = {0};
    for (uintptr_t at = hot.start, target;
         !cold.size && (target = next_exit(hot, limit, &at, true));)
        cold = function_at(with, target);
    return cold;
}

// In order. A linker's stubs share one unwind entry, so a call into the middle of one is left out.
static size_t list_calls(struct python_disassembler with, struct runtime_range caller,
                         struct runtime_range calls[MAX_CALLS]) {
    struct runtime_range parts[] = {caller, python_disassembly_cold_part(with, caller, SIZE_MAX)};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        for (uintptr_t at = parts[i].start, target;
             count < MAX_CALLS && (target = next_exit(parts[i], SIZE_MAX, &at, false));)
            count += (calls[count] = function_at(with, target)).start == target;
    return count;
}

static void add(struct python_disassembler with, struct runtime_range function,
                struct python_collector *collector) {
    collector->parts[collector->count++] = function;
    collector->parts[collector->count++] = python_disassembly_cold_part(with, function, SIZE_MAX);
}

// Before 3.13, another function runs gc.callbacks, and is called just before and just after.
static bool add_main(struct python_disassembler with, const struct runtime_range *calls,
                     size_t count, struct python_collector *collector) {
    size_t i = 0;
    while (i < count && calls[i].size < SMALLEST_COLLECTOR)
        i++;
    if (i == count)
        return false;
    add(with, calls[i], collector);
    if (i > 0 && i + 1 < count && calls[i - 1].start == calls[i + 1].start)
        add(with, calls[i - 1], collector);
    return true;
}

// Those three calls are in a function of their own, unless the compiler has inlined that.
void python_disassembly_find_collector(struct python_disassembler with, struct runtime_range start,
                                       struct python_collector *collector) {
    struct runtime_range calls[MAX_CALLS], inner[MAX_CALLS];
    size_t count = list_calls(with, start, calls);
    for (size_t i = 0; i < count && calls[i].size < SMALLEST_COLLECTOR; i++) {
        if (i + 2 < count && calls[i].start == calls[i + 2].start)
            break;
        if (add_main(with, inner, list_calls(with, calls[i], inner), collector))
            return add(with, calls[i], collector);
    }
    add_main(with, calls, count, collector);
}
