// Reads a gzip file that is in memory, trusting none of it.
#pragma once

#include "shim/support/buffer.h"

// If `input` is a gzip file, replaces it with what it holds. Returns NULL, or else what is wrong,
// in words that follow the file's name.
const char *gunzip_unpack(struct buffer *input, size_t most_bytes);
