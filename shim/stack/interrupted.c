#include "shim/stack/interrupted.h"

#include "shim/process/signals/spare_stack.h"
#include "shim/stack/cfi.h"
#include "shim/stack/unwind.h"

// How far below the signal to look. An abort for a corrupt heap is about eight frames from free.
enum { MAX_EXAMINED = 16 };

struct search {
    bool (*matches)(uintptr_t);
    bool is_found;
};

// A signal's frame holds the return address itself, but its rule is kept under the byte before.
static bool is_signal_frame(frame of) {
    return rules_find(frame_address(of) - 1).kind == RULE_SIGNAL;
}

static void examine(void *argument) {
    struct search *search = argument;
    frame frames[SETTINGS_DEFAULT_STACK_DEPTH];
    size_t depth = unwind_here((struct unwind_output){frames, COUNT_OF(frames), UNWIND_CRASH}),
           left = 0;
    for (size_t i = 0; i < depth && !search->is_found; i++) {
        const struct module *module = frame_module(frames[i]);
        if (is_signal_frame(frames[i])) {
            left = MAX_EXAMINED;
        } else if (left > 0 && module) {
            left--;
            search->is_found =
                search->matches(cfi_function_at(module, frame_address(frames[i])).start);
        }
    }
}

bool interrupted_in(bool (*matches)(uintptr_t function_start)) {
    struct search search = {.matches = matches};
    spare_stack_call(examine, &search);
    return search.is_found;
}
