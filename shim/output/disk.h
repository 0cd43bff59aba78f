// The files in PPROF_DIR. Each appears whole or not at all, and only its owner can read it.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

// Makes the path absolute, and creates the directory with any missing parents. False, with a log
// line, if files can't be written there.
HOOK_SAFE bool disk_prepare(const char *directory);

// A calendar time to name files by, which this process has not used before.
SERVER_ONLY int64_t disk_new_time(void);

#define DISK_CRASH "crash"

// Writes TYPE-PID-UTCSTAMP.pb.gz, or .txt for a crash, without yielding.
SERVER_ONLY void disk_write(const char *type, int64_t time, const void *bytes, size_t size);

// A file's blocks, in bytes; or its size if that is more, as it is until some file systems sync.
SERVER_ONLY int64_t disk_space_of(const struct stat *status);

// The space of the files that this process has written since the last call.
SERVER_ONLY int64_t disk_take_space_written(void);

SERVER_ONLY void disk_remove(const char *type, int64_t time);

SERVER_ONLY const char *disk_directory(void);

// Logs that a profile was not written, unless the last such line gave the same reason.
SERVER_ONLY void disk_complain(int error);
