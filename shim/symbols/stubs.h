// Names for the linker's stubs, which have no symbols: `memcpy@plt`.
#pragma once

#include "shim/symbols/image.h"
#include "shim/symbols/targets.h"

// Names each nameless target that lies in a stub.
SERVER_ONLY void stubs_name(struct image *image, const struct targets *targets);
