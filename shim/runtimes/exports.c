#include "shim/runtimes/exports.h"

#include "shim/base/libc.h"
#include "shim/process/loader.h"
#include "shim/process/peek.h"

#include <link.h>
#include <string.h>

// Indexes of 32-bit words: in the header of a GNU hash table, and then in that of a System V one.
enum { BUCKET_COUNT, FIRST_HASHED, FILTER_WORDS, HEADER_WORDS = 4 };
enum { SYMBOL_COUNT = 1 };

enum { LONGEST_VISITED_NAME = 127 };

struct exports exports_of(const struct module *module) {
    struct dynamic tables = dynamic_read(module->dynamic, module->header, module->bias, peek_copy);
    return (struct exports){module, tables.symbols && tables.names ? tables : (struct dynamic){0}};
}

static uint32_t word_of(struct peek *peek, uintptr_t table, size_t index) {
    return PEEK(uint32_t, peek, table + index * sizeof(uint32_t));
}

// An index past the last bucket reads the symbols' hashes, which come next.
static uint32_t bucket_of(struct peek *peek, uintptr_t table, size_t index) {
    return word_of(peek, table,
                   HEADER_WORDS + 2 * (size_t)word_of(peek, table, FILTER_WORDS) + index);
}

// The number of the symbol after the last one in the chain that starts at `first`.
static uint32_t end_of_chain(struct peek *peek, uintptr_t table, uint32_t first) {
    size_t shift = (size_t)word_of(peek, table, BUCKET_COUNT) - word_of(peek, table, FIRST_HASHED);
    while (first && !(bucket_of(peek, table, first + shift) & 1) && !peek->has_failed)
        first++;
    return first && !peek->has_failed ? first + 1 : 0;
}

static uint32_t count_symbols(struct peek *peek, const struct exports *exports) {
    uintptr_t table = exports->tables.gnu_hash;
    if (!table)
        return word_of(peek, exports->tables.hash, SYMBOL_COUNT);
    uint32_t last_chain = 0;
    for (size_t i = word_of(peek, table, BUCKET_COUNT); i-- > 0 && !peek->has_failed;)
        if (bucket_of(peek, table, i) > last_chain)
            last_chain = bucket_of(peek, table, i);
    return end_of_chain(peek, table, last_chain);
}

static bool read_symbol(const struct exports *exports, uint32_t number, ElfW(Sym) * symbol) {
    return peek_copy(exports->tables.symbols + number * sizeof *symbol, symbol, sizeof *symbol);
}

// 0 for an import, even if the program has given it the address of a PLT entry.
static uintptr_t address_of(const struct exports *exports, const ElfW(Sym) * symbol) {
    return symbol->st_shndx == SHN_UNDEF ? 0 : exports->module->bias + symbol->st_value;
}

// Advances `name` past these bytes. False if it does not start with them.
static bool skip(struct peek *peek, struct peek_bytes *name, const char *start, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (peek_next(peek, name) != (uint8_t)start[i])
            return false;
    return true;
}

static struct peek_bytes name_of(const struct exports *exports, const ElfW(Sym) * symbol) {
    return (struct peek_bytes){exports->tables.names + symbol->st_name, exports->module->end};
}

struct export exports_find(const struct exports *exports, const char *name) {
    uint32_t hash = dynamic_hash(name);
    struct peek peek = {0};
    peek_open(&peek);
    uintptr_t table = exports->tables.gnu_hash;
    uint32_t buckets = table ? word_of(&peek, table, BUCKET_COUNT) : 0;
    uint32_t number = buckets ? bucket_of(&peek, table, hash % buckets) : 0;
    uint32_t end = table ? end_of_chain(&peek, table, number) : count_symbols(&peek, exports);
    struct export found = {0};
    for (ElfW(Sym) symbol; !found.address && number < end && read_symbol(exports, number, &symbol);
         number++) {
        struct peek_bytes its_name = name_of(exports, &symbol);
        if (skip(&peek, &its_name, name, strlen(name) + 1))
            found = (struct export){address_of(exports, &symbol), symbol.st_size};
    }
    peek_close(&peek);
    return found;
}

uintptr_t exports_find_anywhere(const char *name) {
    uintptr_t address = 0;
    struct loader_walk walk = loader_begin_walk();
    for (struct loader_object object; !address && loader_next(&walk, &object);) {
        struct module module = {.header = object.header,
                                .bias = object.bias,
                                .end = UINTPTR_MAX,
                                .dynamic = object.dynamic};
        struct exports exports = exports_of(&module);
        if (object.dynamic != (uintptr_t)_DYNAMIC)
            address = exports_find(&exports, name).address;
    }
    return address;
}

void exports_each(const struct exports *exports, const char *prefix, size_t size,
                  exports_visitor *visit) {
    struct peek peek = {0};
    peek_open(&peek);
    ElfW(Sym) symbol;
    for (uint32_t i = 0, count = count_symbols(&peek, exports);
         i < count && read_symbol(exports, i, &symbol); i++) {
        struct peek_bytes name = name_of(exports, &symbol);
        // The size comes first, since reading a name misses the cache.
        if (symbol.st_size != size || !address_of(exports, &symbol) ||
            !skip(&peek, &name, prefix, strlen(prefix)))
            continue;
        char rest[LONGEST_VISITED_NAME + 1] = {0};
        for (int at = 0, byte; at < LONGEST_VISITED_NAME && (byte = peek_next(&peek, &name)) > 0;)
            rest[at++] = (char)byte;
        visit(rest, address_of(exports, &symbol));
    }
    peek_close(&peek);
}
