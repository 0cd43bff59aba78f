// Finds out whether link-time optimization has copied jemalloc's or mimalloc's fast paths into the
// program, where no patch would see them.
#pragma once

#include "shim/profiles/memory/linked/symbol_table.h"

HOOK_SAFE bool inlining_is_found(const struct dl_phdr_info *object,
                                 const struct symbol_table *table);
