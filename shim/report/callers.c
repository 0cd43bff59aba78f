#include "shim/report/callers.h"

#include "shim/report/library_frames.h"
#include "shim/support/buffer.h"
#include "shim/support/hash.h"
#include "shim/support/table.h"

#include <string.h>

// pprof cuts a stack at the outermost name that matches, so a name may be listed only if no stack
// has it above the program's own code. Any other gets a space before it where it is to be cut.
#define ANY_MARKED " .*"

enum { LONGEST_PATTERN = 32 << 10 };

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

// pprof matches a name only as far as its parameters.
static size_t matched_length(const char *name) {
    const char *next = name;
    while ((next = strchr(next, '(')) &&
           (strncmp(next, "(anonymous namespace)", 21) == 0 ||
            (next - name >= 8 && strncmp(next - 8, "operator()", 10) == 0)))
        next++;
    return next ? (size_t)(next - name) : strlen(name);
}

enum use { UNSEEN, KEPT, LISTED };

struct marking {
    struct profile *profile;
    struct table uses; // by the hash of a name
    struct buffer pattern, name;
    struct profile_line *lines;
    size_t line_capacity;
};

static uint32_t *use_of(struct marking *marking, const char *name) {
    return table_put(&marking->uses, hash_bytes(0, name, matched_length(name)));
}

static void note_kept_names(struct marking *marking, const struct cut *cuts) {
    const struct profile *profile = marking->profile;
    // By location: how many of its lines, from the outermost, have been noted.
    size_t *noted = allocator_array(profile->allocator, profile->location_count + 1, sizeof *noted);
    for (size_t i = 0; noted && i < profile->sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[i];
        for (size_t index = cuts[i].index; index < sample->depth; index++) {
            uint32_t id = sample->locations[index], *use;
            const struct profile_location *location = location_of(profile, id);
            size_t count = location->line_count;
            while (noted[id] < count - (index == cuts[i].index ? cuts[i].line : 0))
                if ((use = use_of(marking, location->lines[count - ++noted[id]].name)))
                    *use = KEPT;
        }
        allocator_pace_at(profile->allocator, i);
    }
}

static bool list(struct marking *marking, const char *name) {
    size_t length = matched_length(name);
    uint32_t *use = use_of(marking, name);
    if (use && *use == UNSEEN && *name != '.' &&
        marking->pattern.size + 2 * length < LONGEST_PATTERN) {
        buffer_append_text(&marking->pattern, "|");
        for (size_t i = 0; i < length; i++) {
            buffer_append(&marking->pattern, "\\", strchr("\\.+*?()|[]{}^$", name[i]) != NULL);
            buffer_append(&marking->pattern, &name[i], 1);
        }
        *use = LISTED;
    }
    return use && *use == LISTED;
}

// Has pprof cut at this line. Returns the location that is to stand in the sample.
static uint32_t mark(struct marking *marking, uint32_t id, size_t line) {
    struct profile *profile = marking->profile;
    struct profile_location marked = *location_of(profile, id);
    if (list(marking, marked.lines[line].name) ||
        !allocator_reserve(profile->allocator, &marking->lines, &marking->line_capacity,
                           marked.line_count, sizeof *marking->lines))
        return id;
    buffer_resize(&marking->name, 0);
    buffer_format(&marking->name, " %s", marked.lines[line].name);
    marked.lines = memcpy(marking->lines, marked.lines, marked.line_count * sizeof *marked.lines);
    marking->lines[line].name = buffer_text(&marking->name);
    uint32_t other = profile_add_location(profile, &marked);
    return other ? other : id;
}

void callers_mark(struct profile *profile) {
    struct allocator *allocator = profile->allocator;
    struct marking marking = {profile, .uses.allocator = allocator, .pattern.allocator = allocator,
                              .name.allocator = allocator};
    struct cut *cuts = allocator_array(allocator, profile->sample_count + 1, sizeof *cuts);
    if (!cuts)
        return;
    for (size_t i = 0; i < profile->sample_count; i++) {
        cuts[i] = find_cut(profile, profile->samples[i].locations, profile->samples[i].depth);
        allocator_pace_at(allocator, i);
    }
    note_kept_names(&marking, cuts);
    buffer_append_text(&marking.pattern, ANY_MARKED);
    for (size_t i = 0; i < profile->sample_count; i++) {
        struct cut cut = cuts[i];
        if (cut.index == 0 && cut.line == 0)
            continue;
        uint32_t *id = (uint32_t *)&profile->samples[i].locations[cut.index - (cut.line == 0)];
        size_t dropped = cut.line ? cut.line : location_of(profile, *id)->line_count;
        if (dropped)
            *id = mark(&marking, *id, dropped - 1);
        allocator_pace_at(allocator, i);
    }
    profile->drop_frames = buffer_text(&marking.pattern);
}
