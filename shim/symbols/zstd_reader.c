#include "shim/symbols/zstd_reader.h"

#include "shim/base/io/file.h"

#define ZSTD_STATIC_LINKING_ONLY // for a stream in memory of our own
#include <zstd.h>

struct zstd_reader {
    const struct section *section;
    ZSTD_DCtx *stream;
    ZSTD_inBuffer in;
    uint64_t taken, given;
    bool is_broken;
    uint8_t input[SECTION_BLOCK];
};

// A stream in memory of our own never calls malloc, as one for zstd's older formats would.
struct zstd_reader *zstd_reader_create(const struct section *section) {
    struct zstd_reader *reader = WORK_NEW(section->work, struct zstd_reader, 1);
    size_t head = section->compressed_size < 32 ? section->compressed_size : 32;
    if (!reader || !file_read_at(section->file, reader->input, head, section->origin))
        return NULL;
    size_t size = ZSTD_estimateDStreamSize_fromFrame(reader->input, head);
    void *memory = ZSTD_isError(size) ? NULL : work_take_window(section->work, size);
    reader->section = section;
    reader->stream = memory ? ZSTD_initStaticDStream(memory, size) : NULL;
    return reader->stream ? reader : NULL;
}

uint64_t zstd_reader_seek(struct zstd_reader *reader, uint64_t offset) {
    if (reader->is_broken || reader->given > offset) {
        reader->is_broken = ZSTD_isError(ZSTD_DCtx_reset(reader->stream, ZSTD_reset_session_only));
        reader->in = (ZSTD_inBuffer){0};
        reader->taken = reader->given = 0;
    }
    return reader->given;
}

// At the end of the input it gives nothing, since the stream may still have output.
static bool feed(struct zstd_reader *reader) {
    const struct section *section = reader->section;
    uint64_t left = section->compressed_size - reader->taken, at = section->origin + reader->taken;
    reader->in = (ZSTD_inBuffer){reader->input, left < SECTION_BLOCK ? left : SECTION_BLOCK, 0};
    reader->taken += reader->in.size;
    if (!left || file_read_at(section->file, reader->input, reader->in.size, at))
        return work_continues(section->work);
    section->work->is_disturbed = true;
    return false;
}

bool zstd_reader_read(struct zstd_reader *reader, void *bytes, size_t size) {
    for (ZSTD_outBuffer out = {bytes, size, 0}; !reader->is_broken && out.pos < size;) {
        size_t before = out.pos;
        reader->is_broken =
            (reader->in.pos == reader->in.size && !feed(reader)) ||
            ZSTD_isError(ZSTD_decompressStream(reader->stream, &out, &reader->in)) ||
            (reader->in.size == 0 && out.pos == before);
    }
    reader->given += size;
    return !reader->is_broken;
}
