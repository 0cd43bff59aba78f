// The addresses being looked up in one module, and what has been found out about each.
//
// No table is ever loaded or sorted. Each is read once from end to end, and every record in it asks
// which targets it covers, so memory follows the number of addresses and not the size of the file.
#pragma once

#include "shim/base/context.h"
#include "shim/support/sort.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A function that holds the address, with the file and line there.
struct target_frame {
    const char *name; // perhaps mangled, or ""
    const char *file;
    uint32_t line, start_line;
    uint32_t earlier_closures;   // for a Rust closure: how many its function has before it
    uint64_t entry;              // where the debug information describes it
    struct target_frame *caller; // into which it was inlined
};

struct target {
    uint64_t address;
    uint64_t unwind_start; // of its unwind entry, or 0
    const char *symbol;    // or NULL
    uint64_t symbol_start;
    const char *symbol_file; // or NULL: the source file of a local symbol
    bool symbol_is_local, symbol_may_be_folded;
    const char *folded_with; // or NULL: another function that the linker folded into the same code
    // For code that no symbol's size and no unwind entry covers.
    uint64_t floor; // where the nearest code that is covered ends, or the nearest function starts
    const char *label; // or NULL: the nearest symbol without a size
    uint64_t label_start, label_limit;
    struct target_frame *frames; // innermost first; NULL without debug information
    bool lacks_split_unit;
    bool is_complete; // the debug information has said all that it has
};

// In order of address, each address once.
struct targets {
    struct target *items;
    size_t count;
};

SERVER_ONLY static inline uint64_t targets_address_at(const void *items, size_t index) {
    return ((const struct target *)items)[index].address;
}

// The index of the first target at or after `address`.
SERVER_ONLY static inline size_t targets_from(const struct targets *targets, uint64_t address) {
    return sort_first_from(targets->items, targets->count, address, targets_address_at);
}

// Those from `start` up to `end`.
SERVER_ONLY static inline struct targets targets_within(const struct targets *targets,
                                                        uint64_t start, uint64_t end) {
    size_t first = targets_from(targets, start);
    bool has_any = first < targets->count && targets->items[first].address < end;
    return (struct targets){targets->items + first,
                            has_any ? targets_from(targets, end) - first : 0};
}
