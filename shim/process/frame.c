#include "shim/process/frame.h"

#include <stdio.h>

static const struct {
    frame value;
    const char *name;
} made_up[] = {
    {FRAME_LOST, "[callers unknown]"},
    {FRAME_SKIPPED, "[callers skipped]"},
    {FRAME_TABLE_FULL, "[stack dropped: table full]"},
    {FRAME_NOT_SAMPLED, "[not sampled]"},
    {FRAME_BEFORE_LOAD, "[library start-up]"},
    {FRAME_NO_STACK, "[stack unavailable]"},
    {FRAME_ALLOCATOR, "[allocator arenas]"},
    {FRAME_RUNTIME_HEAP, "[runtime heap]"},
    {FRAME_EARLIER_OBJECTS, "[JavaScript objects from before sampling]"},
    {FRAME_SHIM, "[pprofshim]"},
    {FRAME_COLLECTOR, "[garbage collector]"},
    {FRAME_KERNEL_THREAD, "[kernel thread]"},
    {FRAME_NO_HOLDER, "[holder unknown]"},
    {FRAME_AWAITABLE, "[awaitable not followed]"},
    {FRAME_MAYBE_REUSED, "[or a later maker]"},
    {FRAME_OTHER_STACKS, "[other stacks]"},
};

const char *frame_made_up_name(frame of) {
    static char too_deep[48];
    if (of == FRAME_TOO_DEEP) {
        snprintf(too_deep, sizeof too_deep, "[truncated at %zu frames]", frame_max_depth());
        return too_deep;
    }
    for (size_t i = 0; i < COUNT_OF(made_up); i++)
        if (made_up[i].value == of)
            return made_up[i].name;
    return NULL;
}
