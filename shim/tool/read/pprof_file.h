// A pprof file from any maker, as `go tool pprof` would show it.
#pragma once

#include "encoder/profile.h"

// Reads one that is not compressed. Names that its maker left mangled are demangled, and the frames
// that it asks to have dropped are dropped, as in the heap and lock files of our earlier releases.
// NULL if it is refused, and `*problem` then says why, in words that follow the file's name.
//
// `*column` is the sample type that is wanted, its number, or NULL. A number becomes the type's
// name, since only the wanted type and its neighbours are kept of a file that has over four.
struct profile *pprof_file_read(struct allocator *allocator, const void *bytes, size_t size,
                                const char **column, const char **problem);

// The start of the comment that lists all the columns of such a file.
#define PPROF_FILE_WIDE "Four columns are read at once. --sample-index chooses among: "
