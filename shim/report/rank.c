// A row's score is the largest of its shares: of each column of bytes or time, of the growth since
// the last scrape, and of a weight that favours the rows used most recently.
#include "shim/report/rank.h"

#include "encoder/trim.h"
#include "shim/support/sort.h"

// The recency weights add up to about 1, and the first few rows have about the same.
enum { RECENCY_DIVISOR = 8, RECENCY_OFFSET = 16 };

// A row that scrapers know keeps its place against one that is up to this much larger.
#define SHOWN_BONUS 2.0

// With less than this share of the growth, and nothing live, a new row never pushes out one that
// scrapers know. Its score is scaled to below all of theirs.
#define NOTABLE_GROWTH (1.0 / 4096)
#define MINOR_SCALE 1e-20

// The overflow row comes first, since it says that something is missing.
#define TOP_SCORE 100.0

struct ranking {
    const struct report *report;
    const struct series *series;
    double totals[SNAPSHOT_VALUES], total_growth; // a total is 0 if its column is not weighed
};

static double magnitude(int64_t value) {
    return value < 0 ? -(double)value : (double)value;
}

static double larger(double left, double right) {
    return left > right ? left : right;
}

static void add_up(struct ranking *ranking) {
    const struct snapshot *snapshot = ranking->report->snapshot;
    const struct profile_shape *shape = ranking->report->kind->shape;
    for (size_t column = 0; column < shape->value_count; column++)
        if (trim_weighs_column(shape, column))
            for (size_t i = 0; i < snapshot->count; i++)
                ranking->totals[column] += magnitude(snapshot->rows[i].values[column]);
    for (size_t i = 0; ranking->series && i < snapshot->count; i++)
        ranking->total_growth += (double)series_growth(ranking->series, &snapshot->rows[i]);
}

// A timed profile, a delta and the peak have only rows of the time that they are about.
static double recency_of(const struct report *report, const struct snapshot_row *row) {
    if (!report->kind->table || !report->kind->has_delta || report->is_delta || report->is_past)
        return 0;
    uint32_t age = report->kind->table->births - snapshot_source(report->snapshot, row)->last_used;
    return 1 / (RECENCY_DIVISOR * ((double)age + RECENCY_OFFSET));
}

// 0 for a row that belongs in the catch-all whatever room there is.
static double score_of(const struct ranking *ranking, const struct snapshot_row *row) {
    if (row->id > COUNTERS_OVERFLOW || snapshot_is_empty(row))
        return 0;
    if (row->id == COUNTERS_OVERFLOW)
        return TOP_SCORE;
    double score = recency_of(ranking->report, row) + MINOR_SCALE;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        if (ranking->totals[column] > 0)
            score = larger(score, magnitude(row->values[column]) / ranking->totals[column]);
    const struct series *series = ranking->series;
    if (!series || !series_has_past(series))
        return score;

    double growth = (double)series_growth(series, row) / larger(ranking->total_growth, 1);
    score = larger(score, growth);
    if (series_is_shown(series, row))
        return score * SHOWN_BONUS;
    bool is_live = row->values[2] != 0 || row->values[3] != 0;
    if (is_live || growth >= NOTABLE_GROWTH)
        return score;
    return growth * MINOR_SCALE;
}

static int higher_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct snapshot_row *first = left, *second = right;
    int order = SORT_ORDER(second->score, first->score);
    return order ? order : SORT_ORDER(first->id, second->id);
}

size_t rank_rows(struct report *report, const struct series *series) {
    struct snapshot *snapshot = report->snapshot;
    struct ranking ranking = {report, .series = series};
    add_up(&ranking);
    size_t candidates = 0;
    for (size_t i = 0; i < snapshot->count; i++) {
        snapshot->rows[i].score = (float)score_of(&ranking, &snapshot->rows[i]);
        candidates += snapshot->rows[i].score > 0;
    }
    sort(&report->arena->allocator, snapshot->rows, snapshot->count, sizeof *snapshot->rows,
         higher_first, NULL);
    return candidates;
}
