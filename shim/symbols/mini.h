// MiniDebugInfo: the symbol table that Fedora and RHEL keep in .gnu_debugdata, compressed by xz.
#pragma once

#include "shim/symbols/image.h"

// False, with `mini` closed, if `program` has none.
SERVER_ONLY bool mini_open(struct image *mini, struct image *program);
