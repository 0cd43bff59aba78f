// The ELF files under each --debug-dir, whatever their names. The directories are read once, when
// a file is first wanted.
#pragma once

#include "shim/symbols/image.h"
#include "shim/tool/options.h"

// How much a file says about its addresses.
enum debug_level { DEBUG_NONE, DEBUG_SYMBOLS, DEBUG_LINES };

enum debug_level debug_dirs_level(struct image *image);

// Fails if one of them can't be read. Each may be a single file instead.
void debug_dirs_start(const struct option_list *paths);

bool debug_dirs_are_given(void);

// The file with this build id, in hex, that says most. NULL and DEBUG_NONE if none says anything.
const char *debug_dirs_find(const char *build_id, enum debug_level *level);

// As `by_name` in struct sources_finder.
const char *debug_dirs_find_named(const char *name, size_t index);

// Says which directories had none of the files that were sought. False if each had one.
bool debug_dirs_tell_unused(const char *wanted);
