// The handlers of an allocator's patched entries. They count as the hooks of malloc and free do.
#pragma once

#include "shim/process/patch.h"

// Which arguments of a call are which. The first is 1, and 0 means that it has none such.
struct calls_form {
    enum {
        CALLS_PLAIN,
        CALLS_STORES,       // returns 0, and the block through its first argument
        CALLS_COPIES,       // of the string in `block`, at most `size` characters
        CALLS_IN_PLACE,     // returns the block's new size
        CALLS_DESTROYS_HEAP // and every block in it; `detail` is mi_heap_visit_blocks, or 0
    } kind;
    uint8_t block, count, size;
};

// For a patch whose `context` is a form, and whose `detail` is otherwise how many arguments come
// before those of the form.
HOOK_SAFE void calls_choose_handler(struct patch *patch);
