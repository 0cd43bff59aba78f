// The mmap profile: inuse_objects and inuse_space of the host's own anonymous mappings.
#include "shim/profiles/memory/mappings.h"

#include "shim/report/kinds/kinds.h"

void mappings_report_read(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    int64_t objects = row->values[MAPPINGS_OBJECTS], bytes = row->values[MAPPINGS_BYTES];
    if (bytes > 0 && mappings_row_owner(row) == MAPPINGS_OF_HOST) {
        values[0] = objects;
        values[1] = bytes;
    }
}

void mappings_report_annotate(struct profile *profile) {
    int64_t allocators = mappings_total(MAPPINGS_BYTES, MAPPINGS_OF_ALLOCATOR);
    const struct module *allocator = mappings_allocator();
    if (allocators > 0)
        profile_add_comment(
            profile,
            "Left out: %.1f MiB mapped by %s. The heap profile shows what is in use there.",
            (double)allocators / MIB, allocator ? allocator->path : "the program's own allocator");
}

int64_t mappings_report_count(void) {
    return mappings_total(MAPPINGS_OBJECTS, MAPPINGS_OF_HOST);
}
