#include "encoder/folded.h"

#include "encoder/escape.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <string.h>

// Lines are compared without being put together, since they are far longer than their samples.
struct folding {
    const struct profile *profile;
    struct buffer names; // of every location in turn, with a `;` after each function
    size_t *ends;        // by location; location 0 stands for a sample that has none
};

struct cursor {
    const struct profile_sample *sample;
    size_t left; // locations after the one in hand
    size_t offset, end;
};

// The outermost function first.
static void append_location(struct buffer *out, const struct profile_location *location) {
    if (location->line_count == 0)
        buffer_format(out, "0x%" PRIx64 ";", location->address);
    for (size_t i = location->line_count; i-- > 0;) {
        escape_field(out, location->lines[i].name, ";", ":");
        buffer_append_text(out, ";");
    }
}

// Moves to the next location's text. The last has no `;`. False at the end of the line.
static bool advance(const struct folding *folding, struct cursor *cursor) {
    if (cursor->left == 0)
        return false;
    uint32_t id = cursor->sample->depth ? cursor->sample->locations[cursor->left - 1] : 0;
    cursor->left--;
    cursor->offset = id ? folding->ends[id - 1] : 0;
    cursor->end = folding->ends[id] - (cursor->left == 0);
    return true;
}

static struct cursor cursor_of(const struct folding *folding, const void *row) {
    const struct profile_sample *sample = &folding->profile->samples[*(const uint32_t *)row];
    return (struct cursor){sample, .left = sample->depth ? sample->depth : 1};
}

static bool has_more(const struct folding *folding, struct cursor *cursor) {
    while (cursor->offset == cursor->end)
        if (!advance(folding, cursor))
            return false;
    return true;
}

static int by_names(const void *left, const void *right, void *context) {
    const struct folding *folding = context;
    struct cursor first = cursor_of(folding, left), second = cursor_of(folding, right);
    for (;;) {
        bool first_goes_on = has_more(folding, &first), second_goes_on = has_more(folding, &second);
        if (!first_goes_on || !second_goes_on)
            return first_goes_on - second_goes_on;
        size_t size = first.end - first.offset;
        if (size > second.end - second.offset)
            size = second.end - second.offset;
        const char *names = folding->names.bytes;
        int order = first.offset == second.offset
                        ? 0
                        : memcmp(names + first.offset, names + second.offset, size);
        if (order)
            return order;
        first.offset += size;
        second.offset += size;
    }
}

void folded_write(struct buffer *out, const struct profile *profile, size_t column) {
    struct allocator *allocator = profile->allocator;
    struct folding folding = {profile, .names.allocator = allocator};
    folding.ends = allocator_array(allocator, profile->location_count + 1, sizeof *folding.ends);
    uint32_t *rows = allocator_array(allocator, profile->sample_count + 1, sizeof *rows);
    if (!folding.ends || !rows)
        return;
    buffer_append_text(&folding.names, "[unknown];");
    folding.ends[0] = folding.names.size;
    for (size_t id = 1; id <= profile->location_count; id++) {
        append_location(&folding.names, &profile->locations[id - 1]);
        folding.ends[id] = folding.names.size;
        allocator_pace_at(allocator, id);
    }
    if (allocator->failed)
        return;

    size_t count = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (profile->samples[i].values[column] != 0)
            rows[count++] = i;
    sort(allocator, rows, count, sizeof *rows, by_names, &folding);

    int64_t sum = 0;
    for (size_t i = 0; i < count && buffer_flush(out); i++) {
        sum = profile_sum(sum, profile->samples[rows[i]].values[column]);
        if (sum == 0 || (i + 1 < count && by_names(&rows[i], &rows[i + 1], &folding) == 0))
            continue;
        for (struct cursor cursor = cursor_of(&folding, &rows[i]); advance(&folding, &cursor);)
            buffer_append(out, folding.names.bytes + cursor.offset, cursor.end - cursor.offset);
        buffer_format(out, " %" PRId64 "\n", sum);
        sum = 0;
        allocator_pace_at(allocator, i);
    }
}
