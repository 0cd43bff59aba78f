#include "shim/process/frame.h"

static const struct {
    frame value;
    const char *name;
} made_up[] = {
    {FRAME_TOO_DEEP, "[truncated at 128 frames]"},
    {FRAME_LOST, "[callers unknown]"},
    {FRAME_HURRIED, "[callers skipped]"},
    {FRAME_TABLE_FULL, "[stack dropped: table full]"},
    {FRAME_NOT_SAMPLED, "[not sampled]"},
    {FRAME_BEFORE_LOAD, "[library start-up]"},
    {FRAME_NO_STACK, "[stack unavailable]"},
    {FRAME_ALLOCATOR, "[allocator arenas]"},
};

const char *frame_made_up_name(frame of) {
    for (size_t i = 0; i < COUNT_OF(made_up); i++)
        if (made_up[i].value == of)
            return made_up[i].name;
    return NULL;
}
