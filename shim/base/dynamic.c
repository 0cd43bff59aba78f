#include "shim/base/dynamic.h"

#include <string.h>

const ElfW(Phdr) *
    dynamic_segment(const struct dl_phdr_info *object, uint32_t type, uintptr_t address) {
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == type &&
            (!address || address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

uintptr_t dynamic_section_of(const struct dl_phdr_info *object) {
    const ElfW(Phdr) *segment = dynamic_segment(object, PT_DYNAMIC, 0);
    return segment ? object->dlpi_addr + segment->p_vaddr : 0;
}

struct dynamic dynamic_of(const struct dl_phdr_info *object) {
    uintptr_t bias = object->dlpi_addr, section = dynamic_section_of(object);
    return section ? dynamic_read(section, bias, bias, NULL) : (struct dynamic){0};
}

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
        found.versions = entry.d_tag == DT_VERSYM ? table : found.versions;
        found.gnu_hash = entry.d_tag == DT_GNU_HASH ? table : found.gnu_hash;
        found.hash = entry.d_tag == DT_HASH ? table : found.hash;
        found.names_size = entry.d_tag == DT_STRSZ ? entry.d_un.d_val : found.names_size;
        if (entry.d_tag == DT_RELA || entry.d_tag == DT_JMPREL)
            found.relocations[entry.d_tag == DT_JMPREL].start = table;
        if (entry.d_tag == DT_RELASZ || entry.d_tag == DT_PLTRELSZ)
            found.relocations[entry.d_tag == DT_PLTRELSZ].size = entry.d_un.d_val;
    }
}

uint32_t dynamic_hash(const char *name) {
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    return hash;
}

bool dynamic_is_old(const struct dynamic *tables, const ElfW(Sym) * symbol) {
    enum { HIDDEN = 0x8000 };
    const ElfW(Versym) *versions = (const ElfW(Versym) *)tables->versions;
    return versions && versions[symbol - (const ElfW(Sym) *)tables->symbols] & HIDDEN;
}

// The filter is followed by the buckets, and those by the chains. The symbols of a bucket lie
// together. Each has its hash in the chains, where the lowest bit marks the last of them.
struct gnu_hash {
    uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    uint64_t filter[];
};

size_t dynamic_count(const struct dynamic *tables) {
    const struct gnu_hash *table = (const void *)tables->gnu_hash;
    if (!table)
        return tables->hash ? ((const uint32_t *)tables->hash)[1] : 0;
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    size_t last = 0;
    for (size_t i = table->bucket_count; !last && i-- > 0;)
        last = buckets[i];
    while (last && !(chains[last - table->first_hashed] & 1))
        last++;
    // If nothing is exported, the hash table may be empty. Each import has a relocation.
    for (size_t i = 0, is_empty = !last; is_empty && i < COUNT_OF(tables->relocations); i++) {
        const ElfW(Rela) *first = (const ElfW(Rela) *)tables->relocations[i].start;
        for (size_t at = 0; at < tables->relocations[i].size / sizeof *first; at++)
            last = ELF64_R_SYM(first[at].r_info) > last ? ELF64_R_SYM(first[at].r_info) : last;
    }
    return last + 1;
}

const ElfW(Sym) * dynamic_find(const struct dynamic *tables, const char *name, uint32_t hash) {
    const struct gnu_hash *table = (const void *)tables->gnu_hash;
    if (!table->bucket_count ||
        !(table->filter[hash / 64 & (table->filter_words - 1)] >> hash % 64 & 1))
        return NULL;
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    const ElfW(Sym) *found = NULL;
    for (uint32_t number = buckets[hash % table->bucket_count]; number; number++) {
        const ElfW(Sym) *symbol = (const ElfW(Sym) *)tables->symbols + number;
        uint32_t its_hash = chains[number - table->first_hashed];
        if ((its_hash ^ hash) <= 1 && symbol->st_shndx != SHN_UNDEF &&
            strcmp((const char *)tables->names + symbol->st_name, name) == 0) {
            found = symbol;
            if (!dynamic_is_old(tables, symbol))
                break;
        }
        if (its_hash & 1)
            break;
    }
    return found;
}
