// Reading a section that zstd has compressed. Its state can't be saved, so going back starts over.
#pragma once

#include "shim/symbols/section.h"

// As the three functions of inflater.h.
SERVER_ONLY struct zstd_reader *zstd_reader_create(const struct section *section);
SERVER_ONLY uint64_t zstd_reader_seek(struct zstd_reader *reader, uint64_t offset);
SERVER_ONLY bool zstd_reader_read(struct zstd_reader *reader, void *bytes, size_t size);
