// Reading files on the server thread. Nothing is mapped: a mapped file that shrinks is a SIGBUS.
#pragma once

#include "shim/base/io/descriptor.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

// Opens a regular file, and never blocks on a FIFO. `flags` adds to O_RDONLY. On failure, errno.
SERVER_ONLY bool file_open(struct descriptor *file, const char *path, int flags,
                           struct stat *status);

// True if all `size` bytes were there.
SERVER_ONLY bool file_read_at(struct descriptor *file, void *bytes, size_t size, uint64_t offset);

// Reads the start of a small file as a string, without yielding. False if it can't be read.
SERVER_ONLY bool file_read_text(const char *path, char *text, size_t size);

// Calls `visit` with each name in a directory but "." and "..". False if it can't be read.
SERVER_ONLY bool file_list(const char *path, void (*visit)(const char *name, void *context),
                           void *context);

// Calls `visit` with each line of a file, without its end. False if it can't all be read.
SERVER_ONLY bool file_each_line(const char *path, void (*visit)(const char *line, void *context),
                                void *context);

// The path of a file in this thread's directory in /proc. Unlike those in /proc/self, it still has
// contents once the host's first thread has exited.
struct file_path {
    char path[64];
};
SERVER_ONLY struct file_path file_of_thread(const char *name);
