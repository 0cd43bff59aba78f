#include "shim/report/listing.h"

#include "encoder/comments.h"
#include "encoder/folded.h"
#include "shim/base/io/task.h"
#include "shim/report/producer.h"
#include "shim/report/waits/asleep.h"
#include "shim/support/hash.h"
#include "shim/support/sort.h"

// A batch of this many rows, or frames, takes about 3 MiB besides its names.
enum { BATCH_ROWS = 8 << 10, BATCH_FRAMES = 512 << 10 };

// Rows `first` to `end` of the snapshot, named.
struct batch {
    struct report *report;
    struct arena *arena;
    struct producer producer;
    size_t first, end;
};

// Ends the batch in hand, keeping its comments, and names the next. False if there is none.
static bool next_batch(struct batch *batch, const struct buffer *out) {
    struct report *report = batch->report;
    const struct snapshot *snapshot = report->snapshot;
    const struct profile *last = batch->producer.builder.profile;
    if (last)
        comments_copy(report->profile, last, NULL, 0);
    report->arena->allocator.failed |= batch->arena->allocator.failed;
    arena_release(batch->arena);
    batch->first = batch->end;
    if (batch->first == snapshot->count || out->is_closed || report->arena->allocator.failed)
        return false;

    struct profile *profile = profile_create(&batch->arena->allocator, report->kind->shape);
    if (!producer_start(&batch->producer, report, profile, batch->arena)) {
        arena_release(batch->arena);
        return false;
    }
    const struct snapshot_row *rows = snapshot->rows + batch->first;
    size_t count = 0, left = snapshot->count - batch->first;
    for (size_t frames = 0; count < left && count < BATCH_ROWS && frames < BATCH_FRAMES; count++)
        frames += stacks_depth(snapshot_source(snapshot, &rows[count])->stack);
    batch->end += producer_name(&batch->producer, rows, count);
    return true;
}

static const struct profile_sample *sample_at(struct batch *batch, size_t index) {
    return producer_sample(&batch->producer, &batch->report->snapshot->rows[index]);
}

static const struct profile *fill_profile(struct batch *batch) {
    for (size_t i = batch->first; i < batch->end; i++, task_pace())
        profile_add_sample(batch->producer.builder.profile, sample_at(batch, i));
    return batch->producer.builder.profile;
}

static int in_text_order(const void *left, const void *right, void *text) {
    const struct snapshot_row *first = left, *second = right;
    int order = text_compare(text, first->values, second->values);
    return order ? order : SORT_ORDER(first->id, second->id);
}

void listing_write_text(struct report *report, struct arena *scratch, struct buffer *out) {
    struct snapshot *snapshot = report->snapshot;
    struct text text = text_start(report->profile, report->kind->form);
    struct batch batch = {report, scratch, .producer.report = report};
    for (size_t i = 0; i < snapshot->count; i++, task_pace())
        text_count(&text, producer_describe(&batch.producer, &snapshot->rows[i]));
    sort(&report->arena->allocator, snapshot->rows, snapshot->count, sizeof *snapshot->rows,
         in_text_order, &text);
    text_write_heading(out, &text);
    while (next_batch(&batch, out)) {
        const struct profile *profile = fill_profile(&batch);
        if (!scratch->allocator.failed)
            text_write_records(out, &text, profile);
    }
    asleep_compare(report->profile, asleep_noted(report->profile),
                   (double)snapshot_total(snapshot, COUNTERS_AMOUNT));
    text_write_comments(out, report->profile);
}

static void drop_zeros(struct snapshot *snapshot, size_t column) {
    size_t count = snapshot->count;
    snapshot->count = 0;
    for (size_t i = 0; i < count; i++)
        if (snapshot->rows[i].values[column] != 0)
            snapshot->rows[snapshot->count++] = snapshot->rows[i];
}

static uint64_t hash_names(struct batch *batch, size_t index) {
    uint64_t hash = 0;
    for (size_t i = 0, depth = sample_at(batch, index)->depth; i < depth; i++) {
        const struct profile_location *location = builder_location_at(&batch->producer.builder, i);
        for (size_t line = 0; line < location->line_count; line++)
            hash = hash_bytes(hash, location->lines[line].name, strlen(location->lines[line].name));
    }
    return hash;
}

static int by_column(const void *left, const void *right, void *column) {
    return SORT_ORDER(((const struct snapshot_row *)left)->values[*(const size_t *)column],
                      ((const struct snapshot_row *)right)->values[*(const size_t *)column]);
}

// Rows with the same names may be in different batches, so they are added together beforehand. A
// column that is not being written holds the hash of each row's names.
static void merge_equal_names(struct batch batch, size_t column, const struct buffer *out) {
    struct report *report = batch.report;
    struct snapshot *snapshot = report->snapshot;
    struct snapshot_row *rows = snapshot->rows;
    size_t spare = (column + 1) % SNAPSHOT_VALUES;
    while (next_batch(&batch, out))
        for (size_t i = batch.first; i < batch.end; i++, task_pace())
            rows[i].values[spare] = (int64_t)hash_names(&batch, i);
    sort(&report->arena->allocator, rows, snapshot->count, sizeof *rows, by_column, &spare);
    for (size_t i = 0; i + 1 < snapshot->count; i++) {
        if (rows[i].values[spare] == rows[i + 1].values[spare]) {
            rows[i + 1].values[column] += rows[i].values[column];
            rows[i].values[column] = 0;
        }
    }
    drop_zeros(snapshot, column);
}

void listing_write_folded(struct report *report, size_t column, struct arena *scratch,
                          struct buffer *out) {
    struct batch batch = {report, scratch, .producer.report = report};
    drop_zeros(report->snapshot, column);
    merge_equal_names(batch, column, out);
    while (next_batch(&batch, out)) {
        const struct profile *profile = fill_profile(&batch);
        if (!scratch->allocator.failed)
            folded_write(out, profile, column);
    }
}
