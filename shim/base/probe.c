#include "shim/base/probe.h"

#include "shim/base/arch.h"
#include "shim/base/descriptor.h"

#include <errno.h>
#include <sys/socket.h>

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
    if (probe->copies) {
        long count = KERNEL(write, probe->sockets[1], address, size);
        return count > 0 && KERNEL(read, probe->sockets[0], bytes, count) == (long)size;
    }
    if (!probe_is_readable(probe, address, size))
        return false;
    for (size_t i = 0; i < size; i++)
        ((char *)bytes)[i] = ((const volatile char *)address)[i];
    return true;
}

struct probe probe_copying(void) {
    static SERVER_STATE struct descriptor ends[2];
    if (descriptor_number(&ends[0]) < 0 || descriptor_number(&ends[1]) < 0) {
        int numbers[2] = {-1, -1};
        // Not a pipe, which systemd's filters count as @ipc.
        KERNEL(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, numbers);
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            descriptor_close(&ends[i]);
            descriptor_adopt(&ends[i], numbers[i]);
        }
    }
    return (struct probe){0, true, {descriptor_number(&ends[0]), descriptor_number(&ends[1])}};
}
