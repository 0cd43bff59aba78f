// Reads a tar archive that is in memory, trusting none of it: ustar, with pax's or GNU's long
// names.
#pragma once

#include "shim/support/allocator.h"

struct untar_file {
    const char *path;  // or its end, if ustar has split it
    const char *bytes; // within the archive
    size_t size;
};

struct untar {
    struct untar_file *files; // the regular ones
    size_t count, capacity;
    const char *problem; // or NULL; in words that follow the archive's name
};

bool untar_is_archive(const char *bytes, size_t size);

struct untar untar_list(struct allocator *allocator, const char *bytes, size_t size);
