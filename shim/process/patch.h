// Sends the calls of functions in a loaded object to handlers of ours.
//
// A function's first instructions are replaced with a jump to a stub. The stub goes to the handler,
// and also has a copy of those instructions, through which the handler reaches the function. No
// return address ever points into a stub, so exceptions and backtraces work as before.
#pragma once

#include "shim/base/dynamic.h"
#include "shim/base/stub.h"

#include <string.h>

// Every register that holds an integer argument or result.
struct patch_results {
    uintptr_t first, second;
};
#define PATCH_PARAMETERS                                                                           \
    uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5
#define PATCH_ARGUMENTS a0, a1, a2, a3, a4, a5

// A handler gets its patch in the first floating-point register, so the function must take nothing
// there, nor on the stack.
typedef struct patch_results patch_handler(PATCH_PARAMETERS, double patch);

struct patch {
    struct stub_controls controls; // first; its handler is a patch_handler
    enum stub_shortcut shortcut;
    struct patch_results (*original)(PATCH_PARAMETERS); // set by patch_apply
    uintptr_t entry;
    size_t size;
    const void *context; // these two are for the handler
    uintptr_t detail;
};

HOOK_SAFE static ALWAYS_INLINE struct patch *patch_from(double passed) {
    uintptr_t address;
    memcpy(&address, &passed, sizeof address);
    return (struct patch *)address;
}

enum patch_result { PATCH_DONE, PATCH_UNKNOWN_CODE, PATCH_FORBIDDEN, PATCH_NO_ROOM };

// Patches all of the functions or none. No other thread may be able to run them meanwhile, and
// `patches` must last until patch_release. One thread at a time may call these two.
HOOK_SAFE enum patch_result patch_apply(const struct dl_phdr_info *object, struct patch *patches,
                                        size_t count);

// After their object has been unloaded.
HOOK_SAFE void patch_release(const struct patch *patches);

// Gives the targets of the direct calls and jumps in some code, one at a time; then 0.
// `is_call` and `is_jump` describe the latest, which is otherwise a conditional jump.
struct patch_scan {
    uintptr_t next, end;
    bool is_call, is_jump;
};
HOOK_SAFE struct patch_scan patch_scan(const struct dl_phdr_info *object, uintptr_t start,
                                       size_t size);
HOOK_SAFE uintptr_t patch_next_target(struct patch_scan *scan);

// Where to call a function so as to pass its patch, if it has one.
HOOK_SAFE void *patch_original_of(void *function);

// True if a jump of ours may lie in this range.
SIGNAL_SAFE bool patch_touches(uintptr_t start, size_t size);

// For an address in a stub, the one in the function that has the same unwind rule. Any other is
// returned as it is.
SIGNAL_SAFE uintptr_t patch_origin_of(uintptr_t address);
