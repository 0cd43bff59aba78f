// The tables that a loaded object's dynamic section points to.
#pragma once

#include "shim/base/context.h"

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Their addresses as loaded, or 0.
struct dynamic {
    uintptr_t symbols, names, versions, gnu_hash, hash;
    size_t names_size;
    // Those for data, and those for the procedure linkage table.
    struct dynamic_relocations {
        uintptr_t start;
        size_t size;
    } relocations[2];
};

// The address of the object's dynamic section, or 0.
SIGNAL_SAFE uintptr_t dynamic_section_of(const struct dl_phdr_info *object);

// The first segment of this type, or the one that holds `address` unless that is 0; or NULL.
SIGNAL_SAFE const ElfW(Phdr) *
    dynamic_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t address);

// For an object that is sure to stay mapped. Zeros if it has no dynamic section.
SIGNAL_SAFE struct dynamic dynamic_of(const struct dl_phdr_info *object);

// `header` and `bias` are as in a module. `copy` is peek_copy, or NULL for an object that is sure
// to stay mapped.
SIGNAL_SAFE struct dynamic dynamic_read(uintptr_t section, uintptr_t header, uintptr_t bias,
                                        bool (*copy)(uintptr_t address, void *bytes, size_t size));

// How many symbols there are. The object must be sure to stay mapped.
SIGNAL_SAFE size_t dynamic_count(const struct dynamic *tables);

// A name's key in a GNU hash table.
SIGNAL_SAFE uint32_t dynamic_hash(const char *name);

// The definition of `name`, in its default version if it has one; or NULL. The object must have a
// GNU hash table, and be sure to stay mapped.
SIGNAL_SAFE const ElfW(Sym) *
    dynamic_find(const struct dynamic *tables, const char *name, uint32_t hash);

// True if that definition is of a version that only old programs get.
SIGNAL_SAFE bool dynamic_is_old(const struct dynamic *tables, const ElfW(Sym) * symbol);
