#include "shim/tool/read/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WRAPPER = 16, // added to the window's size, asks for gzip's header and trailer
    STEP = 64 << 10,
    MOST_LAYERS = 2, // a store of files may have compressed a compressed file again
};

static bool is_gzip(const void *bytes, size_t size) {
    return size >= 2 && ((const Bytef *)bytes)[0] == 0x1f && ((const Bytef *)bytes)[1] == 0x8b;
}

// As gzip does, it reads one member after another, and ignores whatever else follows.
static const char *inflate_all(z_stream *stream, struct buffer *out, size_t most_bytes) {
    for (;;) {
        if (!(stream->next_out = (Bytef *)buffer_reserve(out, STEP)))
            return "can't be decompressed, for want of memory";
        stream->avail_out = STEP;
        int status = inflate(stream, Z_NO_FLUSH);
        if (STEP - stream->avail_out > most_bytes - out->size)
            return "is too large once it is decompressed: the limit is 256 MiB";
        buffer_resize(out, out->size + STEP - stream->avail_out);
        if (status == Z_STREAM_END && !is_gzip(stream->next_in, stream->avail_in))
            return NULL;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_BUF_ERROR)
            return "is cut short";
        else if (status != Z_OK)
            return "is a damaged gzip file. A terminal does that: leave out the -t of kubectl "
                   "exec, docker exec or ssh";
    }
}

const char *gunzip_unpack(struct buffer *input, size_t most_bytes) {
    const char *problem = NULL;
    for (int layer = 0; layer < MOST_LAYERS && !problem && is_gzip(input->bytes, input->size);
         layer++) {
        z_stream stream = {.next_in = (const Bytef *)input->bytes, .avail_in = (uInt)input->size};
        if (inflateInit2(&stream, MAX_WBITS + GZIP_WRAPPER) != Z_OK)
            return "can't be decompressed, for want of memory";
        *input = (struct buffer){.allocator = input->allocator};
        problem = inflate_all(&stream, input, most_bytes);
        inflateEnd(&stream);
    }
    return problem;
}
