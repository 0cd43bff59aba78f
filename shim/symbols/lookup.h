// Reads a module's files, to answer the queries that the cache can't.
#pragma once

#include "shim/symbols/symbols.h"
#include "shim/symbols/tables.h"
#include "shim/symbols/text.h"

struct lookup {
    const struct module *module;
    enum tables_kind kind;
    struct intern *texts;   // for the answers
    int64_t debug_deadline; // after which only symbol tables are read
    int64_t deadline;       // after which nothing is
};

// Answers `queries`, which are in order of address, each address once. Overwrites the array.
SERVER_ONLY void lookup_answer(const struct lookup *lookup, struct symbols_query **queries,
                               size_t count);
