#include "shim/report/listing.h"

#include "encoder/folded.h"
#include "shim/base/io/task.h"
#include "shim/report/builder.h"
#include "shim/report/callers.h"
#include "shim/report/distinct.h"
#include "shim/support/hash.h"
#include "shim/support/sort.h"

// A batch of this many rows, or frames, takes about 3 MiB besides its names.
enum { BATCH_ROWS = 8 << 10, BATCH_FRAMES = 512 << 10 };

// Rows `first` to `end` of the snapshot, named.
struct batch {
    struct report *report;
    struct arena *arena;
    struct builder builder;
    size_t first, end;
};

static stack_id stack_at(const struct batch *batch, size_t place) {
    const struct snapshot *snapshot = batch->report->snapshot;
    return snapshot_source(snapshot, &snapshot->rows[place])->stack;
}

// Ends the batch in hand, keeping its comments, and names the next. False if there is none.
static bool next_batch(struct batch *batch, const struct buffer *out) {
    struct report *report = batch->report;
    const struct profile *last = batch->builder.profile;
    for (size_t i = 0; last && i < last->comment_count; i++)
        profile_add_comment(report->profile, "%s", last->comments[i]);
    report->arena->allocator.failed |= batch->arena->allocator.failed;
    arena_release(batch->arena);
    batch->first = batch->end;
    if (batch->first == report->snapshot->count || out->is_closed ||
        report->arena->allocator.failed)
        return false;

    struct profile *profile = profile_create(&batch->arena->allocator, report->kind->shape);
    struct symbols_budget budget = batch->builder.budget;
    if (!builder_start(&batch->builder, batch->arena, profile)) {
        report->arena->allocator.failed = true;
        arena_release(batch->arena);
        return false;
    }
    batch->builder.budget = budget;
    batch->builder.cuts_allocator_frames = report->kind->charges_caller;
    for (size_t frames = 0;
         batch->end < report->snapshot->count && batch->end - batch->first < BATCH_ROWS &&
         frames < BATCH_FRAMES && !builder_is_full(&batch->builder);
         batch->end++) {
        builder_note(&batch->builder, stack_at(batch, batch->end), frame_max_depth());
        frames += stacks_depth(stack_at(batch, batch->end));
    }
    builder_name(&batch->builder);
    distinct_names(profile);
    return true;
}

// Puts a row's locations in the builder, and returns how many.
static size_t locate(struct batch *batch, size_t place) {
    const struct snapshot *snapshot = batch->report->snapshot;
    size_t depth = builder_locate_row(&batch->builder, snapshot, &snapshot->rows[place]);
    if (!batch->report->kind->charges_caller || batch->report->keeps_all_frames)
        return depth;
    return callers_cut_stack(batch->builder.profile, batch->builder.locations, depth);
}

static const struct profile *fill_profile(struct batch *batch) {
    for (size_t i = batch->first; i < batch->end; i++, task_pace()) {
        struct report_sample described;
        report_describe_row(batch->report, &batch->report->snapshot->rows[i], &described);
        described.sample.depth = locate(batch, i);
        described.sample.locations = batch->builder.locations;
        profile_add_sample(batch->builder.profile, &described.sample);
    }
    return batch->builder.profile;
}

static int in_text_order(const void *left, const void *right, void *text) {
    const struct snapshot_row *first = left, *second = right;
    int order = text_compare(text, first->values, second->values);
    return order ? order : SORT_ORDER(first->id, second->id);
}

void listing_write_text(struct report *report, struct arena *scratch, struct buffer *out) {
    struct snapshot *snapshot = report->snapshot;
    struct text text = text_start(report->profile, report->kind->form);
    for (size_t i = 0; i < snapshot->count; i++, task_pace()) {
        struct report_sample described;
        report_describe_row(report, &snapshot->rows[i], &described);
        text_count(&text, &described.sample);
    }
    sort(&report->arena->allocator, snapshot->rows, snapshot->count, sizeof *snapshot->rows,
         in_text_order, &text);
    text_write_heading(out, &text);
    for (struct batch batch = {report, .arena = scratch}; next_batch(&batch, out);) {
        const struct profile *profile = fill_profile(&batch);
        if (!scratch->allocator.failed)
            text_write_records(out, &text, profile);
    }
    text_write_comments(out, report->profile);
}

static void drop_zeros(struct snapshot *snapshot, size_t column) {
    size_t count = snapshot->count;
    snapshot->count = 0;
    for (size_t i = 0; i < count; i++)
        if (snapshot->rows[i].values[column] != 0)
            snapshot->rows[snapshot->count++] = snapshot->rows[i];
}

static uint64_t hash_names(struct batch *batch, size_t place) {
    uint64_t hash = 0;
    for (size_t i = 0, depth = locate(batch, place); i < depth; i++) {
        const struct profile_location *location = builder_location_at(&batch->builder, i);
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
static void merge_equal_names(struct report *report, size_t column, struct arena *scratch,
                              const struct buffer *out) {
    struct snapshot *snapshot = report->snapshot;
    struct snapshot_row *rows = snapshot->rows;
    size_t spare = (column + 1) % SNAPSHOT_VALUES;
    for (struct batch batch = {report, .arena = scratch}; next_batch(&batch, out);)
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
    drop_zeros(report->snapshot, column);
    merge_equal_names(report, column, scratch, out);
    for (struct batch batch = {report, .arena = scratch}; next_batch(&batch, out);) {
        const struct profile *profile = fill_profile(&batch);
        if (!scratch->allocator.failed)
            folded_write(out, profile, column);
    }
}
