// Reads a section that zlib or zstd has compressed, a block at a time, in memory that does not
// depend on its length.
//
// On the way through a zlib stream it saves a few checkpoints, so going back costs a fraction of
// the stream. zstd's state can't be saved, so there going back starts over.
#pragma once

#include "shim/symbols/section.h"

// NULL if there is no memory, or the stream does not start as it should.
SERVER_ONLY struct decompressor *decompressor_create(const struct section *section);

// Goes as near to `offset` as it can without decompressing, and returns where that is: the start
// of a block, not past `offset`.
SERVER_ONLY uint64_t decompressor_seek(struct decompressor *reader, uint64_t offset);

// Reads the next block. False if the stream is damaged.
SERVER_ONLY bool decompressor_read(struct decompressor *reader, void *bytes, size_t size);
