#include "shim/symbols/tables.h"

#include <string.h>

#include "shim/symbols/demangle.h"
#include "shim/symbols/long_names.h"

struct search {
    struct work *work;
    const struct targets *targets;
    enum tables_kind kind;
    struct cursor names;
    const struct image *image;
    Elf64_Sym file; // the latest source file's symbol, which its local symbols follow
};

// An indirect function's symbol is left out: it lies on the resolver, not on what it names.
static bool is_of_kind(const Elf64_Sym *symbol, enum tables_kind kind) {
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (kind == TABLES_DATA)
        return type == STT_OBJECT;
    return type == STT_FUNC || (type == STT_NOTYPE && symbol->st_size);
}

static bool holds(const Elf64_Sym *symbol, const struct target *target) {
    if (symbol->st_size)
        return target->address - symbol->st_value < symbol->st_size;
    return target->address == symbol->st_value ||
           (target->unwind_start && target->unwind_start == symbol->st_value);
}

// Of aliases, people know the exported and plain one: `malloc`, not `__GI___libc_malloc`.
static bool is_better(const Elf64_Sym *symbol, const char *name, const struct target *target) {
    if (!target->symbol)
        return true;
    if (symbol->st_value != target->symbol_start)
        return symbol->st_value > target->symbol_start;
    if ((ELF64_ST_BIND(symbol->st_info) == STB_LOCAL) != target->symbol_is_local)
        return target->symbol_is_local;
    if (strspn(name, "_") != strspn(target->symbol, "_"))
        return strspn(name, "_") < strspn(target->symbol, "_");
    if (strlen(name) != strlen(target->symbol))
        return strlen(name) < strlen(target->symbol);
    return strcmp(name, target->symbol) < 0;
}

static const char *read_name(const struct search *search, const Elf64_Sym *symbol) {
    char name[TEXT_SIZE];
    struct cursor cursor = search->names;
    cursor_skip(&cursor, symbol->st_name);
    struct cursor again = cursor, cut = cursor;
    cursor_text(&cursor, name, sizeof name);
    if (strlen(name) == sizeof name - 1 && strncmp(name, "_Z", 2) == 0 &&
        !long_names_shorten(&again, name))
        cursor_text(&cut, name, sizeof name);
    char *version = strchr(name, '@');
    // Go's names hold an @ after a path.
    if (version && !strchr(name, '/'))
        *version = '\0';
    return intern_keep(&search->work->texts, name);
}

// False for a name that is probably an alias: a library gives one function several by making them
// weak, or with an underscore in front.
static bool may_be_folded(const Elf64_Sym *symbol, const char *name) {
    return symbol->st_size && (demangle_is_mangled(name) ||
                               (*name != '_' && ELF64_ST_BIND(symbol->st_info) != STB_WEAK));
}

static void take(const struct search *search, const Elf64_Sym *symbol, const char *name,
                 struct target *target) {
    bool is_best = is_better(symbol, name, target), is_plain = may_be_folded(symbol, name);
    bool is_alias = target->symbol && symbol->st_value == target->symbol_start;
    if (is_alias && is_plain && target->symbol_may_be_folded && !strstr(name, target->symbol) &&
        !strstr(target->symbol, name))
        target->folded_with = is_best ? target->symbol : name;
    if (!is_best)
        return;
    target->folded_with = is_alias ? target->folded_with : NULL;
    target->symbol = name;
    target->symbol_start = symbol->st_value;
    target->symbol_is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    target->symbol_file = target->symbol_is_local ? read_name(search, &search->file) : NULL;
    target->symbol_may_be_folded = is_plain;
}

// Records a symbol in the first target after it: its end as a `floor` or, if it has no size, as a
// `label`. gaps_fill copies those to later targets.
static void note_for_gaps(const struct search *search, const Elf64_Sym *symbol) {
    const struct image *image = search->image;
    uint64_t end = symbol->st_value + symbol->st_size;
    size_t index = targets_from(search->targets, end);
    if (index == search->targets->count || symbol->st_shndx >= image->section_count)
        return;
    const Elf64_Shdr *section = &image->sections[symbol->st_shndx];
    struct target *target = &search->targets->items[index];
    if (!(section->sh_flags & SHF_EXECINSTR))
        return;
    if (symbol->st_size) {
        target->floor = end > target->floor ? end : target->floor;
    } else if (end > target->label_start && ELF64_ST_TYPE(symbol->st_info) <= STT_FUNC) {
        const char *name = read_name(search, symbol);
        if (strchr("$.", *name)) // the assembler's own
            return;
        target->label = name;
        target->label_start = end;
        target->label_limit = section->sh_addr + section->sh_size;
    }
}

static void apply_symbol(const struct search *search, const Elf64_Sym *symbol) {
    const struct targets *targets = search->targets;
    const char *name = NULL;
    for (size_t i = targets_from(targets, symbol->st_value);
         i < targets->count && holds(symbol, &targets->items[i]) && work_step(search->work); i++) {
        struct target *target = &targets->items[i];
        if (!name)
            name = read_name(search, symbol);
        if (*name)
            take(search, symbol, name, target);
    }
}

static void apply_symbols(struct search *search, struct cursor symbols) {
    for (Elf64_Sym symbol; cursor_read(&symbols, &symbol, sizeof symbol);) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE)
            search->file = symbol;
        if (is_of_kind(&symbol, search->kind))
            apply_symbol(search, &symbol);
        if (search->kind == TABLES_CODE)
            note_for_gaps(search, &symbol);
    }
}

// Nothing states the size of a loaded .dynsym. It ends with the last chain of its hash table.
static uint64_t count_dynamic_symbols(struct image *image) {
    enum { WORD = sizeof(uint32_t) };
    struct cursor table = image_dynamic_table(image, DT_HASH);
    if (!table.failed) {
        cursor_skip(&table, WORD);
        return cursor_number(&table, WORD);
    }
    table = image_dynamic_table(image, DT_GNU_HASH);
    struct {
        uint32_t buckets, first_hashed, filter_words, filter_shift;
    } header;
    if (!cursor_read(&table, &header, sizeof header))
        return 0;
    cursor_skip(&table, header.filter_words * sizeof(uint64_t));
    uint64_t last = 0;
    for (uint32_t i = 0, first; i < header.buckets && cursor_read(&table, &first, WORD); i++)
        if (first > last)
            last = first;
    if (last < header.first_hashed)
        return 0;
    cursor_skip(&table, (last - header.first_hashed) * WORD);
    while (!(cursor_number(&table, WORD) & 1) && !table.failed)
        last++;
    return last + 1;
}

void tables_name(struct image *image, const struct targets *targets, enum tables_kind kind) {
    struct search search = {image->work, targets, kind, image_dynamic_table(image, DT_STRTAB),
                            .image = image};
    struct cursor dynamic = image_dynamic_table(image, DT_SYMTAB);
    apply_symbols(&search, cursor_take(&dynamic, count_dynamic_symbols(image) * sizeof(Elf64_Sym)));

    const Elf64_Shdr *header = image_find_section(image, ".symtab");
    if (!header || header->sh_link >= image->section_count)
        return;
    struct section symbols = image_section(image, header, SECTION_IN_ORDER);
    struct section names =
        image_section(image, &image->sections[header->sh_link], SECTION_IN_ORDER);
    search.names = cursor_at(&names, 0);
    apply_symbols(&search, cursor_at(&symbols, 0));
}
