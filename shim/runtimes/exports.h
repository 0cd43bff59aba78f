// What a loaded module exports, read from its own tables. Unlike dlsym, this takes no lock.
#pragma once

#include "shim/process/modules.h"

#include <link.h>

struct exports {
    const struct module *module;
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *hash; // either may be NULL
};

struct export {
    uintptr_t address; // 0 if there is none
    size_t size;
};

// The caller knows that the module stays loaded while it uses the result.
SIGNAL_SAFE struct exports exports_of(const struct module *module);

SIGNAL_SAFE struct export exports_find(const struct exports *exports, const char *name);

// Calls `visit` for each name that starts with `prefix`, with the rest of it.
typedef void exports_visitor(const char *rest, uintptr_t address, void *context);
SIGNAL_SAFE void exports_each(const struct exports *exports, const char *prefix,
                              exports_visitor *visit, void *context);

// What follows `prefix` in `name`, or NULL if it does not start so.
SIGNAL_SAFE static inline const char *exports_skip(const char *name, const char *prefix) {
    for (; *prefix; prefix++, name++)
        if (*prefix != *name)
            return NULL;
    return name;
}
