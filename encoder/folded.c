#include "encoder/folded.h"

#include "encoder/escape.h"
#include "encoder/support/sort.h"

#include <inttypes.h>
#include <string.h>

struct row {
    size_t start; // of its names, among all rows'
    int64_t value;
};

// The outermost function first, and a `;` after each.
static void append_location(struct buffer *out, const struct profile_location *location) {
    if (location->line_count == 0)
        buffer_format(out, "0x%" PRIx64 ";", location->address);
    for (size_t i = location->line_count; i-- > 0;) {
        escape_field(out, location->lines[i].name, ";", ":");
        buffer_append_text(out, ";");
    }
}

static int by_names(const void *left, const void *right, void *context) {
    const char *names = context;
    return strcmp(names + ((const struct row *)left)->start,
                  names + ((const struct row *)right)->start);
}

void folded_write(struct buffer *out, const struct profile *profile, size_t column) {
    struct allocator *allocator = out->allocator;
    struct buffer frames = {.allocator = allocator}, names = {.allocator = allocator};
    size_t *ends = allocator_array(allocator, profile->location_count + 1, sizeof *ends);
    struct row *rows = allocator_array(allocator, profile->sample_count + 1, sizeof *rows);
    if (!ends || !rows)
        return;
    for (size_t id = 1; id <= profile->location_count; id++) {
        append_location(&frames, &profile->locations[id - 1]);
        ends[id] = frames.size;
        allocator_pace_at(allocator, id);
    }

    size_t count = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[i];
        if (sample->values[column] == 0)
            continue;
        rows[count++] = (struct row){names.size, sample->values[column]};
        if (sample->depth == 0)
            buffer_append_text(&names, "[unknown];");
        for (size_t frame = sample->depth; frame-- > 0;) {
            uint32_t id = sample->locations[frame];
            buffer_append(&names, buffer_text(&frames) + ends[id - 1], ends[id] - ends[id - 1]);
        }
        if (allocator->failed)
            return;
        names.bytes[names.size - 1] = '\0';
        allocator_pace_at(allocator, count);
    }

    sort(allocator, rows, count, sizeof *rows, by_names, names.bytes);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && by_names(&rows[i], &rows[i + 1], names.bytes) == 0) {
            rows[i + 1].value = profile_sum(rows[i + 1].value, rows[i].value);
        } else if (rows[i].value) {
            buffer_append_text(out, names.bytes + rows[i].start);
            buffer_format(out, " %" PRId64 "\n", rows[i].value);
        }
        allocator_pace_at(allocator, i);
    }
}
