#include "shim/report/history/archive.h"

#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "shim/base/io/task.h"
#include "shim/report/caveat_list.h"
#include "shim/report/fold.h"
#include "shim/report/history/intervals.h"
#include "shim/report/history/timeline.h"
#include "shim/report/inherited.h"
#include "shim/report/thinning.h"
#include "shim/symbols/lookup.h"

#include <string.h>

enum { MAX_LAST_ROWS = 500 };

// The process is waiting to exit, so debug information gets only this long.
#define DEBUG_TIME (200 * MILLISECOND)

static const char POINT_LABEL[] = "point";

struct head {
    uint64_t point_count, sizes[CHANGES_TABLES];
};

// One table's history. The report has its state at the last point, unless it is timed.
struct part {
    struct report report;
    struct snapshot *changes;
};

static const struct report_kind *kind_of(enum history_table table) {
    const struct report_kind *kind = report_kinds;
    while (!kind->has_past || past_table_of(kind) != table)
        kind++;
    return kind;
}

// A kind's `read` takes a negative level for 0, but a change may be negative. So it is read as the
// difference between two large levels.
static struct snapshot_row read_change(const struct report *report, const struct change *change) {
    const int64_t large = INT64_C(1) << 50;
    int64_t before[SNAPSHOT_VALUES], after[SNAPSHOT_VALUES], base[SNAPSHOT_VALUES] = {0};
    struct snapshot_row row = {.id = change->id};
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        after[column] = (before[column] = large) + change->values[column];
    snapshot_read_as_if(snapshot_source(report->snapshot, &row), report->kind->read, before, base);
    snapshot_read_as_if(snapshot_source(report->snapshot, &row), report->kind->read, after,
                        row.values);
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        row.values[column] -= base[column];
    return row;
}

// Does not yield, so every part is of the same history.
static bool collect(struct arena *arena, enum history_table table, struct part *part) {
    const struct history *history = history_get();
    const struct report_kind *kind = kind_of(table);
    struct report *report = &part->report;
    struct history_span last = {history->count - 1, history->count - 1};
    *report = (struct report){kind,
                              arena,
                              report_start_profile(kind, arena),
                              kind->is_timed ? snapshot_open(arena, history_tables[table])
                                             : history_snapshot(arena, table, kind->read, last),
                              .is_past = true,
                              .keeps_all_frames = true};
    part->changes = snapshot_open(arena, history_tables[table]);
    if (!report->profile || !report->snapshot || !part->changes)
        return false;
    inherited_keep(report, &(struct inherited_summary){0}, 0);
    for (uint32_t point = 1; point < history->count; point++) {
        for (struct intervals_reader in = intervals_read(history, point, table);
             intervals_next(&in);) {
            const struct change *change = &in.change;
            if (change->table != table ||
                !counters_is_own(counters_get(history_tables[table], change->id)))
                continue;
            struct snapshot_row row = read_change(report, change);
            row.point = point;
            snapshot_append(arena, part->changes, &row);
        }
    }
    return true;
}

static void name_part(struct part *part, struct producer *producer,
                      struct builder_deferral *deferral) {
    struct report *report = &part->report;
    const struct snapshot *changes = part->changes;
    if (!producer_start(producer, report, report->profile, report->arena))
        return;
    producer->builder.deferral = deferral;
    fold_rows(producer, (struct fold_limits){.rows = MAX_LAST_ROWS, .bytes = ARCHIVE_LARGEST});
    for (size_t i = 0, named = 0; i < changes->count; i++) {
        if (i == named)
            named += producer_name(producer, changes->rows + i, changes->count - i);
        producer_sample(producer, &changes->rows[i]);
        producer_add_label(producer,
                           (struct profile_label){POINT_LABEL, .number = changes->rows[i].point});
        profile_add_sample(report->profile, &producer->sample);
    }
    if (report->kind->table)
        thinning_annotate(report, changes);
    else if (report->kind->annotate)
        report->kind->annotate(report->profile);
    caveat_list_comment(report->profile, report->kind->topic);
}

struct draft {
    struct arena *arena;
    struct buffer *out;
    struct head head;
    struct part parts[CHANGES_TABLES];
    bool is_collected;
};

static void collect_all(void *context) {
    struct draft *draft = context;
    const struct history *history = history_get();
    draft->head.point_count = history->count;
    buffer_append(draft->out, &draft->head, sizeof draft->head);
    buffer_append(draft->out, history->points, history->count * sizeof *history->points);
    draft->is_collected = history->count >= 2;
    for (size_t table = 0; draft->is_collected && table < CHANGES_TABLES; table++)
        draft->is_collected = collect(draft->arena, table, &draft->parts[table]);
}

// The history itself stays as it is, since the process goes on if its exec fails.
void archive_write(struct arena *arena, struct builder_deferral *deferral, struct buffer *out) {
    timeline_catch_up_at_exit();
    struct draft draft = {arena, .out = out};
    history_visit_coarse(arena, ARCHIVE_CHANGES_SIZE, collect_all, &draft);
    if (!draft.is_collected)
        return buffer_resize(out, 0);

    struct producer producer = {.builder.budget.spent = LOOKUP_DEBUG_TIME - DEBUG_TIME};
    for (size_t table = 0; table < CHANGES_TABLES; table++) {
        size_t before = out->size;
        name_part(&draft.parts[table], &producer, deferral);
        pprof_write_member(out, draft.parts[table].report.profile);
        draft.head.sizes[table] = out->size - before;
    }
    if (out->size >= sizeof draft.head)
        memcpy(out->bytes, &draft.head, sizeof draft.head);
}

const struct history_point *archive_points(const struct buffer *archive, size_t *count) {
    const struct head *head = (const void *)archive->bytes;
    if (archive->size < sizeof *head || head->point_count < 2 ||
        head->point_count > HISTORY_MAX_POINTS)
        return NULL;
    size_t size = sizeof *head + head->point_count * sizeof(struct history_point);
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        size += head->sizes[table] < ARCHIVE_LARGEST ? head->sizes[table] : ARCHIVE_LARGEST;
    const struct history_point *points = (const void *)(head + 1);
    for (size_t i = 0; size == archive->size && i < head->point_count; i++)
        if (points[i].time <= (i ? points[i - 1].time : 0) || points[i].time > INT64_MAX / 4)
            return NULL;
    *count = head->point_count;
    return size == archive->size ? points : NULL;
}

// Keeps the samples that merging will add up to the answer, without their points. For a moment,
// those are the last state and the opposite of each change since.
static void select_samples(struct profile *whole, struct history_span span) {
    size_t count = whole->sample_count;
    bool is_moment = span.first == span.last;
    whole->sample_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct profile_sample sample = whole->samples[i];
        const struct profile_label *label = profile_find_label(&sample, POINT_LABEL);
        size_t point = label ? (size_t)label->number : SIZE_MAX;
        sample.label_count -= label != NULL; // it is the last
        for (size_t column = 0; is_moment && label && column < PROFILE_MAX_VALUES; column++)
            sample.values[column] = (int64_t) - (uint64_t)sample.values[column];
        if (point > span.first && (is_moment || point <= span.last))
            whole->samples[whole->sample_count++] = sample;
    }
}

static bool is_other_stacks(const struct profile *profile, const struct profile_sample *sample) {
    return sample->depth == 1 &&
           profile->locations[sample->locations[0] - 1].address == profile_other_stacks.address;
}

// No row of a state is below zero. The total stays as it is.
static void raise_to_zero(struct profile *profile) {
    int64_t **rows = allocator_array(profile->allocator, profile->sample_count + 1, sizeof *rows);
    int64_t excess[PROFILE_MAX_VALUES] = {0}, *other = NULL;
    if (!rows)
        return;
    for (size_t i = 0; i < profile->sample_count; i++) {
        int64_t *values = rows[i] = profile->samples[i].values;
        other = is_other_stacks(profile, &profile->samples[i]) ? values : other;
        for (size_t column = 0; column < PROFILE_MAX_VALUES; column++) {
            if (values[column] < 0) {
                excess[column] = profile_sum(excess[column], (int64_t) - (uint64_t)values[column]);
                values[column] = 0;
            }
        }
    }
    changes_remove_excess(rows, profile->sample_count, other, excess);
}

static void drop_empty(struct profile *profile) {
    size_t count = profile->sample_count;
    profile->sample_count = 0;
    for (const struct profile_sample *sample = profile->samples; count-- > 0; sample++)
        if (sample->values[0] | sample->values[1] | sample->values[2] | sample->values[3])
            profile->samples[profile->sample_count++] = *sample;
}

struct profile *archive_answer(const struct buffer *archive, const struct report_kind *kind,
                               const struct report_request *request, const char **refusal) {
    size_t count;
    const struct history_point *points = archive_points(archive, &count);
    struct profile *profile = profile_create(&request->arena->allocator, kind->shape);
    struct history_span span;
    if (!points || !profile ||
        (*refusal = past_choose_span(points, count, kind, request, profile, &span)))
        return NULL;
    if (past_table_of(kind) == HISTORY_WALL && span.last == count - 1)
        profile_add_comment(profile, "Left out: about the last second of each process that has "
                                     "exited, and so all of a shorter one.");
    const struct head *head = (const void *)archive->bytes;
    const char *bytes = (const char *)(points + count);
    for (size_t table = 0; table < past_table_of(kind); table++)
        bytes += head->sizes[table];

    struct arena scratch;
    arena_start(&scratch);
    struct profile *whole = pprof_read(&scratch.allocator, bytes, head->sizes[past_table_of(kind)]);
    if (whole) {
        select_samples(whole, span);
        merge_add(profile, whole, NULL);
        if (span.first == span.last)
            raise_to_zero(profile);
        drop_empty(profile);
    }
    arena_release(&scratch);
    return whole ? profile : NULL;
}
