#include "encoder/text.h"

#include "encoder/escape.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <string.h>

// How far pprof's scaling of an unscaled heap row may land from the profile's own figure.
static const double TOLERANCE = 0.01;
// From this count on, its rounding no longer hides the size of an object.
enum { MANY_OBJECTS = 1000 };

// The numbers of a record, in the order in which they are printed.
struct record {
    const struct profile_sample *sample;
    int64_t values[PROFILE_MAX_VALUES];
    int64_t size, second_size; // what records are sorted by
};

enum { IN_USE_OBJECTS, IN_USE_BYTES, ALLOCATED_OBJECTS, ALLOCATED_BYTES };

static int by_size(const struct record *first, const struct record *second) {
    int order = SORT_ORDER(second->size, first->size);
    return order ? order : SORT_ORDER(second->second_size, first->second_size);
}

static int larger_first(const void *left, const void *right, void *context) {
    (void)context;
    const struct record *first = left, *second = right;
    int order = by_size(first, second);
    return order ? order : SORT_ORDER(first->sample, second->sample);
}

// The forms have no minus sign.
static int64_t value(const int64_t *columns, size_t column) {
    return columns[column] > 0 ? columns[column] : 0;
}

static struct record make_record(const struct text *text, const int64_t *columns) {
    enum text_form form = text->form;
    struct record record = {0};
    int64_t *values = record.values;
    if (form == TEXT_COUNTS) {
        record.size = values[0] = value(columns, 0);
    } else if (form != TEXT_HEAP) {
        record.size = values[0] = value(columns, 1);
        values[1] = value(columns, 0);
    } else {
        size_t in_use = text->head->shape.value_count == PROFILE_MAX_VALUES ? 2 : 0;
        for (size_t i = 0; i < 2; i++) {
            values[IN_USE_OBJECTS + i] = value(columns, in_use + i);
            values[ALLOCATED_OBJECTS + i] = in_use ? value(columns, i) : 0;
        }
        // pprof refuses bytes without an object.
        for (size_t i = 0; i < PROFILE_MAX_VALUES; i += 2)
            if (values[i] == 0 && values[i + 1] > 0)
                values[i] = 1;
        record.size = values[IN_USE_BYTES];
        record.second_size = values[ALLOCATED_BYTES];
    }
    return record;
}

// Turns objects and bytes back into those that were sampled. False if pprof would not get the
// profile's figure from them, as happens once the rate has changed.
static bool unscale(int64_t pair[2], const struct profile_label *size_label, double rate) {
    double bytes = (double)pair[1];
    if (pair[0] == 0)
        return true;
    double size =
        size_label && pair[0] < MANY_OBJECTS ? (double)size_label->number : bytes / (double)pair[0];
    if (size <= 0 || bytes >= 0x1p52 || pair[0] >= INT64_C(1) << 52)
        return false;
    double sampled = bytes * poisson_chance(size, rate);
    pair[0] = (int64_t)(sampled / size + 0.5);
    pair[1] = (int64_t)(sampled + 0.5);
    if (pair[0] == 0 || pair[1] == 0)
        return false;
    double again = (double)pair[1] / poisson_chance((double)pair[1] / (double)pair[0], rate);
    return again >= bytes * (1 - TOLERANCE) && again <= bytes * (1 + TOLERANCE);
}

static bool unscale_record(struct record *record, int64_t rate) {
    const struct profile_label *size = profile_find_label(record->sample, "bytes");
    return unscale(&record->values[IN_USE_OBJECTS], size, (double)rate) &&
           unscale(&record->values[ALLOCATED_OBJECTS], size, (double)rate);
}

struct text text_start(const struct profile *head, enum text_form form) {
    bool is_sampled = form == TEXT_HEAP && head->period > 1 && head->period <= INT64_MAX / 2;
    return (struct text){head, form, .rate = is_sampled ? head->period : 1};
}

int text_compare(const struct text *text, const int64_t *left, const int64_t *right) {
    struct record first = make_record(text, left), second = make_record(text, right);
    return by_size(&first, &second);
}

static void add_values(int64_t *totals, const int64_t *values) {
    for (size_t column = 0; column < PROFILE_MAX_VALUES; column++)
        totals[column] = profile_sum(totals[column], values[column]);
}

// Either every record is unscaled or none is, so both totals are kept until that is known.
void text_count(struct text *text, const struct profile_sample *sample) {
    struct record record = make_record(text, sample->values);
    record.sample = sample;
    add_values(text->totals, record.values);
    if (text->rate > 1 && !unscale_record(&record, text->rate))
        text->rate = 1;
    add_values(text->unscaled_totals, record.values);
}

static void append_values(struct buffer *out, const int64_t *values, enum text_form form) {
    if (form == TEXT_COUNTS)
        buffer_format(out, "%" PRId64 " @", values[0]);
    else if (form == TEXT_HEAP)
        buffer_format(out, "%" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "] @", values[0],
                      values[1], values[2], values[3]);
    else
        buffer_format(out, "%" PRId64 " %" PRId64 " @", values[0], values[1]);
}

void text_write_heading(struct buffer *out, const struct text *text) {
    const struct profile *profile = text->head;
    enum text_form form = text->form;
    int64_t totals[PROFILE_MAX_VALUES], rate = text->rate;
    memcpy(totals, rate > 1 ? text->unscaled_totals : text->totals, sizeof totals);
    switch (form) {
    case TEXT_COUNTS:
        escape_field(out, profile->shape.values[0].type, " ", "_");
        buffer_format(out, " profile: total %" PRId64 "\n", totals[0]);
        break;
    case TEXT_HEAP:
        // pprof drops the allocated columns if their totals say nothing new.
        if (profile->shape.value_count == PROFILE_MAX_VALUES &&
            totals[ALLOCATED_BYTES] == totals[IN_USE_BYTES])
            totals[ALLOCATED_BYTES] = profile_sum(totals[ALLOCATED_BYTES], 1);
        buffer_append_text(out, "heap profile: ");
        append_values(out, totals, form);
        buffer_format(out, " heap/%" PRId64 "\n", 2 * rate);
        break;
    case TEXT_BLOCK:
        buffer_append_text(out, "--- contention:\ncycles/second=1000000000\n");
        break;
    case TEXT_MUTEX:
        buffer_append_text(out, "--- mutex:\ncycles/second=1000000000\nsampling period=1\n");
        break;
    }
}

// As Go prints them. The size of an object is already in a heap record's numbers.
static void append_labels(struct buffer *out, const struct profile_sample *sample) {
    bool has_any = false;
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &sample->labels[i];
        if (strcmp(label->key, "bytes") == 0)
            continue;
        buffer_append_text(out, has_any ? ", " : "# labels: {");
        has_any = true;
        escape_json(out, label->key);
        buffer_append_text(out, ":");
        if (label->text)
            escape_json(out, label->text);
        else
            buffer_format(out, "\"%" PRId64 "\"", label->number);
    }
    if (has_any)
        buffer_append_text(out, "}\n");
}

static void append_frame(struct buffer *out, const struct profile_location *location) {
    if (location->line_count == 0)
        buffer_format(out, "#\t0x%" PRIx64 "\n", location->address);
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &location->lines[i];
        buffer_format(out, "#\t0x%" PRIx64 "\t", location->address);
        escape_line(out, line->name);
        buffer_format(out, "+0x%" PRIx64 "\t", location->function_offset);
        escape_line(out, *line->file ? line->file : "??");
        buffer_format(out, ":%" PRId64 "\n", line->line);
    }
}

static void append_record(struct buffer *out, const struct profile *profile,
                          const struct record *record, enum text_form form) {
    const struct profile_sample *sample = record->sample;
    append_values(out, record->values, form);
    // pprof wants an address in every record, and takes 1 from each.
    if (sample->depth == 0)
        buffer_append_text(out, " 0x1");
    for (size_t i = 0; i < sample->depth; i++)
        buffer_format(out, " 0x%" PRIx64, profile->locations[sample->locations[i] - 1].address + 1);
    buffer_append_text(out, "\n");
    append_labels(out, sample);
    for (size_t i = 0; i < sample->depth && buffer_flush(out); i++)
        append_frame(out, &profile->locations[sample->locations[i] - 1]);
    buffer_append_text(out, "\n");
}

void text_write_records(struct buffer *out, const struct text *text,
                        const struct profile *profile) {
    struct record *records =
        allocator_array(profile->allocator, profile->sample_count + 1, sizeof *records);
    if (!records)
        return;
    for (size_t i = 0; i < profile->sample_count; i++) {
        records[i] = make_record(text, profile->samples[i].values);
        records[i].sample = &profile->samples[i];
    }
    sort(profile->allocator, records, profile->sample_count, sizeof *records, larger_first, NULL);
    for (size_t i = 0; i < profile->sample_count && buffer_flush(out); i++) {
        if (text->rate > 1)
            unscale_record(&records[i], text->rate);
        append_record(out, profile, &records[i], text->form);
        profile->allocator->pace();
    }
}

void text_write_comments(struct buffer *out, const struct profile *profile) {
    for (size_t i = 0; i < profile->comment_count; i++) {
        buffer_append_text(out, "# ");
        escape_line(out, profile->comments[i]);
        buffer_append_text(out, "\n");
    }
}

void text_write(struct buffer *out, const struct profile *profile, enum text_form form) {
    struct text text = text_start(profile, form);
    for (size_t i = 0; i < profile->sample_count; i++) {
        text_count(&text, &profile->samples[i]);
        allocator_pace_at(profile->allocator, i);
    }
    text_write_heading(out, &text);
    text_write_records(out, &text, profile);
    text_write_comments(out, profile);
}
