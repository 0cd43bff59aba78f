// The vandal, for an interpreter to load. Its victims are the pages that hold nothing but a marker.
// build: -Wl,-z,nodelete

#include "tests/hosts/hazards/stack/vandal.h"

enum { MARKER = '~' };

static void add_marked_pages(uintptr_t start, uintptr_t end, int memory) {
    char page[VANDAL_PAGE];
    for (; start < end && pread(memory, page, sizeof page, (off_t)start) == sizeof page;
         start += sizeof page)
        if (page[0] == MARKER && memcmp(page, page + 1, sizeof page - 1) == 0)
            vandal_add((void *)start, sizeof page, PROT_READ | PROT_WRITE, false);
}

// The host makes sure that it never frees or moves such a page.
__attribute__((constructor)) static void start(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int memory = open("/proc/self/mem", O_RDONLY);
    CHECK(maps && memory >= 0);
    char line[512];
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t first = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        if (strncmp(rest, " rw-p", 5) == 0 && !strchr(rest, '/') && end - first <= 1UL << 31)
            add_marked_pages(first, end, memory);
    }
    CHECK(fclose(maps) == 0 && close(memory) == 0 && vandal_count > 0);
    hazard_spawn(hazard_loop, (void *)vandal_strike);
}
