#include "shim/symbols/mini.h"

#include <lzma.h>

// The largest table that fits in the budget for windows (see work.c), beside xz's 8 MiB dictionary.
#define LARGEST (5 * MIB)

static void *allocate(void *work, size_t count, size_t size) {
    return work_take_window(work, count * size);
}

static void keep_until_the_end(void *work, void *bytes) {
    (void)work, (void)bytes;
}

bool mini_open(struct image *mini, struct image *program) {
    struct work *work = program->work;
    struct section packed =
        image_section(program, image_find_section(program, ".gnu_debugdata"), SECTION_IN_ORDER);
    uint8_t *bytes = packed.size ? work_take_window(work, LARGEST) : NULL;
    lzma_allocator allocator = {allocate, keep_until_the_end, work};
    lzma_stream stream = {.next_out = bytes, .avail_out = LARGEST, .allocator = &allocator};
    if (!bytes)
        return false;
    lzma_ret result = lzma_stream_decoder(&stream, 8 * MIB + 512 * KIB, 0);
    while (result == LZMA_OK && stream.avail_out && section_show(&packed, stream.total_in)) {
        size_t used = stream.total_in - packed.window_start;
        stream.next_in = packed.window + used;
        stream.avail_in = packed.window_size - used;
        result = lzma_code(&stream, LZMA_RUN);
    }
    return result == LZMA_STREAM_END && image_open_bytes(mini, work, bytes, stream.total_out);
}
