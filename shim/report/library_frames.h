// Tells a library's frames from the program's own. A library here is a language's runtime or
// standard library, an allocator, or a thin wrapper around malloc.
#pragma once

#include "encoder/profile.h"

// How many of the location's lines, from the innermost, are a library's.
size_t library_frames_count(const struct profile *profile, const struct profile_location *location);
