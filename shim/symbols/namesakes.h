// Finds the functions of a module that would share a name: C++'s overloads, and static functions
// of different source files. pprof knows a function by its name alone, so these need longer ones.
//
// The answer comes from the module's whole symbol table, and never from the addresses that are
// being looked up. So a function has the same name in every profile of one build.
#pragma once

#include "shim/symbols/sources.h"

struct namesakes {
    const uint64_t *entries; // sorted
    size_t count;
};

// Reads the symbol tables, unless `key` says that this module's have been read. The result is in
// the work's memory, and is not to be trusted if the work has fallen short.
SERVER_ONLY struct namesakes namesakes_find(struct sources *sources, struct work *work,
                                            uint64_t key);

// True if another function differs from this one only in its parameters.
SERVER_ONLY bool namesakes_is_overloaded(const struct namesakes *namesakes, const char *symbol);

// True if the source file with this base name has the symbol as a static function, and another file
// has it too.
SERVER_ONLY bool namesakes_needs_file(const struct namesakes *namesakes, const char *symbol,
                                      const char *file);
