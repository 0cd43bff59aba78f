// From an address to its function, file and line. A wrong name is worse than none.
#pragma once

#include "encoder/profile.h"
#include "shim/base/memory/arena.h"
#include "shim/process/modules.h"

struct symbols_query {
    const struct module *module; // NULL for code in no module: a JIT's, or nothing
    uintptr_t address;           // inside the instruction

    // The answer, in the caller's arena. There is always a line, unless memory ran out: nameless
    // code is called `memcached+0x1a2b0` after its unwind entry, and code in no module `[unknown]`.
    const struct profile_line *lines; // innermost first
    size_t line_count;
    uintptr_t function_offset;
    bool is_named;
    const char *caveat; // or NULL: a sentence on what this module's names lack, and why
};

// Answers every query, in place and in any order.
SERVER_ONLY void symbols_resolve(struct arena *arena, struct symbols_query *queries, size_t count);

// Lets the batches of one report share one time limit. Start one as zero.
struct symbols_budget {
    int64_t spent;
    bool is_for_others; // another process is asking, so none is asked in turn
    bool is_last_batch; // the caller may set this, and then no time is held back for later ones
};

// As symbols_resolve, for a report that is named in batches. A batch reads each of its modules
// once, so it pays to cut the batches from addresses that are sorted by module and address.
SERVER_ONLY void symbols_resolve_batch(struct arena *arena, struct symbols_query *queries,
                                       size_t count, struct symbols_budget *budget);

// No debug information is read after this time, since the process is dying.
SERVER_ONLY void symbols_set_last_deadline(int64_t deadline);

// The global variable that holds `address`, as `name` or `name+0x10`, or NULL.
SERVER_ONLY const char *symbols_name_variable(struct arena *arena, const struct module *module,
                                              uintptr_t address);
