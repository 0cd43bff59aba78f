#include "shim/runtimes/exports.h"

#include <string.h>

// The words that start a GNU hash table, and the one that counts the symbols in the older kind.
enum { BUCKET_COUNT, FIRST_HASHED, FILTER_WORDS, HEADER_WORDS = 4 };
enum { SYMBOL_COUNT = 1 };

// glibc has made these addresses absolute, except in the vDSO, and musl has not.
static const void *locate(const struct module *module, uintptr_t address) {
    address += address < module->header ? module->bias : 0;
    return address >= module->header && address < module->end ? (const void *)address : NULL;
}

struct exports exports_of(const struct module *module) {
    struct exports exports = {.module = module};
    for (const ElfW(Dyn) *entry = (const void *)module->dynamic; entry && entry->d_tag != DT_NULL;
         entry++) {
        const void *table = locate(module, entry->d_un.d_ptr);
        exports.symbols = entry->d_tag == DT_SYMTAB ? table : exports.symbols;
        exports.names = entry->d_tag == DT_STRTAB ? table : exports.names;
        exports.gnu_hash = entry->d_tag == DT_GNU_HASH ? table : exports.gnu_hash;
        exports.hash = entry->d_tag == DT_HASH ? table : exports.hash;
    }
    return exports.symbols && exports.names ? exports : (struct exports){.module = module};
}

static const uint32_t *buckets_of(const uint32_t *table) {
    return table + HEADER_WORDS + 2 * (size_t)table[FILTER_WORDS];
}

// The number of the symbol after the last one in the chain that starts at `first`.
static uint32_t end_of_chain(const uint32_t *table, uint32_t first) {
    const uint32_t *hashes = buckets_of(table) + table[BUCKET_COUNT];
    if (first == 0)
        return 0;
    while (!(hashes[first - table[FIRST_HASHED]] & 1))
        first++;
    return first + 1;
}

static uint32_t count_symbols(const struct exports *exports) {
    const uint32_t *table = exports->gnu_hash;
    if (!table)
        return exports->hash ? exports->hash[SYMBOL_COUNT] : 0;
    uint32_t last_chain = 0;
    for (size_t i = 0; i < table[BUCKET_COUNT]; i++)
        last_chain = buckets_of(table)[i] > last_chain ? buckets_of(table)[i] : last_chain;
    return end_of_chain(table, last_chain);
}

// A program may give an address to a function that it only imports.
static uintptr_t address_of(const struct exports *exports, const ElfW(Sym) * symbol) {
    return symbol->st_shndx == SHN_UNDEF ? 0 : exports->module->bias + symbol->st_value;
}

struct export exports_find(const struct exports *exports, const char *name) {
    const uint32_t *table = exports->gnu_hash;
    uint32_t hash = 5381, first = 0;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (uint8_t)*next;
    if (table && table[BUCKET_COUNT])
        first = buckets_of(table)[hash % table[BUCKET_COUNT]];
    for (uint32_t end = table ? end_of_chain(table, first) : count_symbols(exports); first < end;
         first++) {
        const ElfW(Sym) *symbol = &exports->symbols[first];
        if (strcmp(exports->names + symbol->st_name, name) == 0)
            return (struct export){address_of(exports, symbol), symbol->st_size};
    }
    return (struct export){0};
}

void exports_each(const struct exports *exports, const char *prefix, exports_visitor *visit,
                  void *context) {
    for (uint32_t i = 0, count = count_symbols(exports); i < count; i++) {
        const ElfW(Sym) *symbol = &exports->symbols[i];
        const char *rest = exports_skip(exports->names + symbol->st_name, prefix);
        if (rest && address_of(exports, symbol))
            visit(rest, address_of(exports, symbol), context);
    }
}
