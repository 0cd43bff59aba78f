// The tail is JSON, which flame_profile.js reads. Text is given by its number in "strings", where 0
// is "", and locations and mappings by their numbers in the profile.
//
//   a location   [mapping, name, file, line, name, file, line, ...], outermost first
//   a sample     [thread, process, pid, values..., shared, locations...], outermost first
//   a thinned    [index of a sample, its label one_in]
//   an idle      index of a sample
//
// A stack starts with `shared` locations of the sample before it, which are not written again.
#include "shim/server/pages/flame.h"

#include "encoder/escape.h"
#include "shim/base/clock.h"
#include "shim/server/token.h"
#include "shim/support/intern.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <stdio.h>

#define DATA_START "<script type=\"application/json\" id=\"data\">"
#define DATA_END "</script>\n</body>\n</html>\n"

struct writer {
    struct buffer *page;
    struct allocator *allocator;
    struct intern strings;
};

void flame_write_head(struct buffer *page, const struct flame_head *head) {
    char wait[sizeof "-9223372036854775808"];
    snprintf(wait, sizeof wait, "%" PRId64, head->wait_nanos / MILLISECOND);
    PAGE_FILL(page, "{{flame.html}}", {"name", .text = head->name},
              {"program", .text = head->program}, {"wait", .text = wait},
              {"needs-token", .text = token_is_required() ? "yes" : "no"},
              {"is-file", .text = head->is_file ? "yes" : "no"});
}

static uint32_t number_string(struct writer *writer, const char *text) {
    return intern_add(&writer->strings, text);
}

// There are millions of these, and printf takes five times as long.
static void write_number(struct writer *writer, char before, int64_t number) {
    char text[sizeof ",-9223372036854775808"], *end = text + sizeof text, *start = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--start = '-';
    *--start = before;
    buffer_append(writer->page, start, (size_t)(end - start));
}

static void start_item(struct writer *writer, size_t index) {
    writer->allocator->pace();
    buffer_flush(writer->page);
    buffer_append_text(writer->page, index ? ",\n" : "\n");
}

static void write_texts(struct writer *writer, const char *key, const char **texts, size_t count) {
    buffer_format(writer->page, ",\n\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        start_item(writer, i);
        escape_json(writer->page, texts[i]);
    }
    buffer_append_text(writer->page, "]");
}

static void write_types(struct writer *writer, const struct profile_shape *shape) {
    buffer_append_text(writer->page, ",\n\"types\":[");
    for (size_t i = 0; i < shape->value_count; i++) {
        start_item(writer, i);
        write_number(writer, '[', number_string(writer, shape->values[i].type));
        write_number(writer, ',', number_string(writer, shape->values[i].unit));
        buffer_append_text(writer->page, "]");
    }
    buffer_append_text(writer->page, "]");
}

static void write_mappings(struct writer *writer, const struct profile *profile) {
    buffer_append_text(writer->page, ",\n\"mappings\":[0");
    for (size_t i = 0; i < profile->mapping_count; i++)
        write_number(writer, ',', number_string(writer, profile->mappings[i].path));
    buffer_append_text(writer->page, "]");
}

static void write_locations(struct writer *writer, const struct profile *profile) {
    buffer_append_text(writer->page, ",\n\"locations\":[");
    for (size_t i = 0; i < profile->location_count; i++) {
        const struct profile_location *location = &profile->locations[i];
        start_item(writer, i);
        write_number(writer, '[', location->mapping);
        for (size_t j = location->line_count; j-- > 0;) {
            write_number(writer, ',', number_string(writer, location->lines[j].name));
            write_number(writer, ',', number_string(writer, location->lines[j].file));
            write_number(writer, ',', location->lines[j].line);
        }
        buffer_append_text(writer->page, "]");
    }
    buffer_append_text(writer->page, "]");
}

static uint32_t from_root(const struct profile_sample *sample, size_t depth) {
    return depth < sample->depth ? sample->locations[sample->depth - 1 - depth] : 0;
}

static size_t shared_depth(const struct profile_sample *left, const struct profile_sample *right) {
    size_t depth = 0;
    while (depth < left->depth && depth < right->depth &&
           from_root(left, depth) == from_root(right, depth))
        depth++;
    return depth;
}

static int compare_stacks(const void *left_index, const void *right_index, void *context) {
    const struct profile_sample *samples = context;
    const struct profile_sample *left = &samples[*(const uint32_t *)left_index];
    const struct profile_sample *right = &samples[*(const uint32_t *)right_index];
    size_t depth = shared_depth(left, right);
    return SORT_ORDER(from_root(left, depth), from_root(right, depth));
}

static struct profile_label find_label(const struct profile_sample *sample, const char *key) {
    const struct profile_label *label = profile_find_label(sample, key);
    return label ? *label : (struct profile_label){0};
}

static void write_sample(struct writer *writer, const struct profile_sample *sample,
                         size_t value_count, size_t shared) {
    write_number(writer, '[', number_string(writer, find_label(sample, "thread").text));
    write_number(writer, ',', number_string(writer, find_label(sample, "process").text));
    write_number(writer, ',', find_label(sample, "pid").number);
    for (size_t i = 0; i < value_count; i++)
        write_number(writer, ',', sample->values[i]);
    write_number(writer, ',', (int64_t)shared);
    for (size_t depth = shared; depth < sample->depth; depth++)
        write_number(writer, ',', from_root(sample, depth));
    buffer_append_text(writer->page, "]");
}

static void write_samples(struct writer *writer, const struct profile *profile) {
    uint32_t *order = allocator_array(writer->allocator, profile->sample_count + 1, sizeof *order);
    if (!order)
        return;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        order[i] = i;
    sort(writer->allocator, order, profile->sample_count, sizeof *order, compare_stacks,
         profile->samples);
    buffer_append_text(writer->page, ",\n\"samples\":[");
    for (size_t i = 0; i < profile->sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[order[i]];
        start_item(writer, i);
        write_sample(writer, sample, profile->shape.value_count,
                     i ? shared_depth(sample, &profile->samples[order[i - 1]]) : 0);
    }
    buffer_append_text(writer->page, "],\n\"thinned\":[");
    for (size_t i = 0, count = 0; i < profile->sample_count; i++) {
        int64_t one_in = find_label(&profile->samples[order[i]], "one_in").number;
        if (one_in)
            buffer_format(writer->page, "%s[%zu,%" PRId64 "]", count++ ? "," : "", i, one_in);
    }
    buffer_append_text(writer->page, "],\n\"idle\":[");
    for (size_t i = 0, count = 0; i < profile->sample_count; i++)
        if (profile_find_label(&profile->samples[order[i]], "idle"))
            write_number(writer, count++ ? ',' : ' ', (int64_t)i);
    buffer_append_text(writer->page, "]");
}

void flame_write_profile(struct buffer *page, const struct profile *profile,
                         const struct flame_view *view) {
    struct writer writer = {
        .page = page,
        .allocator = profile->allocator,
        .strings = {.allocator = profile->allocator, .longest = PROFILE_LONGEST_TEXT},
    };
    buffer_format(page,
                  DATA_START "{\"column\":%zu,\"isDelta\":%s,\"timeMillis\":%" PRId64
                             ",\"durationNanos\":%" PRId64 ",\"period\":%" PRId64
                             ",\"nowMillis\":%" PRId64 ",\"kept\":",
                  view->column, view->is_delta ? "true" : "false",
                  profile->time_nanos / MILLISECOND, profile->duration_nanos, profile->period,
                  clock_calendar() / MILLISECOND);
    escape_json(page, view->kept);
    write_texts(&writer, "comments", profile->comments, profile->comment_count);
    write_types(&writer, &profile->shape);
    write_mappings(&writer, profile);
    write_locations(&writer, profile);
    write_samples(&writer, profile);
    write_texts(&writer, "strings", writer.strings.texts, writer.strings.count);
    buffer_append_text(page, "}" DATA_END);
}

void flame_write_error(struct buffer *page, const char *line) {
    buffer_append_text(page, DATA_START "{\"error\":");
    escape_json(page, line);
    buffer_append_text(page, "}" DATA_END);
}
