// Files in a .tar.gz, in POSIX's ustar format.
#pragma once

#include "encoder/gzip.h"

#include <stdint.h>
#include <tar.h>

enum { TAR_BLOCK = 512 };

// Numbers are octal text.
struct tar_header {
    char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8], type;
    char link[100], magic[TMAGLEN], version[TVERSLEN], owners[64], device[16], prefix[155], end[12];
};
_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

unsigned tar_checksum(const struct tar_header *header);

// Only its owner can read the file. The name has under 100 bytes, and the time is in seconds.
void tar_add(struct gzip *archive, const char *name, int64_t time, const struct buffer *contents);

// Ends the gzip file too.
void tar_finish(struct gzip *archive);
