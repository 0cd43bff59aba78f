#include "shim/report/fold.h"

#include "encoder/pprof.h"
#include "encoder/trim.h"
#include "shim/base/io/task.h"
#include "shim/report/builder.h"
#include "shim/report/distinct.h"
#include "shim/report/rank.h"

#include <string.h>

// Kept back for the catch-all row and the last comments.
enum { LAST_ROW_BYTES = 100, LAST_NAMES_BYTES = 1024 };

struct fold {
    struct report *report;
    const struct fold_options *options;
    struct series *series;
    struct builder builder;
    struct pprof_meter *meter;
    size_t added_bytes; // by the leader, to the rows so far
};

static stack_id stack_of(const struct fold *fold, const struct snapshot_row *row) {
    return snapshot_source(fold->report->snapshot, row)->stack;
}

// False if it does not fit.
static bool add_row(struct fold *fold, const struct snapshot_row *row) {
    const struct fold_limits *limits = &fold->options->limits;
    struct report_sample described;
    report_describe_row(fold->report, row, &described);
    if (fold->series)
        series_adjust(fold->series, row, &described);
    struct profile_sample *sample = &described.sample;
    sample->depth = builder_locate(&fold->builder, stack_of(fold, row), frame_max_depth());
    sample->locations = fold->builder.locations;

    struct pprof_size size = pprof_meter_add(fold->meter, sample);
    fold->added_bytes += limits->row_bytes + (fold->options->is_merged ? sample->depth : 0);
    size_t names = (size.names + LAST_NAMES_BYTES) / (limits->sharers ? limits->sharers : 1);
    if (sample->depth == 0 ||
        size.samples + fold->added_bytes + LAST_ROW_BYTES + names > limits->bytes)
        return false;
    profile_add_sample(fold->report->profile, sample);
    return true;
}

// Names the rows a batch at a time, since it is not known beforehand how many will fit. Returns how
// many did.
static size_t add_rows(struct fold *fold, size_t count) {
    const struct snapshot_row *rows = fold->report->snapshot->rows;
    for (size_t added = 0, noted = 0; added < count;) {
        for (; noted < count && !builder_is_full(&fold->builder); noted++)
            builder_note(&fold->builder, stack_of(fold, &rows[noted]), frame_max_depth());
        builder_name(&fold->builder);
        for (; added < noted; added++, task_pace())
            if (!add_row(fold, &rows[added]))
                return added;
    }
    return count;
}

static void add_others(struct fold *fold, size_t shown_count) {
    const struct snapshot *snapshot = fold->report->snapshot;
    struct snapshot_row others = {0};
    size_t folded_count = 0;
    for (size_t i = shown_count; i < snapshot->count; i++) {
        for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
            others.values[column] += snapshot->rows[i].values[column];
        folded_count +=
            snapshot->rows[i].id < COUNTERS_LIMIT && !snapshot_is_empty(&snapshot->rows[i]);
    }
    if (folded_count > 0)
        trim_add_comment(fold->report->profile, folded_count, shown_count + folded_count);
    if (fold->series)
        series_end(fold->series, shown_count, &others);
    if (snapshot_is_empty(&others))
        return;
    uint32_t location = builder_locate_made_up(&fold->builder, FRAME_OTHER_STACKS);
    struct profile_sample sample = {.locations = &location, .depth = 1};
    memcpy(sample.values, others.values, sizeof others.values);
    profile_add_sample(fold->report->profile, &sample);
}

struct profile *fold_report(struct report *report, const struct fold_options *options) {
    struct arena scratch;
    arena_start(&scratch);
    struct fold fold = {report, options,
                        .meter = pprof_meter_start(&scratch.allocator, report->profile)};
    if (fold.meter && builder_start(&fold.builder, &scratch, report->profile) &&
        (!options->is_scrape || (fold.series = series_begin(report)))) {
        fold.builder.cuts_allocator_frames = report->kind->charges_caller;
        bool has_all = !options->inherited ||
                       inherited_keep(report->snapshot, options->inherited, options->owned);
        if (fold.series)
            series_take_inherited(fold.series, has_all);
        size_t count = rank_rows(report, fold.series);
        size_t room = options->limits.rows > 0 ? options->limits.rows - 1 : 0;
        count = add_rows(&fold, count < room ? count : room);
        report->arena->allocator.failed |= scratch.allocator.failed;
        add_others(&fold, count);
        distinct_names(report->profile);
    } else {
        report->arena->allocator.failed = true;
    }
    arena_release(&scratch);
    return report->arena->allocator.failed ? NULL : report->profile;
}
