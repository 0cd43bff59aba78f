// Any bytes as a perf map. Read as it grows, it must give the names that it gives when read whole.
#include "shim/base/clock.h"
#include "shim/runtimes/runtimes.h"
#include "shim/symbols/jit.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QUERIES = 32, STRIDE = 0x81 };

static void resolve(const char *path, struct symbols_query *queries, struct intern *texts) {
    struct symbols_query *order[QUERIES];
    for (size_t i = 0; i < QUERIES; i++) {
        queries[i].address = i * STRIDE;
        order[i] = &queries[i];
    }
    jit_resolve(path, order, QUERIES, texts, NEVER);
}

static void append(int file, const uint8_t *bytes, size_t size) {
    ssize_t written = write(file, bytes, size);
    assert(written == (ssize_t)size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char path[] = "/tmp/pprofshim-fuzz-XXXXXX";
    int file = mkstemp(path);
    struct arena arena;
    arena_start(&arena);
    struct intern texts = text_table(&arena.allocator);
    struct symbols_query grown[QUERIES], whole[QUERIES];

    resolve(path, grown, &texts);
    append(file, bytes, size / 2);
    resolve(path, grown, &texts);
    append(file, bytes + size / 2, size - size / 2);
    resolve(path, grown, &texts);

    close(file);
    file = open(path, O_WRONLY | O_TRUNC);
    resolve(path, whole, &texts);
    append(file, bytes, size);
    resolve(path, whole, &texts);
    for (size_t i = 0; i < QUERIES; i++) {
        assert(*whole[i].lines->name && strcmp(whole[i].lines->name, grown[i].lines->name) == 0);
        struct function_description function;
        assert(!runtimes_split_perf_map_name(whole[i].lines->name, &function) || *function.name);
    }

    arena_release(&arena);
    close(file);
    unlink(path);
    return 0;
}
