// Split DWARF: a program keeps a skeleton of each unit, with its lines and addresses, and the rest
// is in a .dwo file, or in one .dwp file for the whole program.
#pragma once

#include "shim/symbols/dwarf/unit.h"
#include "shim/symbols/image.h"

// Start one as zero. It must not move until it is closed.
struct split {
    struct image object, package;
    struct section index;
    bool has_sought_package;
    struct unit unit;
};

// The unit that `skeleton`, in `program`, stands for; NULL if it is missing or of another build. It
// is good until the next call.
SERVER_ONLY struct unit *split_open(struct split *split, struct image *program,
                                    const struct unit *skeleton);

SERVER_ONLY void split_close(struct split *split);
