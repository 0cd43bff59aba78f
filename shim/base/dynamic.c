#include "shim/base/dynamic.h"

#include <link.h>

struct dynamic dynamic_read(uintptr_t section, uintptr_t header, uintptr_t bias,
                            bool (*copy)(uintptr_t address, void *bytes, size_t size)) {
    struct dynamic found = {0};
    for (ElfW(Dyn) entry;; section += sizeof entry) {
        if (!copy)
            entry = *(const ElfW(Dyn) *)section;
        if ((copy && !copy(section, &entry, sizeof entry)) || entry.d_tag == DT_NULL)
            return found;
        // glibc has made these addresses absolute, except in the vDSO. musl has not.
        uintptr_t table = entry.d_un.d_ptr + (entry.d_un.d_ptr < header ? bias : 0);
        found.symbols = entry.d_tag == DT_SYMTAB ? table : found.symbols;
        found.names = entry.d_tag == DT_STRTAB ? table : found.names;
        found.gnu_hash = entry.d_tag == DT_GNU_HASH ? table : found.gnu_hash;
        found.hash = entry.d_tag == DT_HASH ? table : found.hash;
        found.names_size = entry.d_tag == DT_STRSZ ? entry.d_un.d_val : found.names_size;
    }
}
