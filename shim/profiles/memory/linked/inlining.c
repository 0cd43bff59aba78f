#include "shim/profiles/memory/linked/inlining.h"

#include "shim/process/patch.h"

enum { MAX_SLOW_PATHS = 16 };

static const char *const source_files[] = {"jemalloc", "alloc.c", "static.c", NULL};
static const char *const slow_paths[] = {"malloc_default",    "free_default",    "sdallocx_default",
                                         "mi_malloc_generic", "mi_free_generic", NULL};
static const char *const own_functions[] = {"alloc", "free",     "mi_",           "_Zn", "_Zd",
                                            "dup",   "memalign", "fallback_impl", NULL};

static bool has_any(const struct symbol_table *table, const ElfW(Sym) * symbol,
                    const char *const *words) {
    while (*words && !strstr(symbol_table_name(table, symbol), *words))
        words++;
    return *words;
}

// Reading all the code takes 5 ms a megabyte, so it is done only if the table names source files,
// and the allocator's is not among them.
static bool may_be_merged(const struct symbol_table *table) {
    const ElfW(Sym) *first = symbol_table_next(table, NULL, STT_FILE), *file = first;
    while (file && !has_any(table, file, source_files))
        file = symbol_table_next(table, file, STT_FILE);
    return first && !file;
}

// Each copy of a fast path calls a slow one, which only the allocator's own functions otherwise do.
bool inlining_is_found(const struct dl_phdr_info *object, const struct symbol_table *table) {
    if (!may_be_merged(table))
        return false;
    uintptr_t slow[MAX_SLOW_PATHS];
    size_t count = 0;
    for (const ElfW(Sym) *symbol = NULL; (symbol = symbol_table_next(table, symbol, STT_FUNC));)
        if (count < MAX_SLOW_PATHS && has_any(table, symbol, slow_paths))
            slow[count++] = object->dlpi_addr + symbol->st_value;
    for (const ElfW(Sym) *symbol = NULL; (symbol = symbol_table_next(table, symbol, STT_FUNC));) {
        struct patch_scan scan =
            patch_scan(object, object->dlpi_addr + symbol->st_value, symbol->st_size);
        for (uintptr_t target; (target = patch_next_target(&scan));)
            for (size_t i = 0; i < count; i++)
                if (target == slow[i] && !has_any(table, symbol, own_functions))
                    return true;
    }
    return false;
}
