// What a process says of itself when it joins a group.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

struct card {
    uint64_t identity;
    int64_t pid;
    int64_t started;   // or last replaced by exec, on the monotonic clock
    uint64_t has_past; // it had used CPU time worth speaking of before that exec
    char name[64];
};

// At load.
HOOK_SAFE void card_prepare(void);

SERVER_ONLY struct card card_own(void);

// True of shells, and of other programs whose job is to start the one that matters.
SERVER_ONLY bool card_is_wrapper(const struct card *card);
