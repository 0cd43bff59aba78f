#include "shim/base/argument.h"

#include "shim/base/arch.h"

// No page is smaller.
#define BLOCK (4 * KIB)
enum { NO_SUCH_OPERATION = -1 };

// rt_sigprocmask copies the new mask in before it checks the operation. So a call with an invalid
// operation changes nothing, and gives EFAULT for bad memory and EINVAL for good.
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
