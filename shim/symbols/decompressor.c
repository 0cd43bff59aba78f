#include "shim/symbols/decompressor.h"

#include <stdalign.h>
#include <zlib.h>

#define ZSTD_STATIC_LINKING_ONLY // for a stream in memory of our own, which never calls malloc
#include <zstd.h>

// A checkpoint takes 40 KiB. A section that is read in order seldom goes back, so it gets fewer.
enum { CHECKPOINTS = 32, CHECKPOINTS_IN_ORDER = 8 };
#define LEAST_SPACING (256 * KIB)

struct decompressor {
    const struct section *section;
    uint8_t input[SECTION_BLOCK];
    ZSTD_inBuffer in;      // how much of `input` is filled and used, for either library
    uint64_t taken, given; // bytes of the stream so far, compressed and plain
    bool is_broken;
    ZSTD_DCtx *zstd; // NULL for zlib

    z_stream zlib, checkpoints[CHECKPOINTS]; // number N is at N * spacing
    size_t checkpoint_count, spacing;
    // For the state and window of `zlib`. An arena frees nothing, so each seek uses this again.
    alignas(max_align_t) char state[48 * KIB];
    size_t state_used;
};

static void *allocate(void *context, unsigned count, unsigned item_size) {
    struct decompressor *reader = context;
    size_t size = ((size_t)count * item_size + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (size > sizeof reader->state - reader->state_used)
        return WORK_NEW(reader->section->work, char, size);
    reader->state_used += size;
    return reader->state + reader->state_used - size;
}

static void keep_until_the_end(void *context, void *bytes) {
    (void)context, (void)bytes;
}

static bool save_checkpoint_if_due(struct decompressor *reader) {
    size_t count = reader->checkpoint_count, used = reader->state_used;
    if (reader->zstd || count == CHECKPOINTS || reader->given != count * reader->spacing)
        return true;
    reader->state_used = sizeof reader->state; // so that the copy gets memory of its own
    reader->checkpoint_count += inflateCopy(&reader->checkpoints[count], &reader->zlib) == Z_OK;
    reader->state_used = used;
    return reader->checkpoint_count > count;
}

// At the end of the input it reads nothing and succeeds, since there may still be output to come.
static bool refill(struct decompressor *reader) {
    uint64_t start = reader->taken, left = reader->section->compressed_size - start;
    reader->in = (ZSTD_inBuffer){reader->input, left < SECTION_BLOCK ? left : SECTION_BLOCK, 0};
    reader->taken += reader->in.size;
    return section_read_stored(reader->section, start, reader->input, reader->in.size) &&
           work_continues(reader->section->work);
}

static bool start_zstd(struct decompressor *reader) {
    size_t size = ZSTD_estimateDStreamSize_fromFrame(reader->input, reader->in.size);
    void *memory = ZSTD_isError(size) ? NULL : work_take_window(reader->section->work, size);
    return memory && (reader->zstd = ZSTD_initStaticDStream(memory, size));
}

static bool start_zlib(struct decompressor *reader) {
    const struct section *section = reader->section;
    size_t count = section->access == SECTION_AT_RANDOM ? CHECKPOINTS : CHECKPOINTS_IN_ORDER;
    reader->spacing =
        (section->size / (count >> section->work->halvings) / LEAST_SPACING + 1) * LEAST_SPACING;
    reader->zlib = (z_stream){.zalloc = allocate, .zfree = keep_until_the_end, .opaque = reader};
    return inflateInit(&reader->zlib) == Z_OK && save_checkpoint_if_due(reader);
}

struct decompressor *decompressor_create(const struct section *section) {
    struct decompressor *reader = WORK_NEW(section->work, struct decompressor, 1);
    if (!reader)
        return NULL;
    reader->section = section;
    return refill(reader) && (section->is_zstd ? start_zstd(reader) : start_zlib(reader)) ? reader
                                                                                          : NULL;
}

uint64_t decompressor_seek(struct decompressor *reader, uint64_t offset) {
    size_t nearest = reader->zstd ? 0 : offset / reader->spacing;
    if (nearest > 0 && nearest >= reader->checkpoint_count)
        nearest = reader->checkpoint_count - 1;
    z_stream *checkpoint = &reader->checkpoints[nearest]; // for zstd, all zeros: the start
    if (!reader->is_broken && reader->given >= checkpoint->total_out && reader->given <= offset)
        return reader->given;
    reader->state_used = 0;
    reader->is_broken = reader->zstd
                            ? ZSTD_isError(ZSTD_DCtx_reset(reader->zstd, ZSTD_reset_session_only))
                            : inflateCopy(&reader->zlib, checkpoint) != Z_OK;
    reader->in = (ZSTD_inBuffer){0};
    reader->taken = checkpoint->total_in;
    return reader->given = checkpoint->total_out;
}

static bool run_zlib(struct decompressor *reader, ZSTD_outBuffer *out) {
    z_stream *zlib = &reader->zlib;
    zlib->next_in = reader->input + reader->in.pos;
    zlib->avail_in = (unsigned)(reader->in.size - reader->in.pos);
    zlib->next_out = (uint8_t *)out->dst + out->pos;
    zlib->avail_out = (unsigned)(out->size - out->pos);
    int result = inflate(zlib, Z_NO_FLUSH);
    reader->in.pos = reader->in.size - zlib->avail_in;
    out->pos = out->size - zlib->avail_out;
    return result == Z_OK || (result == Z_STREAM_END && zlib->avail_out == 0);
}

bool decompressor_read(struct decompressor *reader, void *bytes, size_t size) {
    for (ZSTD_outBuffer out = {bytes, size, 0}; !reader->is_broken && out.pos < size;) {
        size_t before = out.pos;
        reader->is_broken =
            (reader->in.pos == reader->in.size && !refill(reader)) ||
            (reader->zstd ? ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &reader->in))
                          : !run_zlib(reader, &out)) ||
            (reader->in.size == 0 && out.pos == before);
    }
    reader->given += size;
    return !reader->is_broken && save_checkpoint_if_due(reader);
}
