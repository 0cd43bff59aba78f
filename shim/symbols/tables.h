// Names from an image's symbol tables: .symtab and .dynsym.
#pragma once

#include "shim/symbols/image.h"
#include "shim/symbols/targets.h"

enum tables_kind { TABLES_CODE, TABLES_DATA };

// Gives each target the symbol that holds it, unless it has a better one. A symbol without a size
// holds only its own address, or the unwind entry that starts there.
SERVER_ONLY void tables_name(struct image *image, const struct targets *targets,
                             enum tables_kind kind);
