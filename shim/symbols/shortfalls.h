// What a profile's comments say of a module whose names are incomplete. Each follows the module's
// name. pprofshim-report knows them again in a saved profile.
#pragma once

enum shortfall {
    SHORTFALL_STRIPPED,
    SHORTFALL_UNREAD,
    SHORTFALL_DELETED,
    SHORTFALL_UNLOADED,
    // From here on, a symbol table is not enough to make up for it.
    SHORTFALL_OF_LINES,
    SHORTFALL_MEMORY = SHORTFALL_OF_LINES,
    SHORTFALL_TIME,
    SHORTFALL_SPLIT,
    SHORTFALL_DAMAGED,
    SHORTFALL_COMPRESSION,
    SHORTFALL_SHARED,
    SHORTFALLS,
};

extern const char *const shortfalls[SHORTFALLS];
