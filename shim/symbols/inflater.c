#include "shim/symbols/inflater.h"

#include "shim/base/io/file.h"

#include <zlib.h>

// A mark takes 40 KiB. A section that is read in order seldom goes back, so it gets fewer.
enum { MARKS = 32, MARKS_IN_ORDER = 8 };
#define LEAST_SPACING (256 * KIB)

// zlib allocates twice for a stream: its state, and its window.
enum { PIECES = 2 };

struct piece {
    void *bytes;
    size_t size;
    bool is_free;
};

struct inflater {
    const struct section *section;
    z_stream stream;
    bool is_broken;
    uint64_t spacing;
    z_stream marks[MARKS]; // mark N is at N * spacing
    size_t mark_count;
    // What `stream` has allocated. The arena frees nothing, so each seek uses them again.
    struct piece pieces[PIECES];
    bool is_marking;
    uint8_t input[SECTION_BLOCK];
};

static void *allocate(void *context, unsigned count, unsigned item_size) {
    struct inflater *inflater = context;
    size_t size = (size_t)count * item_size;
    for (size_t i = 0; i < PIECES && !inflater->is_marking; i++) {
        struct piece *piece = &inflater->pieces[i];
        if (!piece->bytes)
            *piece = (struct piece){WORK_NEW(inflater->section->work, char, size), size, true};
        if (piece->is_free && piece->size == size) {
            piece->is_free = false;
            return piece->bytes;
        }
    }
    return WORK_NEW(inflater->section->work, char, size);
}

static void release(void *context, void *bytes) {
    struct inflater *inflater = context;
    for (size_t i = 0; i < PIECES; i++)
        if (inflater->pieces[i].bytes == bytes)
            inflater->pieces[i].is_free = true;
}

static bool mark_if_due(struct inflater *inflater) {
    if (inflater->mark_count == MARKS ||
        inflater->stream.total_out != inflater->mark_count * inflater->spacing)
        return true;
    inflater->is_marking = true;
    bool is_marked = inflateCopy(&inflater->marks[inflater->mark_count], &inflater->stream) == Z_OK;
    inflater->is_marking = false;
    inflater->mark_count += is_marked;
    return is_marked;
}

struct inflater *inflater_create(const struct section *section) {
    struct inflater *inflater = WORK_NEW(section->work, struct inflater, 1);
    if (!inflater)
        return NULL;
    inflater->section = section;
    size_t marks =
        (section->access == SECTION_AT_RANDOM ? MARKS : MARKS_IN_ORDER) >> section->work->halvings;
    inflater->spacing = (section->size / marks / LEAST_SPACING + 1) * LEAST_SPACING;
    inflater->stream = (z_stream){.zalloc = allocate, .zfree = release, .opaque = inflater};
    return inflateInit(&inflater->stream) == Z_OK && mark_if_due(inflater) ? inflater : NULL;
}

uint64_t inflater_seek(struct inflater *inflater, uint64_t offset) {
    size_t nearest = offset / inflater->spacing;
    if (nearest >= inflater->mark_count)
        nearest = inflater->mark_count - 1;
    z_stream *stream = &inflater->stream, *mark = &inflater->marks[nearest];
    if (!inflater->is_broken && stream->total_out >= mark->total_out && stream->total_out <= offset)
        return stream->total_out;
    inflateEnd(stream);
    inflater->is_broken = inflateCopy(stream, mark) != Z_OK;
    stream->avail_in = 0;
    return mark->total_out;
}

static bool feed(struct inflater *inflater) {
    const struct section *section = inflater->section;
    z_stream *stream = &inflater->stream;
    uint64_t left = section->compressed_size - stream->total_in;
    stream->next_in = inflater->input;
    stream->avail_in = left < sizeof inflater->input ? left : sizeof inflater->input;
    if (file_read_at(section->file, inflater->input, stream->avail_in,
                     section->origin + stream->total_in))
        return work_continues(section->work);
    section->work->is_disturbed = true;
    return false;
}

bool inflater_read(struct inflater *inflater, void *bytes, size_t size) {
    z_stream *stream = &inflater->stream;
    stream->next_out = bytes;
    stream->avail_out = (unsigned)size;
    while (!inflater->is_broken && stream->avail_out) {
        int result = stream->avail_in || feed(inflater) ? inflate(stream, Z_NO_FLUSH) : Z_ERRNO;
        inflater->is_broken = result != Z_OK && (result != Z_STREAM_END || stream->avail_out);
    }
    return !inflater->is_broken && mark_if_due(inflater);
}
