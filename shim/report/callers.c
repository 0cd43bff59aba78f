#include "shim/report/callers.h"

#include "shim/report/library_frames.h"

#include <string.h>

// The first line of a stack that is kept.
struct cut {
    size_t index, line;
};

static const struct profile_location *location_of(const struct profile *profile, uint32_t id) {
    return &profile->locations[id - 1];
}

static struct cut find_cut(const struct profile *profile, const uint32_t *locations, size_t depth) {
    for (size_t index = 0; index < depth; index++) {
        const struct profile_location *location = location_of(profile, locations[index]);
        size_t line = library_frames_count(profile, location);
        if (line < location->line_count)
            return location->lines[line].name[0] == '[' ? (struct cut){0}
                                                        : (struct cut){index, line};
    }
    return (struct cut){0};
}

size_t callers_cut_stack(struct profile *profile, uint32_t *locations, size_t depth) {
    struct cut cut = find_cut(profile, locations, depth);
    if (cut.index)
        memmove(locations, locations + cut.index, (depth - cut.index) * sizeof *locations);
    if (cut.line) {
        struct profile_location outer = *location_of(profile, locations[0]);
        outer.lines += cut.line;
        outer.line_count -= cut.line;
        uint32_t id = profile_add_location(profile, &outer);
        locations[0] = id ? id : locations[0];
    }
    return depth - cut.index;
}

void callers_cut(struct profile *profile) {
    for (size_t i = 0; i < profile->sample_count; i++) {
        struct profile_sample *sample = &profile->samples[i];
        sample->depth = callers_cut_stack(profile, (uint32_t *)sample->locations, sample->depth);
        allocator_pace_at(profile->allocator, i);
    }
}

void callers_admit_whole(struct profile *profile) {
    profile_add_comment(profile, "# frames=all");
}
