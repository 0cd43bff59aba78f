// gzip files, by zlib at its fastest level, on the buffer's allocator and at its pace.
#pragma once

#include "shim/support/buffer.h"

struct gzip;

// Starts a file at the end of `out`. NULL if there is no memory, which the other two bear.
struct gzip *gzip_start(struct buffer *out);
void gzip_write(struct gzip *gzip, const void *bytes, size_t size);
void gzip_finish(struct gzip *gzip);
