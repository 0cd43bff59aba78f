// Names for the host's descriptors, over one recording.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/support/table.h"

#include <sys/types.h>

struct open_file {
    const char *name;
};

// Start one as `{arena, .numbers.allocator = &arena->allocator}`.
struct open_files {
    struct arena *arena;
    struct table numbers; // from 1, by the hash of a name
    struct open_file *files;
    size_t count;
};

// What a thread's descriptor is open on, as /proc names it.
enum { OPEN_FILES_NAME_SIZE = 256 };
SERVER_ONLY bool open_files_read_name(pid_t thread, int descriptor,
                                      char name[OPEN_FILES_NAME_SIZE]);

// The same, or NULL. Each name has one record, in the arena.
SERVER_ONLY const struct open_file *open_files_find(struct open_files *files, pid_t thread,
                                                    int descriptor);

// Adds its addresses to the name of each socket that is still open.
SERVER_ONLY void open_files_describe_sockets(struct open_files *files);
