// Debug files from the servers in DEBUGINFOD_URLS, through libdebuginfod and its cache.
#pragma once

#include <stdbool.h>

// Names the module that the next files are for, in messages.
void debuginfod_set_subject(const char *name);

// The path of the debug file with this build id, in hex, or NULL. After
// a failure, which it reports, only the cache is read.
const char *debuginfod_fetch(const char *build_id);

// True if a server has been asked, and none has failed.
bool debuginfod_has_answered(void);
