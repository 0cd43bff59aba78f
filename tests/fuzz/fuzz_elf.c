// Any bytes as a module's file: its symbol tables, stubs, unwind tables, links and DWARF.
#include "shim/base/io/descriptor.h"
#include "shim/base/memory/pages.h"
#include "shim/report/unwind_tables.h"
#include "shim/symbols/symbols.h"
#include "tests/unit/support/unloaded.h"

#include <assert.h>
#include <stdio.h>

#include <sys/mman.h>
#include <unistd.h>

// The seeds' code lies within this.
enum { FIRST = 0x300, STRIDE = 4, QUERIES = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    int file = memfd_create("module", 0);
    ssize_t written = write(file, bytes, size);
    assert(written == (ssize_t)size);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct module module = unloaded_module(path);

    struct symbols_query queries[QUERIES];
    for (size_t i = 0; i < QUERIES; i++)
        queries[i] = (struct symbols_query){.module = &module, .address = FIRST + i * STRIDE};
    struct arena arena;
    arena_start(&arena);
    symbols_resolve(&arena, queries, QUERIES);
    for (size_t i = 0; i < QUERIES; i++) {
        assert(queries[i].line_count > 0);
        for (size_t j = 0; j < queries[i].line_count; j++)
            assert(*queries[i].lines[j].name && queries[i].lines[j].file);
    }
    symbols_name_variable(&arena, &module, 0x2020);
    arena_release(&arena);
    struct cfi_tables *tables = unwind_tables_read(&module);
    if (tables)
        pages_unmap(tables, tables->size);
    close(file);
    assert(!descriptor_first());
    return 0;
}
