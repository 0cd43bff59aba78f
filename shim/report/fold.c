#include "shim/report/fold.h"

#include "shim/base/io/task.h"
#include "shim/profiles/store/rank.h"
#include "shim/report/scrape.h"
#include "shim/support/sort.h"
#include "shim/support/varint.h"

#include <string.h>

// About what each item takes in a pprof file, besides its numbers and the text of its strings.
enum { SAMPLE_BYTES = 7, LABEL_BYTES = 11, LOCATION_BYTES = 16, LINE_BYTES = 9, STRING_BYTES = 12 };

// The rest is for comments and for the estimate's error.
#define FILL 0.9

// The overflow row comes first, since it says that something is missing.
#define TOP_SCORE 100.0F

struct fold {
    struct producer *producer;
    struct fold_options options;
    struct scrape *scrape; // or NULL

    // What the samples so far use. Locations have the numbers that the file will give them.
    struct table locations, strings;
    size_t sample_bytes, name_bytes;
};

// A timed profile, a delta, the past and the peak are about one time, so no row is more recent.
static struct rank_row measure(const struct fold *fold, const struct snapshot_row *row) {
    const struct report *report = fold->producer->report;
    const struct counters *table = report->kind->table;
    int64_t age = RANK_AGELESS;
    if (table && report->kind->has_delta && !report->is_delta && !report->is_past)
        age = (uint32_t)(table->births - snapshot_source(report->snapshot, row)->last_used);
    return rank_row(row->values, fold->scrape ? scrape_growth(fold->scrape, row) : 0, age);
}

static int higher_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct snapshot_row *first = left, *second = right;
    int order = SORT_ORDER(second->score, first->score);
    return order ? order : SORT_ORDER(first->id, second->id);
}

// Sorts the rows, and returns how many could have a sample of their own. The others score below 0.
static size_t rank_rows(const struct fold *fold, struct snapshot *snapshot) {
    struct snapshot_row *first = snapshot->rows, *end = first + snapshot->count;
    struct rank rank = {0};
    size_t candidates = 0;
    for (const struct snapshot_row *row = first; row < end; row++)
        rank_add_up(&rank, measure(fold, row));
    for (struct snapshot_row *row = first; row < end; row++) {
        row->score = rank_score(&rank, measure(fold, row));
        if (fold->scrape)
            row->score = scrape_favour(fold->scrape, row);
        if (row->id >= COUNTERS_OVERFLOW)
            row->score = row->id == COUNTERS_OVERFLOW ? TOP_SCORE : -1;
        candidates += row->score >= 0;
    }
    sort(&fold->producer->report->arena->allocator, first, snapshot->count, sizeof *first,
         higher_first, NULL);
    return candidates;
}

static size_t bytes_of_string(struct fold *fold, const char *text) {
    uint32_t *uses = table_put(&fold->strings, (uintptr_t)text);
    return uses && (*uses)++ == 0 ? STRING_BYTES + strlen(text) : 0;
}

// A file numbers its locations in order of first use. One that is new adds its names.
static uint32_t number_location(struct fold *fold, uint32_t id) {
    uint32_t *number = table_put(&fold->locations, id);
    if (!number || *number)
        return number ? *number : 0;
    const struct profile_location *location = &fold->producer->builder.profile->locations[id - 1];
    fold->name_bytes += LOCATION_BYTES;
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &location->lines[i];
        fold->name_bytes += LINE_BYTES + bytes_of_string(fold, line->name) +
                            bytes_of_string(fold, line->system_name) +
                            bytes_of_string(fold, line->file);
    }
    return *number = (uint32_t)fold->locations.count;
}

// Adds the sample to the estimate of the profile's size, and says whether that is within the limit.
static bool fits(struct fold *fold, const struct profile_sample *sample) {
    const struct profile *profile = fold->producer->builder.profile;
    // Merging makes the locations' numbers longer, and adds the labels `pid` and `process`.
    size_t sharers = fold->options.limits.sharers;
    for (size_t i = 0; i < sample->depth; i++)
        fold->sample_bytes +=
            varint_size(number_location(fold, sample->locations[i])) + (sharers > 0);
    size_t labels = sample->label_count + (sharers > 0 ? 2 : fold->options.label_count);
    fold->sample_bytes += SAMPLE_BYTES + labels * LABEL_BYTES;
    for (size_t column = 0; column < profile->shape.value_count; column++)
        fold->sample_bytes += varint_size((uint64_t)sample->values[column]);
    size_t bytes = fold->sample_bytes + fold->name_bytes / (sharers ? sharers : 1);
    return (double)bytes <= FILL * (double)fold->options.limits.bytes;
}

// Adds the producer's latest sample, which stands for these rows.
static void add_sample(struct fold *fold, const struct snapshot_row *rows, size_t count) {
    const struct profile_sample *sample = &fold->producer->sample;
    if (fold->scrape)
        scrape_subtract(fold->scrape, fold->producer, rows, count);
    for (size_t i = 0; i < fold->options.label_count; i++)
        producer_add_label(fold->producer, fold->options.labels[i]);
    if (sample->values[0] | sample->values[1] | sample->values[2] | sample->values[3])
        profile_add_sample(fold->producer->builder.profile, sample);
}

// Returns how many of the rows fitted.
static size_t add_rows(struct fold *fold, const struct snapshot_row *rows, size_t count) {
    for (size_t i = 0, named = 0; i < count; i++, task_pace()) {
        if (i == named)
            named += producer_name(fold->producer, rows + i, count - i);
        const struct profile_sample *sample = producer_sample(fold->producer, &rows[i]);
        if (sample->depth == 0 || !fits(fold, sample))
            return i;
        add_sample(fold, &rows[i], 1);
    }
    return count;
}

static void add_others(struct fold *fold, const struct snapshot *snapshot, size_t kept) {
    struct snapshot_row others = {.id = COUNTERS_RECLAIMED};
    size_t folded = 0;
    for (size_t i = kept; i < snapshot->count; i++) {
        for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
            others.values[column] += snapshot->rows[i].values[column];
        folded += snapshot->rows[i].id < COUNTERS_LIMIT;
    }
    if (folded > 0)
        profile_admit_folding(fold->producer->builder.profile, folded, kept + folded);
    producer_sample(fold->producer, &others);
    add_sample(fold, snapshot->rows + kept, snapshot->count - kept);
}

// Returns how many rows have a sample of their own.
static size_t fold_all(struct producer *producer, struct fold_options options,
                       struct scrape *scrape) {
    struct snapshot *snapshot = producer->report->snapshot;
    struct allocator *scratch = producer->builder.noted.allocator;
    struct fold fold = {producer, options, scrape, .locations.allocator = scratch,
                        .strings.allocator = scratch};
    size_t candidates = rank_rows(&fold, snapshot),
           most = options.limits.rows > 0 ? options.limits.rows - 1 : 0;
    size_t kept = add_rows(&fold, snapshot->rows, candidates < most ? candidates : most);
    add_others(&fold, snapshot, kept);
    return kept;
}

void fold_rows(struct producer *producer, struct fold_limits limits) {
    fold_all(producer, (struct fold_options){.limits = limits}, NULL);
}

struct profile *fold_report(struct report *report, struct fold_options options) {
    struct allocator *allocator = &report->arena->allocator;
    struct arena scratch;
    arena_start(&scratch);
    struct producer producer = {0};
    struct scrape *scrape = NULL;
    if (producer_start(&producer, report, report->profile, &scratch) &&
        (!options.is_scrape || (scrape = scrape_begin(report)))) {
        size_t kept = fold_all(&producer, options, scrape);
        allocator->failed |= scratch.allocator.failed;
        if (scrape)
            scrape_end(scrape, kept);
    } else {
        allocator->failed = true;
    }
    arena_release(&scratch);
    return allocator->failed ? NULL : report->profile;
}
