// A walk for a runtime's reader to add frames to, and those frames as text.
#pragma once

#include "shim/runtimes/runtime.h"
#include "tests/unit/support/recovered_peeks.h"

#include <stdio.h>

static frame fake_walk_frames[16];
static struct runtime_state fake_walk_state;

static inline struct runtime_walk fake_walk_start(void) {
    recovered_peeks_start();
    fake_walk_state = (struct runtime_state){0};
    struct runtime_walk walk = {.ring = {fake_walk_frames, .capacity = COUNT_OF(fake_walk_frames)},
                                .state = &fake_walk_state};
    peek_open(&walk.peek);
    return walk;
}

// Such as "inner app.py:3, [callers unknown]".
static inline const char *fake_walk_finish(struct runtime_walk *walk) {
    static char text[COUNT_OF(fake_walk_frames) * sizeof(struct function_description)];
    peek_close(&walk->peek);
    char *end = text;
    *end = '\0';
    for (size_t i = 0, depth = frame_ring_finish(&walk->ring); i < depth; i++) {
        struct function_description function;
        end += sprintf(end, "%s", i ? ", " : "");
        end += functions_describe(fake_walk_frames[i], &function)
                   ? sprintf(end, "%s %s:%u", function.name, function.file, function.line)
                   : sprintf(end, "%s", frame_made_up_name(fake_walk_frames[i]));
    }
    return text;
}

// The name of a function that is called `text`, or "" if that can't be read.
static inline const char *fake_walk_name(struct peek *peek, struct host_text text) {
    static struct function_description function;
    return functions_describe(functions_intern(peek, &(struct function){.name = text}), &function)
               ? function.name
               : "";
}
