// Replaces only the plain operator new and delete. The standard sends the other forms to those.
// build: -Wno-sized-deallocation

#include <new>

#include "tests/hosts/hazards/hazard.h"

enum { HEADER = 32 };

static long live_blocks;

FRAME void *operator new(size_t size) {
    ADD(live_blocks, 1);
    return static_cast<char *>(malloc(size + HEADER)) + HEADER;
}

FRAME void operator delete(void *block) noexcept {
    ADD(live_blocks, -1);
    free(static_cast<char *>(block) - HEADER);
}

static void use_other_forms() {
    long before = LOAD(live_blocks);
    void *blocks[] = {operator new(10), operator new[](20), operator new(30, std::nothrow)};
    KEEP(blocks);
    CHECK(LOAD(live_blocks) == before + 3);
    operator delete(blocks[0], 10);
    operator delete[](blocks[1]);
    operator delete(blocks[2], std::nothrow);
    CHECK(LOAD(live_blocks) == before);
    hazard_work();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_repeat(use_other_forms);
    return hazard_end();
}
