#include "shim/report/series.h"

#include "shim/base/io/task.h"
#include "shim/support/hash.h"
#include "shim/support/table.h"

#include <inttypes.h>

// A Bloom filter of the rows that have vanished. A false match only adds a needless label.
enum { FILTER_BITS = 1 << 20, FILTER_PROBES = 6 };

#define BUSY_RETRY MILLISECOND

struct series {
    struct series *next;
    const struct counters *table;
    uint64_t scrapes;
    uint32_t generations;
    int64_t others[COUNTERS_RISING];
    uint8_t *vanished; // the filter, or NULL
    bool counts_inherited;

    // Of the scrape in progress.
    struct report *report; // or NULL
    struct table keys;     // of the rows that are shown
    frame *frames;
};

static SERVER_STATE struct arena lasting;
static SERVER_STATE struct series *all_series;

// Unlike the series, this passes to a forked child.
static bool has_been_scraped;
static SERVER_STATE bool was_ancestor_scraped;

static struct series *find_series(const struct counters *table) {
    struct series *series = all_series;
    while (series && series->table != table)
        series = series->next;
    if (!all_series)
        arena_start(&lasting);
    if (!series && (series = ARENA_NEW(&lasting, struct series, 1))) {
        // What an ancestor allocated is news to scrapers only if they never saw that ancestor.
        if (!all_series)
            was_ancestor_scraped = has_been_scraped;
        *series = (struct series){all_series, table, .counts_inherited = !was_ancestor_scraped};
        all_series = series;
        has_been_scraped = true;
    }
    return series;
}

static struct counters_row *source_of(const struct series *series, const struct snapshot_row *row) {
    return snapshot_source(series->report->snapshot, row);
}

static bool is_counted(const struct series *series, const struct snapshot_row *row) {
    return series->counts_inherited || counters_is_own(source_of(series, row));
}

// What a scraper knows a row by: its addresses, whatever module they are in, and its label.
static uint64_t key_of(const struct series *series, const struct counters_row *source) {
    uint64_t key = hash_bytes(0, &source->label, sizeof source->label);
    size_t depth = stacks_read(source->stack, series->frames, frame_max_depth());
    for (size_t i = 0; i < depth; i++)
        key = hash_word(key, frame_address(series->frames[i]));
    return key;
}

// Returns true if the key was in the filter, and with `adds` puts it there.
static bool probe_filter(const struct series *series, uint64_t key, bool adds) {
    bool was_there = series->vanished != NULL;
    for (size_t i = 0; series->vanished && i < FILTER_PROBES; i++) {
        size_t bit = hash_word(i, key) % FILTER_BITS;
        was_there &= series->vanished[bit / 8] >> bit % 8 & 1;
        series->vanished[bit / 8] |= (uint8_t)(adds << bit % 8);
    }
    return was_there;
}

struct series *series_begin(struct report *report) {
    struct series *series = find_series(report->snapshot->table);
    frame *frames = ARENA_NEW(report->arena, frame, frame_max_depth());
    if (!series || !frames)
        return NULL;
    while (series->report)
        task_pause(clock_now() + BUSY_RETRY);
    if (!snapshot_refresh(report->arena, report->snapshot, report->kind->read))
        return NULL;
    series->report = report;
    series->frames = frames;
    series->keys = (struct table){.allocator = &report->arena->allocator};
    return series;
}

void series_take_inherited(struct series *series, bool has_all) {
    const struct snapshot *snapshot = series->report->snapshot;
    series->counts_inherited &= has_all;
    for (struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count; row++) {
        if (!is_counted(series, row)) {
            row->values[COUNTERS_COUNT] = row->values[COUNTERS_AMOUNT] = 0;
            profile_add_comment(series->report->profile,
                                "What was allocated before a fork is in the in-use columns only, "
                                "since scrapers may have counted it under the parent.");
        } else if (series_is_shown(series, row)) {
            table_put(&series->keys, key_of(series, source_of(series, row)));
        }
        task_pace();
    }
}

bool series_has_past(const struct series *series) {
    return series->scrapes > 0;
}

static int64_t growth_in(const struct series *series, const struct snapshot_row *row,
                         size_t column) {
    int64_t growth = row->values[column] - source_of(series, row)->seen[column];
    return is_counted(series, row) && growth > 0 ? growth : 0;
}

int64_t series_growth(const struct series *series, const struct snapshot_row *row) {
    return growth_in(series, row, COUNTERS_AMOUNT);
}

bool series_is_shown(const struct series *series, const struct snapshot_row *row) {
    return is_counted(series, row) && source_of(series, row)->shown[COUNTERS_COUNT] != 0;
}

void series_adjust(struct series *series, const struct snapshot_row *row,
                   struct report_sample *described) {
    struct counters_row *source = source_of(series, row);
    struct profile_sample *sample = &described->sample;
    if (!is_counted(series, row))
        return;
    for (size_t column = 0; column < COUNTERS_RISING; column++)
        sample->values[column] = source->shown[column] + growth_in(series, row, column);
    // Two libraries may have been loaded at one address in turn, so two rows can have one key.
    if (!series_is_shown(series, row) && sample->values[COUNTERS_COUNT] && source->stack) {
        uint64_t key = key_of(series, source);
        bool is_known = table_find(&series->keys, key) || probe_filter(series, key, false);
        table_put(&series->keys, key);
        source->generation = is_known ? (uint16_t)(series->generations++ % UINT16_MAX + 1) : 0;
    }
    if (source->generation)
        described->labels[sample->label_count++] =
            (struct profile_label){"generation", .number = source->generation};
}

static void withdraw(struct series *series, struct counters_row *source) {
    if (!series->vanished)
        series->vanished = ARENA_NEW(&lasting, uint8_t, FILTER_BITS / 8);
    probe_filter(series, key_of(series, source), true);
    for (size_t column = 0; column < COUNTERS_RISING; column++) {
        series->report->snapshot->table->withdrawn[column] += source->shown[column];
        source->shown[column] = 0;
    }
}

// A row that has not changed is not written to: a forked child may share its page.
static void record_row(struct series *series, const struct snapshot_row *row, bool is_shown) {
    struct counters_row *source = source_of(series, row);
    if (!is_shown && series_is_shown(series, row))
        withdraw(series, source);
    for (size_t column = 0; column < COUNTERS_RISING; column++) {
        int64_t growth = growth_in(series, row, column);
        if (growth == 0)
            continue;
        source->seen[column] += growth;
        *(is_shown ? &source->shown[column] : &series->others[column]) += growth;
    }
}

void series_end(struct series *series, size_t shown_count, struct snapshot_row *others) {
    struct report *report = series->report;
    const struct snapshot *snapshot = report->snapshot;
    // A scrape that fails must leave the series as it was.
    if (!report->arena->allocator.failed) {
        for (size_t i = 0; i < snapshot->count; i++, task_pace())
            record_row(series, &snapshot->rows[i], i < shown_count);
        series->scrapes++;
    }
    memcpy(others->values, series->others, sizeof series->others);
    const int64_t *withdrawn = snapshot->table->withdrawn;
    const struct profile_value_type *types = report->kind->shape->values;
    if (withdrawn[COUNTERS_COUNT])
        profile_add_comment(report->profile,
                            "Left out: rows that earlier scrapes showed, and that have made way "
                            "for others. Their totals were %s=%" PRId64 " and %s=%" PRId64 ".",
                            types[COUNTERS_COUNT].type, withdrawn[COUNTERS_COUNT],
                            types[COUNTERS_AMOUNT].type, withdrawn[COUNTERS_AMOUNT]);
    series->report = NULL;
}
