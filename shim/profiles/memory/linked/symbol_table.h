// The symbols of a loaded object, on a host thread: before any of its code has run, there is no
// time to ask the server. The object must be sure to stay mapped.
#pragma once

#include "shim/base/dynamic.h"

struct symbol_table {
    const ElfW(Sym) * symbols;
    size_t count;
    const char *names;
    size_t names_size;
    void *file; // where that is mapped, or NULL
    size_t file_size;
};

// Its .dynsym.
HOOK_SAFE struct symbol_table symbol_table_of_exports(const struct dl_phdr_info *object);

// True if it imports a name that starts so.
HOOK_SAFE bool symbol_table_imports(const struct dl_phdr_info *object, const char *start);

// The same of any loaded object. It takes the loader's lock.
HOOK_SAFE bool symbol_table_any_imports(const char *start);

// Its .symtab. Empty if it is stripped, or if its file is gone or has been replaced.
HOOK_SAFE struct symbol_table symbol_table_open(const struct dl_phdr_info *object);
HOOK_SAFE void symbol_table_close(struct symbol_table *table);

// The next definition of this type, or the first if `symbol` is NULL; then NULL.
HOOK_SAFE const ElfW(Sym) *
    symbol_table_next(const struct symbol_table *table, const ElfW(Sym) * symbol, int type);

HOOK_SAFE static inline const char *symbol_table_name(const struct symbol_table *table,
                                                      const ElfW(Sym) * symbol) {
    return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}
