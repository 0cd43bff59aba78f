// The ways in which a host can allocate and free where no hook sees it.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>

enum blind_spot {
    BLIND_TO_BUILT_IN,
    BLIND_TO_NAMESPACE,
    BLIND_TO_DEEPBIND,
    BLIND_TO_API,
    BLIND_SPOTS
};

// At load.
HOOK_SAFE void blind_spots_start(void);

SIGNAL_SAFE void blind_spots_note(enum blind_spot spot);

// Fills in a sentence for each that this process has, and returns how many.
SERVER_ONLY size_t blind_spots_list(const char *sentences[BLIND_SPOTS]);
