#include "shim/profiles/memory/linked/symbol_table.h"

#include "shim/base/arch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

// This much of an object has its headers, and as a rule its build id.
enum { HEAD_SIZE = 1024 };

struct symbol_table symbol_table_of_exports(const struct dl_phdr_info *object) {
    struct dynamic tables = dynamic_of(object);
    return (struct symbol_table){(const void *)tables.symbols, dynamic_count(&tables),
                                 (const char *)tables.names, .names_size = tables.names_size};
}

bool symbol_table_imports(const struct dl_phdr_info *object, const char *start) {
    struct symbol_table table = symbol_table_of_exports(object);
    for (size_t i = 0, length = strlen(start); i < table.count; i++)
        if (table.symbols[i].st_shndx == SHN_UNDEF &&
            strncmp(symbol_table_name(&table, &table.symbols[i]), start, length) == 0)
            return true;
    return false;
}

static int imports(struct dl_phdr_info *object, size_t size, void *start) {
    (void)size;
    return symbol_table_imports(object, start);
}

bool symbol_table_any_imports(const char *start) {
    return dl_iterate_phdr(imports, (void *)start);
}

static bool lies_in(const struct symbol_table *table, uint64_t offset, uint64_t size) {
    return offset <= table->file_size && size <= table->file_size - offset;
}

static void find_symbols(struct symbol_table *table) {
    const char *file = table->file;
    const ElfW(Ehdr) *header = table->file;
    if (header->e_shoff % sizeof(uint64_t) ||
        !lies_in(table, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *symbols = sections; symbols < sections + header->e_shnum; symbols++) {
        if (symbols->sh_type != SHT_SYMTAB || symbols->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *names = &sections[symbols->sh_link];
        if (!lies_in(table, symbols->sh_offset, symbols->sh_size) || names->sh_size == 0 ||
            !lies_in(table, names->sh_offset, names->sh_size) ||
            file[names->sh_offset + names->sh_size - 1])
            return;
        table->symbols = (const void *)(file + symbols->sh_offset);
        table->count = symbols->sh_size / sizeof *table->symbols;
        table->names = file + names->sh_offset;
        table->names_size = names->sh_size;
    }
}

// A file that shrank would fault here, but no sooner than in the object's own code.
static struct symbol_table map(const struct dl_phdr_info *object, const char *path) {
    struct symbol_table table = {0};
    struct stat status = {0};
    long file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return table;
    long start = KERNEL(fstat, file, &status) == 0 && status.st_size >= HEAD_SIZE
                     ? KERNEL(mmap, NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                     : -1;
    KERNEL(close, file);
    if (start < 0)
        return table;
    table.file = (void *)start;
    table.file_size = (size_t)status.st_size;
    uintptr_t head = object->dlpi_addr + dynamic_segment(object, PT_LOAD, 0)->p_vaddr;
    if (memcmp(table.file, (const void *)(head & -HEAD_SIZE), HEAD_SIZE) != 0)
        symbol_table_close(&table);
    else
        find_symbols(&table);
    return table;
}

struct symbol_table symbol_table_open(const struct dl_phdr_info *object) {
    // An executable has no name. There may be no /proc, or it may have been run through its loader.
    const char *paths[] = {object->dlpi_name, "/proc/self/exe", (const char *)getauxval(AT_EXECFN)};
    struct symbol_table table = {0};
    for (size_t i = 0; i < COUNT_OF(paths) && !table.file; i++)
        table = map(object, paths[i]);
    return table;
}

void symbol_table_close(struct symbol_table *table) {
    if (table->file)
        KERNEL(munmap, table->file, table->file_size);
    *table = (struct symbol_table){0};
}

const ElfW(Sym) *
    symbol_table_next(const struct symbol_table *table, const ElfW(Sym) * symbol, int type) {
    for (size_t i = symbol ? (size_t)(symbol - table->symbols) + 1 : 0; i < table->count; i++)
        if (ELF64_ST_TYPE(table->symbols[i].st_info) == type &&
            table->symbols[i].st_shndx != SHN_UNDEF)
            return &table->symbols[i];
    return NULL;
}
