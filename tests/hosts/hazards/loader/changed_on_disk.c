// Runs inside a library whose file is then deleted, replaced or damaged.

#include <elf.h>
#include <sys/stat.h>

#include "tests/hosts/hazards/hazard.h"

// The loader never looks at what follows the segments: symbols, debug data and section headers.
static void damage_sections(const char *path) {
    int file = open(path, O_RDWR);
    Elf64_Ehdr header;
    struct stat status;
    CHECK(read(file, &header, sizeof header) == sizeof header && fstat(file, &status) == 0);
    off_t end = 0;
    for (int index = 0; index < header.e_phnum; index++) {
        Elf64_Phdr segment;
        CHECK(read(file, &segment, sizeof segment) == sizeof segment);
        if (segment.p_type == PT_LOAD)
            end = (off_t)(segment.p_offset + segment.p_filesz);
    }
    if (hazard_is("truncated"))
        CHECK(ftruncate(file, end + 200) == 0);
    else
        for (off_t offset = end; offset < (off_t)header.e_shoff; offset += 37)
            CHECK(pwrite(file, "\xff", 1, offset) == 1);
    CHECK(close(file) == 0);
}

static void (*plugin_call)(hazard_step);

static void work_inside(void) {
    plugin_call(hazard_work);
}

int main(int count, char **arguments) {
    unlink("library.so");
    hazard_copy_file(arguments[2], "library.so");
    hazard_begin(count, arguments);
    plugin_call = hazard_find(hazard_open("./library.so", RTLD_LOCAL), "plugin_call");
    if (hazard_is("deleted") || hazard_is("replaced"))
        CHECK(unlink("library.so") == 0);
    if (hazard_is("replaced"))
        hazard_copy_file(arguments[3], "library.so");
    if (hazard_is("truncated") || hazard_is("corrupt"))
        damage_sections("library.so");
    hazard_repeat(work_inside);
    return hazard_end();
}
