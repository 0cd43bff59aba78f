#include "shim/base/arch.h"

bool arch_is_forbidden[ARCH_CALL_LIMIT];
