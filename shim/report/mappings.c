// The mmap profile: inuse_objects and inuse_space of the host's own anonymous mappings.
#include "shim/profiles/mappings.h"

#include "shim/report/builder.h"
#include "shim/report/kinds.h"

#include <inttypes.h>

static bool describe(const struct tally_row *row, struct profile_sample *sample,
                     struct profile_label *labels, const void *context) {
    (void)labels, (void)context;
    sample->values[MAPPINGS_OBJECTS] = row->values[MAPPINGS_OBJECTS];
    sample->values[MAPPINGS_BYTES] = row->values[MAPPINGS_BYTES];
    return sample->values[MAPPINGS_BYTES] > 0 && mappings_row_owner(row) == MAPPINGS_OF_HOST;
}

static int64_t total(size_t column, enum mappings_owner owner) {
    int64_t sum = owner == MAPPINGS_OF_HOST ? mappings_tally.overflow.values[column] : 0;
    for (const struct tally_row *row = mappings_tally.newest; row; row = row->older)
        if (mappings_row_owner(row) == owner)
            sum += row->values[column];
    return sum;
}

void mappings_report_fill(struct profile *profile, const struct report_request *request) {
    struct builder builder = {.arena = request->arena, .profile = profile};
    profile->period = 1;
    builder_add_tally(&builder, &mappings_tally, request, describe, NULL);
    builder_finish(&builder);

    int64_t allocators = total(MAPPINGS_BYTES, MAPPINGS_OF_ALLOCATOR);
    if (allocators > 0)
        profile_add_comment(profile,
                            "Left out: %.1f MiB mapped by the allocator, %s. The heap profile "
                            "shows what is in use there.",
                            (double)allocators / MIB, mappings_allocator()->path);
    if (mappings_losses.calls > 0)
        profile_add_comment(profile,
                            "%" PRIu64 " calls could not be recorded, so mappings may be missing, "
                            "or shown after they have gone.",
                            (uint64_t)mappings_losses.calls);
    if (mappings_losses.inheritance)
        profile_add_comment(profile, "Mappings from before a fork are missing: it came while "
                                     "another thread was recording one.");
}

int64_t mappings_report_count(void) {
    return total(MAPPINGS_OBJECTS, MAPPINGS_OF_HOST);
}
