// Blocks in functions whose callers can be found only through the frame pointer.
// build: -fno-omit-frame-pointer -fno-optimize-sibling-calls
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BLOCKER(name, call)                                                                        \
    long name(int file, size_t size, uintptr_t *bottom);                                           \
    long name(int file, size_t size, uintptr_t *bottom) {                                          \
        char bytes[size];                                                                          \
        memset(bytes, 0, size);                                                                    \
        *bottom = (uintptr_t)bytes;                                                                \
        return call;                                                                               \
    }

BLOCKER(block_read, read(file, bytes, size))
BLOCKER(block_write, write(file, bytes, size))
BLOCKER(block_recv, recv(file, bytes, size, 0))
BLOCKER(block_accept, accept(file, NULL, NULL))
