#include "encoder/top.h"

#include "encoder/amount.h"
#include "encoder/escape.h"
#include "shim/base/config/moment.h"
#include "shim/support/intern.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"

#include <inttypes.h>

enum { LEAST_SHARE = 200 }; // one part in

struct tally {
    const struct profile *profile;
    struct intern names; // row N has name N + 1
    uint32_t *frames;    // the row of each line of each location in turn, innermost first
    size_t frame_count, frame_capacity;
    size_t *ends; // in `frames`, by location
    struct top_row *rows;
    size_t *last_samples; // by row, from 1: a recursive function counts once in a stack
};

static int64_t size_of(int64_t value) {
    return value == INT64_MIN ? INT64_MAX : value < 0 ? -value : value;
}

static const char *name_line(struct buffer *name, const struct profile_line *line, bool by_line) {
    if (!by_line || (!line->line && !*line->file))
        return line->name;
    buffer_format(name, "%s%s%s", line->name, *line->name ? " " : "", line->file);
    if (line->line)
        buffer_format(name, ":%" PRId64, line->line);
    return buffer_text(name);
}

static const char *name_module(struct buffer *name, const struct profile *profile, uint32_t id) {
    if (!id || !*profile->mappings[id - 1].path)
        return "<unknown>";
    buffer_format(name, "[%s]", path_base_name(profile->mappings[id - 1].path));
    return buffer_text(name);
}

static void name_frames(struct tally *tally, bool by_line) {
    const struct profile *profile = tally->profile;
    struct buffer name = {.allocator = profile->allocator};
    for (size_t id = 1; id <= profile->location_count; id++) {
        const struct profile_location *location = &profile->locations[id - 1];
        size_t count = location->line_count ? location->line_count : 1;
        if (!allocator_reserve(profile->allocator, &tally->frames, &tally->frame_capacity,
                               tally->frame_count + count, sizeof *tally->frames))
            return;
        for (size_t i = 0; i < count; i++) {
            buffer_resize(&name, 0);
            const char *text =
                location->line_count ? name_line(&name, &location->lines[i], by_line) : "";
            text = *text ? text : name_module(&name, profile, location->mapping);
            tally->frames[tally->frame_count++] = intern_add(&tally->names, text) - 1;
        }
        tally->ends[id] = tally->frame_count;
        allocator_pace_at(profile->allocator, id);
    }
}

static void add_sample(struct tally *tally, size_t number, int64_t value) {
    const struct profile_sample *sample = &tally->profile->samples[number - 1];
    struct top_row *caller = NULL;
    for (size_t depth = sample->depth; depth-- > 0;) {
        uint32_t id = sample->locations[depth];
        for (size_t frame = tally->ends[id]; frame-- > tally->ends[id - 1];) {
            uint32_t index = tally->frames[frame];
            struct top_row *row = &tally->rows[index];
            if (tally->last_samples[index] != number)
                row->cum = profile_sum(row->cum, value);
            tally->last_samples[index] = number;
            if (caller && caller != row)
                *(frame + 1 == tally->ends[id] ? &row->is_called : &row->is_inlined) = true;
            caller = row;
        }
    }
    if (caller)
        caller->flat = profile_sum(caller->flat, value);
}

static int compare_rows(const void *left, const void *right, void *by_cum) {
    const struct top_row *first = left, *second = right;
    int order = *(bool *)by_cum ? SORT_ORDER(size_of(second->cum), size_of(first->cum))
                                : SORT_ORDER(size_of(second->flat), size_of(first->flat));
    return order ? order : strcmp(first->name, second->name);
}

static void choose_rows(struct top *top, const struct tally *tally, struct top_options options) {
    int64_t flat = 0;
    for (size_t i = 0; i < tally->names.count; i++)
        flat = profile_sum(flat, tally->rows[i].flat);
    int64_t least = options.most_rows ? 0 : size_of(flat) / LEAST_SHARE;
    top->rows = tally->rows;
    for (size_t i = 0; i < tally->names.count; i++) {
        struct top_row row = tally->rows[i];
        row.name = tally->names.texts[i];
        if (!row.flat && !row.cum)
            continue;
        if (size_of(row.cum) >= least)
            top->rows[top->count++] = row;
        else
            top->left_out++;
    }
    sort(top->profile->allocator, top->rows, top->count, sizeof *top->rows, compare_rows,
         &options.by_cum);
    if (options.most_rows && top->count > options.most_rows) {
        top->left_out = top->count - options.most_rows;
        top->count = options.most_rows;
    }
}

struct top top_build(const struct profile *profile, const struct top_options *options) {
    struct allocator *allocator = profile->allocator;
    struct top top = {.profile = profile, .column = options->column};
    struct tally tally = {profile, .names = {allocator, .longest = 3UL * PROFILE_LONGEST_TEXT}};
    if ((tally.ends = allocator_array(allocator, profile->location_count + 1, sizeof *tally.ends)))
        name_frames(&tally, options->by_line);
    tally.rows = allocator_array(allocator, tally.names.count + 1, sizeof *tally.rows);
    tally.last_samples = allocator_array(allocator, tally.names.count + 1, sizeof(size_t));
    if (allocator->failed || !tally.ends || !tally.rows || !tally.last_samples)
        return top;
    for (size_t number = 1; number <= profile->sample_count; number++) {
        int64_t value = profile->samples[number - 1].values[options->column];
        top.total = profile_sum(top.total, size_of(value));
        if (value && tally.frames)
            add_sample(&tally, number, value);
        allocator_pace_at(allocator, number);
    }
    top.total = options->total ? options->total : top.total;
    choose_rows(&top, &tally, *options);
    return top;
}

void top_write_heading(struct buffer *out, const struct top *top) {
    const struct profile *profile = top->profile;
    const struct profile_value_type *type = &profile->shape.values[top->column];
    if (profile->mapping_count && *profile->mappings[0].path) {
        escape_line(out, path_base_name(profile->mappings[0].path));
        buffer_append_text(out, ", ");
    }
    escape_line(out, type->type);
    buffer_format(out, ": %s total", amount_format(top->total, type->unit).text);
    if (profile->duration_nanos > 0)
        buffer_format(out, " in %s", amount_format(profile->duration_nanos, "ns").text);
    if (profile->time_nanos > 0)
        buffer_format(out, profile->duration_nanos > 0 ? " from %s" : " at %s",
                      moment_format(profile->time_nanos).text);
    buffer_append_text(out, "\n");
}

// As in pprof, a comment that starts with # is for programs.
void top_write_comments(struct buffer *out, const struct profile *profile) {
    for (size_t i = 0; i < profile->comment_count; i++) {
        if (*profile->comments[i] == '#')
            continue;
        buffer_append_text(out, "# ");
        escape_line(out, profile->comments[i]);
        buffer_append_text(out, "\n");
    }
}

void top_write_rows(struct buffer *out, const struct top *top) {
    const char *unit = top->profile->shape.values[top->column].unit;
    int64_t least = top->total, sum = 0;
    for (size_t i = 0; i < top->count; i++) {
        int64_t size = size_of(top->rows[i].flat ? top->rows[i].flat : top->rows[i].cum);
        least = size < least ? size : least;
    }
    buffer_append_text(out, top->count ? "      flat  flat%   sum%        cum   cum%\n"
                                       : "No samples.\n");
    for (size_t i = 0; i < top->count && buffer_flush(out); i++) {
        const struct top_row *row = &top->rows[i];
        sum = profile_sum(sum, row->flat);
        buffer_format(out, "%10s %6s %6s %10s %6s  ",
                      amount_format_among(row->flat, unit, least, top->total).text,
                      amount_format_share(row->flat, top->total).text,
                      amount_format_share(sum, top->total).text,
                      amount_format_among(row->cum, unit, least, top->total).text,
                      amount_format_share(row->cum, top->total).text);
        escape_line(out, row->name);
        buffer_append_text(out, !row->is_inlined ? "\n"
                                : row->is_called ? " (partial-inline)\n"
                                                 : " (inline)\n");
        allocator_pace_at(top->profile->allocator, i);
    }
}

void top_write(struct buffer *out, const struct top *top) {
    top_write_heading(out, top);
    top_write_comments(out, top->profile);
    if (top->left_out)
        buffer_format(out, "Showing %zu of %zu rows.\n", top->count, top->count + top->left_out);
    top_write_rows(out, top);
}
