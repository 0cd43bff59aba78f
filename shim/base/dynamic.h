// The tables that a loaded object's dynamic section points to.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Their addresses as loaded, or 0.
struct dynamic {
    uintptr_t symbols, names, gnu_hash, hash;
    size_t names_size;
};

// `header` and `bias` are as in a module. `copy` is peek_copy, or NULL for an object that is sure
// to stay mapped.
SIGNAL_SAFE struct dynamic dynamic_read(uintptr_t section, uintptr_t header, uintptr_t bias,
                                        bool (*copy)(uintptr_t address, void *bytes, size_t size));
