// What a loaded module exports, read from its own tables. Unlike dlsym, this takes no lock.
#pragma once

#include "shim/base/dynamic.h"
#include "shim/process/modules.h"

struct exports {
    const struct module *module;
    struct dynamic tables;
};

struct export {
    uintptr_t address; // 0 if there is none
    size_t size;
};

SIGNAL_SAFE struct exports exports_of(const struct module *module);

SIGNAL_SAFE struct export exports_find(const struct exports *exports, const char *name);

// The first definition in any loaded object but ours, even one outside the global scope; or 0.
HOOK_SAFE uintptr_t exports_find_anywhere(const char *name);

// Calls `visit` for each export of this size whose name starts with `prefix`, with the rest of the
// name, which may be cut.
typedef void exports_visitor(const char *rest, uintptr_t address);
SIGNAL_SAFE void exports_each(const struct exports *exports, const char *prefix, size_t size,
                              exports_visitor *visit);
