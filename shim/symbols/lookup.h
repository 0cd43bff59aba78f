// Reads a module's files, to answer the queries that the cache can't.
#pragma once

#include "shim/base/clock.h"
#include "shim/symbols/symbols.h"
#include "shim/symbols/tables.h"
#include "shim/symbols/text.h"

// The time for one report's debug information. Parca allows a reply 3 s beyond the profile's own
// length, and pprof at least 5.
#define LOOKUP_DEBUG_TIME (2500 * MILLISECOND)
// Symbol tables take milliseconds. This is for a disk that stalls, or a file made to waste time.
#define LOOKUP_ALL_TIME (20 * SECOND)

struct lookup {
    const struct module *module;
    enum tables_kind kind;
    struct intern *texts;   // for the answers
    int64_t debug_deadline; // after which only symbol tables are read
    int64_t deadline;       // after which nothing is
    bool may_delegate;
};

// Answers `queries`, which are in order of address, each address once. Overwrites the array.
SERVER_ONLY void lookup_answer(const struct lookup *lookup, struct symbols_query **queries,
                               size_t count);

// The cache's variant for a question. Installing a debug package changes it, so the package takes
// effect without a restart.
SERVER_ONLY unsigned lookup_variant(const struct module *module, enum tables_kind kind);

// The module's file name. A caveat starts with it and a space.
SERVER_ONLY const char *lookup_module_name(const struct module *module);

// What a function without a name is called: `memcached+0x1a2b0`.
SERVER_ONLY void lookup_name_by_offset(char name[TEXT_SIZE], const struct module *module,
                                       uint64_t start);

// Gets the queries that the cache can't answer, before any file is read. It answers those that it
// can, and leaves `lines` NULL in the rest. It caches its own answers.
typedef void lookup_delegate(const struct lookup *lookup, struct symbols_query *const *queries,
                             size_t count);
SERVER_ONLY void lookup_set_delegate(lookup_delegate *function);
