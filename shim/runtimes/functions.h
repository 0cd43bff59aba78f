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

    bool is_name_utf8; // and not Latin-1, though its width is 1

    // NULL if `position` is the first line. Otherwise the function's frames are all at its first
    // line, and this is called for that until it gives one. It gives a column too, from 1, if the
    // function's name is to say where it starts. With no line, the whole file counts as one.
    struct text_point (*find_start)(const struct function *function, frame of);

    struct host_text
        module; // unless this is empty, the name is `name (module)`, outside the standard library
};

// A frame at the function's first line, or 0 if its texts could not be read.
SIGNAL_SAFE frame functions_intern(struct peek *peek, const struct function *function);

// A runtime may keep such a frame and use it again, for as long as this number stays what it was
// before the call.
SIGNAL_SAFE uint32_t functions_sweeps(void);

// The same function's frame at another line, or at none if that is 0.
SIGNAL_SAFE frame functions_at_line(frame of, int64_t line);

struct function_description {
    const char *name, *file; // in the arrays below
    uint32_t line, first_line;
    char text[2 * (4 * HOST_TEXT_LONGEST + 1)];
    char name_with_start[4 * HOST_TEXT_LONGEST + 256];
};

// Changes the name to such as `e (app.min.js:1:5320)`, or without a line to `e (app.min.js:+5320)`.
SERVER_ONLY void functions_add_start_to_name(struct function_description *description,
                                             uint32_t column);

// Supplies the line that a function's `find_start` could not, unless this has none either.
SERVER_ONLY void functions_set_start(frame of, struct text_point start);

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
