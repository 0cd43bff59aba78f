// The names of interpreted functions, copied when a sample first meets them. A runtime moves and
// frees its code, so a function is known by what it is called and not by where it lies.
//
// Any thread adds, even in a signal handler, and nobody waits. The server thread frees a function
// that no stack has and no sample has met lately. When the table is full, a new function gets
// FRAME_TABLE_FULL. A forked child keeps its copy.
#pragma once

#include "shim/process/frame.h"
#include "shim/runtimes/host_text.h"

struct function {
    struct host_text name, file;
    uint32_t position; // with those two, it tells the function from others

    // NULL if `position` is the first line. Otherwise the function's frames are all at its first
    // line, and this is called for that until it is known. It returns 0 if it can't tell yet.
    uint32_t (*first_line)(const struct function *function, frame of);
};

// A frame at the function's first line, or 0 if its texts could not be read.
SIGNAL_SAFE frame functions_intern(struct peek *peek, const struct function *function);

// A runtime may keep such a frame and use it again, for as long as this number stays what it was
// before the call.
SIGNAL_SAFE uint32_t functions_sweeps(void);

// The same function's frame at another line, or at none if that is 0.
SIGNAL_SAFE frame functions_at_line(frame of, int64_t line);

struct function_description {
    const char *name, *file; // in `text`
    uint32_t line, first_line;
    char text[2 * (4 * HOST_TEXT_LONGEST + 1)];
};

// Supplies the line that a function's `first_line` could not, unless this is 0 too.
SERVER_ONLY void functions_set_first_line(frame of, uint32_t line);

// False if `of` is not the frame of a function that is still kept.
SERVER_ONLY bool functions_describe(frame of, struct function_description *description);

// Copies as much of a function's name as fits, or returns false as functions_describe does.
SERVER_ONLY bool functions_copy_name(frame of, char *name, size_t size);

// To reclaim, call functions_keep with each frame that is in use (a native one is ignored), and
// then functions_reclaim. The table may then grow by `slack` more records than usual before it asks
// to be reclaimed again. All this can be skipped unless functions_exist.
SERVER_ONLY bool functions_exist(void);
SERVER_ONLY void functions_keep(frame of);
SERVER_ONLY void functions_reclaim(uint32_t slack);
