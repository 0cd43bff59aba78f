// The loader binds each function that we import to the first definition that it finds. That may be
// a sanitizer's, another preloaded library's, or a stub in the executable that calls the loader.
// None of those can run on the server thread, which libc does not know of.
#pragma once

#include "shim/base/context.h"

// At load: points our imports at libc's own functions.
HOOK_SAFE void imports_bind_to_libc(void);
