#include "shim/report/unwind_tables.h"

#include "shim/base/memory/pages.h"
#include "shim/support/sort.h"
#include "shim/symbols/lookup.h"
#include "shim/symbols/sources.h"

#include <string.h>

#define LARGEST_SECTION (8 * MIB)

// An entry starts with its length and a link to its common part. No entry is shorter than this.
enum { LINK = 4, CODE = 8, SHORTEST_ENTRY = 16 };

struct indexer {
    const struct module *module;
    struct cfi_row *rows;
    size_t count;
};

static void add_row(struct indexer *indexer, uintptr_t code, uint64_t entry) {
    const struct module *module = indexer->module;
    if (code >= module->code_start && code < module->code_limit)
        indexer->rows[indexer->count++] =
            (struct cfi_row){(int32_t)(code - module->code_start), (int32_t)entry};
}

// Compilers give each entry's code as four bytes, relative to where those are.
static void index_loaded(struct indexer *indexer, struct section *section, uintptr_t loaded) {
    for (struct cursor cursor = cursor_at(section, 0); cursor_has_more(&cursor);) {
        uint64_t start = cursor.at;
        struct cursor entry = cursor_take(&cursor, cursor_number(&cursor, 4));
        bool is_common = cursor_number(&entry, 4) == 0;
        int32_t code = (int32_t)cursor_number(&entry, 4);
        cursor_skip(&entry, 4);
        if (!is_common && !entry.failed)
            add_row(indexer, loaded + start + CODE + (uintptr_t)(intptr_t)code, start);
    }
}

// Rewrites .debug_frame as .eh_frame, whose links are relative and whose addresses are as loaded.
static void index_copy(struct indexer *indexer, uint8_t *bytes, size_t size) {
    struct {
        uint32_t length, link;
        uint64_t code;
    } head;
    for (size_t start = 0; start + sizeof head <= size; start += LINK + head.length) {
        memcpy(&head, bytes + start, sizeof head);
        if (head.length > size - start - LINK || head.length < sizeof head - LINK)
            return;
        if (head.link == UINT32_MAX) {
            head.link = 0;
        } else if (head.code && head.link < start) {
            head.link = (uint32_t)(start + LINK - head.link);
            head.code += indexer->module->bias;
            add_row(indexer, head.code, start);
        }
        memcpy(bytes + start, &head, sizeof head);
    }
}

static int by_code(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct cfi_row *)left)->code, ((const struct cfi_row *)right)->code);
}

static struct cfi_table finish(struct work *work, struct indexer *indexer, uintptr_t entries) {
    struct cfi_table table = {entries, indexer->rows, indexer->count};
    sort(&work->allocator, indexer->rows, indexer->count, sizeof *indexer->rows, by_code, NULL);
    indexer->rows += indexer->count;
    indexer->count = 0;
    return table;
}

static struct section open_section(struct image *image, const Elf64_Shdr *header) {
    struct section section = image_section(image, header, SECTION_IN_ORDER);
    return section.size <= LARGEST_SECTION ? section : (struct section){0};
}

static struct cfi_tables *read_from(struct sources *sources, struct work *work,
                                    const struct module *module) {
    struct image *program = &sources->program;
    const Elf64_Shdr *header =
        module->unwind_index ? NULL : image_find_section(program, ".eh_frame");
    struct image *holder = image_find_section(program, ".debug_frame") ? program : sources->debug;
    struct section loaded = open_section(program, header);
    struct section debug = open_section(holder, image_find_section(holder, ".debug_frame"));
    // Go's rules know nothing of its switches between stacks, and its frame pointers do.
    if (loaded.size + debug.size == 0 || image_find_section(program, ".go.buildinfo"))
        return NULL;
    size_t row_count = (loaded.size + debug.size) / SHORTEST_ENTRY + 2;
    size_t size = sizeof(struct cfi_tables) + row_count * sizeof(struct cfi_row) + debug.size + 8;
    struct cfi_tables *tables = pages_map(size, PAGES_INHERITED);
    if (!tables)
        return NULL;
    tables->size = size;
    struct indexer indexer = {module, (struct cfi_row *)(tables + 1), 0};
    uint8_t *copy = (uint8_t *)(indexer.rows + row_count);
    if (header) {
        index_loaded(&indexer, &loaded, module->bias + header->sh_addr);
        tables->tables[0] = finish(work, &indexer, module->bias + header->sh_addr);
    }
    struct cursor cursor = cursor_at(&debug, 0);
    if (debug.size && cursor_read(&cursor, copy, debug.size))
        index_copy(&indexer, copy, debug.size);
    tables->tables[1] = finish(work, &indexer, (uintptr_t)copy);
    return tables;
}

struct cfi_tables *unwind_tables_read(const struct module *module) {
    struct work work;
    struct sources sources;
    work_start(&work, clock_now() + LOOKUP_ALL_TIME, 0);
    sources_open(&sources, &work, module);
    struct cfi_tables *tables = read_from(&sources, &work, module);
    sources_close(&sources);
    work_end(&work);
    return tables;
}

void unwind_tables_job(void) {
    for (const struct module *module; (module = cfi_tables_next_wanted());) {
        struct arena arena;
        arena_start(&arena);
        bool is_held = modules_look_up(&arena, module->code_start) == module;
        struct cfi_tables *tables = is_held ? unwind_tables_read(module) : NULL;
        if (tables && !cfi_tables_add(module, tables))
            pages_unmap(tables, tables->size);
        arena_release(&arena);
    }
}
