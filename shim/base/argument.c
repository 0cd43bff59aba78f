#include "shim/base/argument.h"

#include "shim/base/arch.h"

// No page is smaller.
#define BLOCK (4 * KIB)
enum { NO_SUCH_OPERATION = -1 };

// The kernel reads the new mask before it finds that the operation makes no sense.
static bool kernel_can_read(uintptr_t block) {
    return KERNEL(rt_sigprocmask, NO_SUCH_OPERATION, block, NULL, sizeof(uint64_t)) == -EINVAL;
}

bool argument_is_readable(const void *argument, size_t size) {
    uintptr_t address = (uintptr_t)argument;
    if (address < BLOCK || address + size < address)
        return false;
    for (uintptr_t block = address & -BLOCK; block < address + size; block += BLOCK)
        if (!kernel_can_read(block))
            return false;
    return true;
}
