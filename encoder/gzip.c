#include "encoder/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WRAPPER = 16, // added to the window's size, asks for gzip's header and trailer
    MEMORY_LEVEL = 8,  // zlib's default
    STEP = 32 << 10,   // under a millisecond of work
};

struct gzip {
    z_stream stream;
    struct buffer *out;
};

static void *allocate(void *allocator, unsigned count, unsigned item_size) {
    return allocator_array(allocator, count, item_size);
}

static void release(void *allocator, void *block) {
    (void)allocator;
    (void)block;
}

struct gzip *gzip_start(struct buffer *out) {
    struct gzip *gzip = allocator_array(out->allocator, 1, sizeof *gzip);
    if (!gzip)
        return NULL;
    *gzip = (struct gzip){{.zalloc = allocate, .zfree = release, .opaque = out->allocator}, out};
    int status = deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                              MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    return status == Z_OK ? gzip : NULL;
}

static void compress_step(struct gzip *gzip, const Bytef *bytes, size_t size, int flush) {
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    do {
        gzip->stream.next_out = (Bytef *)buffer_reserve(gzip->out, STEP);
        if (!gzip->stream.next_out)
            return;
        gzip->stream.avail_out = STEP;
        deflate(&gzip->stream, flush);
        buffer_resize(gzip->out, gzip->out->size + STEP - gzip->stream.avail_out);
    } while (gzip->stream.avail_out == 0);
    gzip->out->allocator->pace();
}

void gzip_write(struct gzip *gzip, const void *bytes, size_t size) {
    for (size_t done = 0; gzip && done < size; done += STEP)
        compress_step(gzip, (const Bytef *)bytes + done, size - done < STEP ? size - done : STEP,
                      Z_NO_FLUSH);
}

void gzip_finish(struct gzip *gzip) {
    if (gzip)
        compress_step(gzip, NULL, 0, Z_FINISH);
}
