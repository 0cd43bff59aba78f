// What a process says of itself when it joins a group.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

struct card {
    uint64_t identity;
    int64_t pid;
    int64_t started;     // or last replaced by exec, on the monotonic clock
    uint32_t is_wrapper; // a shell, or another program whose job is to start the one that matters
    uint32_t has_past;   // it had used CPU time worth speaking of before that exec
    char name[64];
};

// At load.
HOOK_SAFE void card_prepare(void);

SERVER_ONLY struct card card_own(void);
