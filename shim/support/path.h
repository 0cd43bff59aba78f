// The parts of a file's path.
#pragma once

#include <string.h>

// Not basename: programs define their own, and musl's writes to its argument.
static inline const char *path_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
