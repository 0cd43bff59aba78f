#include "shim/symbols/shortfalls.h"

const char *const shortfalls[SHORTFALLS] = {
    [SHORTFALL_STRIPPED] = "is stripped, so some functions are shown by offset; install its debug "
                           "symbols, or give them to pprofshim-report --debug-dir.",
    [SHORTFALL_UNREAD] = "could not be read this time, so names are missing.",
    [SHORTFALL_DELETED] = "was deleted, replaced or put out of reach after it was loaded, so only "
                          "its exported functions have names.",
    [SHORTFALL_UNLOADED] =
        "is no longer loaded and its file is gone or replaced, so it has no names.",
    [SHORTFALL_MEMORY] = "has debug information that did not fit in memory, so some files, lines "
                         "and inlined functions are missing.",
    [SHORTFALL_TIME] = "has more debug information than there was time to read, so some files, "
                       "lines and inlined functions are missing; the next request reads on.",
    [SHORTFALL_SPLIT] = "has split debug information whose .dwo or .dwp file was not found, so "
                        "inlined functions are missing.",
    [SHORTFALL_DAMAGED] =
        "has damaged debug information, so some files, lines and inlined functions are missing.",
    [SHORTFALL_COMPRESSION] =
        "has no files, lines or inlined functions, because its debug information is too large to "
        "inflate or is neither zlib's nor zstd's; objcopy --decompress-debug-sections mends that.",
    [SHORTFALL_SHARED] =
        "has no files, lines or inlined functions, because the shared part of its debug "
        "information (.gnu_debugaltlink or .debug_sup) was not found.",
};
