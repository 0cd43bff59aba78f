// Files in a .tar.gz, in POSIX's ustar format.
#pragma once

#include "encoder/gzip.h"

#include <stdint.h>

// Only its owner can read the file. The name has under 100 bytes, and the time is in seconds.
void tar_add(struct gzip *archive, const char *name, int64_t time, const struct buffer *contents);

// Ends the gzip file too.
void tar_finish(struct gzip *archive);
