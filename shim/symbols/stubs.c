// A stub jumps through a slot, and the slot's relocation names the function.
#include "shim/symbols/stubs.h"

#include <string.h>

#define SUFFIX "@plt"

enum { STUB_SIZE = 16 };

// [endbr64] [bnd] jmp *slot(%rip)
static uint64_t find_x86_64_slot(const uint8_t *code, uint64_t start) {
    static const uint8_t landing[] = {0xf3, 0x0f, 0x1e, 0xfa}, bound = 0xf2, jump[] = {0xff, 0x25};
    size_t at = memcmp(code, landing, sizeof landing) == 0 ? sizeof landing : 0;
    at += code[at] == bound;
    int32_t distance;
    memcpy(&distance, code + at + sizeof jump, sizeof distance);
    return memcmp(code + at, jump, sizeof jump) == 0
               ? start + at + sizeof jump + sizeof distance + distance
               : 0;
}

// adrp x16, page; ldr x17, [x16, offset]
static uint64_t find_arm64_slot(const uint8_t *code, uint64_t start) {
    uint32_t words[2];
    memcpy(words, code, sizeof words);
    if ((words[0] & 0x9f00001f) != 0x90000010 || (words[1] & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (words[0] >> 5 & 0x7ffff) << 2 | (words[0] >> 29 & 3);
    return ((start >> 12) + pages) * 4096 + (words[1] >> 10 & 0xfff) * sizeof(uint64_t);
}

static const char *name_slot(struct image *image, uint64_t slot) {
    struct cursor table = image_dynamic_table(image, DT_JMPREL);
    struct cursor relocations = cursor_take(&table, image_dynamic_value(image, DT_PLTRELSZ));
    Elf64_Rela relocation;
    while (cursor_read(&relocations, &relocation, sizeof relocation) && relocation.r_offset != slot)
        ;
    Elf64_Sym symbol;
    struct cursor symbols = image_dynamic_table(image, DT_SYMTAB);
    cursor_skip(&symbols, ELF64_R_SYM(relocation.r_info) * sizeof symbol);
    if (relocations.failed || !cursor_read(&symbols, &symbol, sizeof symbol))
        return NULL;
    char name[TEXT_SIZE];
    struct cursor names = image_dynamic_table(image, DT_STRTAB);
    cursor_skip(&names, symbol.st_name);
    if (!cursor_text(&names, name, sizeof name - strlen(SUFFIX)))
        return NULL;
    memcpy(name + strlen(name), SUFFIX, sizeof SUFFIX);
    return intern_keep(&image->work->texts, name);
}

void stubs_name(struct image *image, const struct targets *targets) {
    for (size_t i = 0; i < targets->count; i++) {
        struct target *target = &targets->items[i];
        uint64_t start = target->address - target->address % STUB_SIZE;
        struct cursor cursor = image_at(image, start);
        uint8_t code[STUB_SIZE];
        if (target->symbol || !cursor_read(&cursor, code, sizeof code))
            continue;
        uint64_t slot = image->header.e_machine == EM_AARCH64 ? find_arm64_slot(code, start)
                                                              : find_x86_64_slot(code, start);
        const char *name = slot && work_continues(image->work) ? name_slot(image, slot) : NULL;
        if (name && *name) {
            target->symbol = name;
            target->symbol_start = start;
        }
    }
}
