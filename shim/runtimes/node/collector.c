// Which of V8's functions are its garbage collector's.
//
// A stripped build has no names for the collector's functions, and from node 24 it exports none.
// But each phase and each helper's job opens a trace event in a category that nothing else uses. So
// a function is the collector's if it passes that category's name in a call.
#include "shim/base/instruction.h"
#include "shim/runtimes/node/v8.h"
#include "shim/support/hash.h"

static const char CATEGORY[] = "devtools.timeline,disabled-by-default-v8.gc";

// Only this much of a function is searched, which takes about 0.2 ms.
#define LONGEST_SEARCHED (64 * KIB)

// Each is a function's start, doubled, plus 1 if it is the collector's.
static SPARSE _Atomic uintptr_t verdicts[1 << 12];

static bool names_category(const struct module *module, struct runtime_range function) {
    enum { PART = 256 };
    uintptr_t end =
        function.start + (function.size < LONGEST_SEARCHED ? function.size : LONGEST_SEARCHED);
    uint8_t code[PART + INSTRUCTION_LONGEST];
    for (uintptr_t at = function.start; at < end && peek_copy(at, code, sizeof code); at += PART) {
        for (size_t i = 0; i < PART && at + i < end; i += ARCH_INSTRUCTION_ALIGNMENT) {
            uintptr_t argument = instruction_second_argument(code + i, at + i);
            if (argument >= module->header && argument < module->end &&
                peek_equals(argument, CATEGORY, sizeof CATEGORY))
                return true;
        }
    }
    return false;
}

bool v8_collector_has(const struct module *module, struct runtime_range function) {
    _Atomic uintptr_t *entry = &verdicts[hash_word(0, function.start) % COUNT_OF(verdicts)];
    uintptr_t verdict = *entry;
    if (verdict / 2 != function.start)
        *entry = verdict = function.start * 2 + names_category(module, function);
    return verdict % 2;
}
