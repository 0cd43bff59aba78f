// Seeking in a zlib stream. As it goes forward it saves zlib's state at a fixed number of places,
// so going back costs a fraction of the stream, and memory does not depend on its length.
#pragma once

#include "shim/symbols/section.h"

// For a compressed section. NULL if there is no memory.
SERVER_ONLY struct inflater *inflater_create(const struct section *section);

// Goes as near to `offset` as it can without inflating, and returns where that is: the start of a
// block, not past `offset`.
SERVER_ONLY uint64_t inflater_seek(struct inflater *inflater, uint64_t offset);

// Inflates the next block. False if the stream is damaged.
SERVER_ONLY bool inflater_read(struct inflater *inflater, void *bytes, size_t size);
