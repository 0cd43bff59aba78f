// Keeps 80 MiB in small blocks, and maps 8 MiB itself. It is linked with an allocator.

#include <sys/mman.h>

#include "tests/hosts/known/known.h"

SITE void keep(void) {
    for (size_t i = 0; i < 80 * MIB / 4096; i++)
        KEEP(malloc(4096));
}

SITE void map_own(void) {
    KEEP(mmap(NULL, 8 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

int main(void) {
    keep();
    map_own();
    return known_serve(NULL, 0);
}
