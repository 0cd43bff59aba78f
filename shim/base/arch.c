#include "shim/base/arch.h"

#include <sys/auxv.h>

bool arch_is_forbidden[ARCH_CALL_LIMIT];
bool arch_kernel_is_recent;

void arch_start(void) {
    arch_kernel_is_recent = getauxval(ARCH_RECENT_KERNEL_ENTRY) != 0;
}
