// Our lines on stderr.
//
// They go only to the stderr that the process started with: a daemon may have closed it, and opened
// its database as descriptor 2. Control characters in a line become '?'.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>

enum log_level { LOG_LEVEL_OFF, LOG_LEVEL_ERROR, LOG_LEVEL_INFO };

// Notes which file stderr is. Lines are held from now until log_release.
HOOK_SAFE void log_start(void);

// Prints the held lines that `level` allows, and from now on prints as lines come.
HOOK_SAFE void log_release(enum log_level level);

// Drops the held lines: they were about settings that another process has already complained of.
HOOK_SAFE void log_discard(void);

// The server thread has no stderr in its table. If it can't open that through /proc, its lines wait
// for a host thread to call this.
SIGNAL_SAFE void log_flush(void);

HOOK_SAFE void log_line(enum log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)

// Keeps one error that is worth printing only if this process turns out to be a service: one that
// detaches itself, or replaces its stderr. A forked child inherits it.
SERVER_ONLY void log_postpone(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Forgets that line. True if it has been printed.
SERVER_ONLY bool log_drop_postponed(void);

// On a host thread: as the process detaches itself, and as it replaces its stderr.
SIGNAL_SAFE void log_print_postponed(void);
SIGNAL_SAFE void log_before_losing_stderr(void);

// Writes text as it is, from a host thread, whatever the level.
SIGNAL_SAFE void log_write(const char *text, size_t size);

HOOK_SAFE void log_after_fork(void);
