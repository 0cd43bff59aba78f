#include "shim/base/probe.h"

#include "shim/base/arch.h"

#include <errno.h>

// No page is smaller.
#define BLOCK (4 * KIB)
enum { NO_SUCH_OPERATION = -1 };

// The kernel reads the new mask before it finds that the operation makes no sense. Unlike a pipe
// this needs no descriptor, and unlike process_vm_readv no sandbox forbids it.
static bool kernel_can_read(uintptr_t block) {
    return KERNEL(rt_sigprocmask, NO_SUCH_OPERATION, block, NULL, sizeof(uint64_t)) == -EINVAL;
}

bool probe_is_readable(struct probe *probe, uintptr_t address, size_t size) {
    if (address < BLOCK || address + size < address)
        return false;
    for (uintptr_t block = address & -BLOCK; block < address + size; block += BLOCK) {
        if (block != probe->block && !kernel_can_read(block))
            return false;
        probe->block = block;
    }
    return true;
}

// It reads other code's stack frames, whose padding a sanitizer would object to.
__attribute__((no_sanitize("address", "thread"))) bool
probe_read(struct probe *probe, uintptr_t address, void *bytes, size_t size) {
    if (!probe_is_readable(probe, address, size))
        return false;
    for (size_t i = 0; i < size; i++)
        ((char *)bytes)[i] = ((const volatile char *)address)[i];
    return true;
}
