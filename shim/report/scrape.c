#include "shim/report/scrape.h"

#include "shim/base/io/task.h"
#include "shim/profiles/store/cursor.h"
#include "shim/support/hash.h"

#include <inttypes.h>
#include <string.h>

// A row that scrapers know is kept against one that is up to this much larger.
#define KNOWN_BONUS 2.0F

// With less than this share of the growth, and nothing live, a new row never pushes out one that
// scrapers know. Its score is scaled to below all of theirs.
#define NOTABLE_GROWTH (1.0F / 4096)
#define MINOR_SCALE 1e-20F

#define BUSY_RETRY MILLISECOND

// The samples of one reply, by what a scraper knows them by.
struct reply {
    struct arena arena;
    struct table indexes; // into `samples`, plus 1
    struct shown {
        int64_t values[COUNTERS_RISING];
        int64_t generation;
    } * samples;
    size_t capacity;
    int64_t totals[COUNTERS_RISING];
};

struct scrape {
    struct scrape *next;
    bool cuts_stacks;     // whole stacks are other samples, so they have a scrape of their own
    struct cursor cursor; // a row is wanted if it has a sample of its own
    struct reply replies[2], *last;
    int64_t generation;
    int64_t vanished[COUNTERS_RISING];
    bool counts_inherited;

    // Of the scrape in progress.
    struct report *report; // or NULL
    struct reply *present;
    int64_t growth[COUNTERS_RISING];
};

static SERVER_STATE struct arena lasting;
static SERVER_STATE struct scrape *scrapes;

// Unlike the cursors, this passes to a forked child.
static bool has_been_scraped;
static SERVER_STATE bool was_ancestor_scraped;

static struct scrape *find_scrape(struct counters *table, bool cuts_stacks) {
    struct scrape *scrape = scrapes;
    while (scrape && (scrape->cursor.table != table || scrape->cuts_stacks != cuts_stacks))
        scrape = scrape->next;
    if (!scrapes) {
        arena_start(&lasting);
        was_ancestor_scraped = has_been_scraped;
    }
    if (!scrape && (scrape = ARENA_NEW(&lasting, struct scrape, 1))) {
        // What an ancestor allocated is news to scrapers only if they never saw that ancestor.
        *scrape = (struct scrape){scrapes, cuts_stacks, .counts_inherited = !was_ancestor_scraped};
        cursor_open(&scrape->cursor, table, &lasting.allocator);
        scrapes = scrape;
        has_been_scraped = true;
    }
    return scrape;
}

static bool is_counted(const struct scrape *scrape, const struct snapshot_row *row) {
    return scrape->counts_inherited ||
           counters_is_own(snapshot_source(scrape->report->snapshot, row));
}

// The cursor is ahead of the snapshot if a later scrape was folded first.
static int64_t growth_in(const struct scrape *scrape, const struct snapshot_row *row,
                         size_t column) {
    int64_t growth = row->values[column] - cursor_get(&scrape->cursor, row->id)->values[column];
    return growth > 0 && is_counted(scrape, row) ? growth : 0;
}

static bool is_live(const struct snapshot_row *row) {
    return row->values[COUNTERS_RISING] || row->values[COUNTERS_RISING + 1];
}

// A later scrape that was folded first may have shown rows that are newer than this snapshot.
// Without them, their samples would vanish.
static bool add_newer_rows(const struct scrape *scrape, const struct report *report) {
    struct snapshot *snapshot = report->snapshot;
    size_t count = snapshot->count, passed = 0;
    for (uint32_t id = 0; (id = counters_next(snapshot->table, id));) {
        const struct counters_row *source = counters_get(snapshot->table, id);
        if (passed < count && snapshot->rows[passed].id == id) {
            passed++;
        } else if (cursor_get(&scrape->cursor, id)->is_wanted && counters_is_own(source)) {
            struct snapshot_row row = {.id = id};
            report->kind->read(source, row.values);
            if (!snapshot_append(report->arena, snapshot, &row))
                return false;
        }
    }
    return true;
}

struct scrape *scrape_begin(struct report *report) {
    struct snapshot *snapshot = report->snapshot;
    struct scrape *scrape = find_scrape(snapshot->table, report_cuts_stacks(report));
    while (scrape && scrape->report)
        task_pause(clock_now() + BUSY_RETRY);
    if (!scrape || !add_newer_rows(scrape, report))
        return NULL;
    for (size_t i = 0; i < snapshot->count; i++)
        if (!cursor_put(&scrape->cursor, snapshot->rows[i].id))
            return NULL;
    scrape->report = report;
    scrape->counts_inherited &= !report->lacks_inherited_rows;
    struct reply *present = scrape->present = &scrape->replies[scrape->last == scrape->replies];
    *present = (struct reply){.indexes.allocator = &present->arena.allocator};
    arena_start(&present->arena);

    bool hides_any = false;
    memset(scrape->growth, 0, sizeof scrape->growth);
    const struct snapshot_row *end = snapshot->rows + snapshot->count;
    snapshot->count = 0;
    for (const struct snapshot_row *row = snapshot->rows; row < end; row++) {
        hides_any |= !is_counted(scrape, row);
        for (size_t column = 0; column < COUNTERS_RISING; column++)
            scrape->growth[column] += growth_in(scrape, row, column);
        // An ancestor's row with nothing to show must not pass for one that did not fit.
        if (is_counted(scrape, row) || is_live(row) ||
            cursor_get(&scrape->cursor, row->id)->is_wanted)
            snapshot->rows[snapshot->count++] = *row;
    }
    if (hides_any)
        profile_add_comment(report->profile,
                            "What was allocated before a fork is in the in-use columns only, "
                            "since scrapers may have counted it under the parent.");
    return scrape;
}

int64_t scrape_growth(const struct scrape *scrape, const struct snapshot_row *row) {
    return growth_in(scrape, row, COUNTERS_AMOUNT);
}

float scrape_favour(const struct scrape *scrape, const struct snapshot_row *row) {
    float share = (float)scrape_growth(scrape, row) / (float)(scrape->growth[COUNTERS_AMOUNT] + 1);
    if (cursor_get(&scrape->cursor, row->id)->is_wanted)
        return row->score * KNOWN_BONUS;
    if (is_live(row))
        return row->score;
    if (share == 0 && growth_in(scrape, row, COUNTERS_COUNT) == 0)
        return -1;
    return share >= NOTABLE_GROWTH || !scrape->last ? row->score : share * MINOR_SCALE;
}

// A scraper knows a sample by its labels and its addresses, whatever module those are in.
static uint64_t key_of(const struct profile *profile, const struct profile_sample *sample) {
    uint64_t key = 0;
    for (size_t i = 0; i < sample->depth; i++)
        key = hash_word(key, profile->locations[sample->locations[i] - 1].address);
    for (const struct profile_label *label = sample->labels;
         label < sample->labels + sample->label_count; label++)
        key = label->text ? hash_bytes(key, label->text, strlen(label->text))
                          : hash_word(key, (uint64_t)label->number);
    return key;
}

static const struct shown *find_shown(const struct reply *reply, uint64_t key) {
    const uint32_t *index = reply ? table_find(&reply->indexes, key) : NULL;
    return index ? &reply->samples[*index - 1] : NULL;
}

// Several rows can have one key. The first of them carries what the last reply showed.
void scrape_subtract(struct scrape *scrape, struct producer *producer,
                     const struct snapshot_row *rows, size_t count) {
    struct profile_sample *sample = &producer->sample;
    struct reply *present = scrape->present;
    uint64_t key = key_of(scrape->report->profile, sample);
    uint32_t *index = table_put(&present->indexes, key);
    if (!index ||
        !allocator_reserve(&present->arena.allocator, &present->samples, &present->capacity,
                           present->indexes.count, sizeof(struct shown)))
        return;
    struct shown added = {.generation = scrape->generation};
    if (*index == 0) {
        const struct shown *last = find_shown(scrape->last, key);
        added = last ? *last : added;
        *index = (uint32_t)present->indexes.count;
        present->samples[*index - 1].generation = added.generation;
    }
    struct shown *shown = &present->samples[*index - 1];
    for (size_t column = 0; column < COUNTERS_RISING; column++) {
        for (size_t i = 0; i < count; i++)
            added.values[column] += growth_in(scrape, &rows[i], column);
        sample->values[column] = added.values[column];
        shown->values[column] += added.values[column];
        present->totals[column] += added.values[column];
    }
    if (shown->generation)
        producer_add_label(producer,
                           (struct profile_label){"generation", .number = shown->generation});
}

static void commit(struct scrape *scrape, size_t kept) {
    const struct snapshot *snapshot = scrape->report->snapshot;
    cursor_clear_marks(&scrape->cursor);
    for (size_t i = 0; i < snapshot->count; i++) {
        struct cursor_row *seen = cursor_put(&scrape->cursor, snapshot->rows[i].id);
        for (size_t column = 0; column < COUNTERS_RISING; column++)
            seen->values[column] += growth_in(scrape, &snapshot->rows[i], column);
        seen->is_wanted = i < kept;
    }
    bool has_any_vanished = false;
    for (size_t column = 0; scrape->last && column < COUNTERS_RISING; column++) {
        int64_t vanished =
            scrape->last->totals[column] + scrape->growth[column] - scrape->present->totals[column];
        scrape->vanished[column] += vanished;
        has_any_vanished |= vanished != 0;
    }
    scrape->generation += has_any_vanished;
    if (scrape->last)
        arena_release(&scrape->last->arena);
    scrape->last = scrape->present;
}

void scrape_end(struct scrape *scrape, size_t kept) {
    struct report *report = scrape->report;
    report->arena->allocator.failed |= scrape->present->arena.allocator.failed;
    if (report->arena->allocator.failed)
        arena_release(&scrape->present->arena);
    else
        commit(scrape, kept);
    const struct profile_value_type *types = report->kind->shape->values;
    if (scrape->generation)
        profile_add_comment(report->profile,
                            "Left out: rows that earlier scrapes showed, and that have made way "
                            "for others. Their totals were %s=%" PRId64 " and %s=%" PRId64 ".",
                            types[COUNTERS_COUNT].type, scrape->vanished[COUNTERS_COUNT],
                            types[COUNTERS_AMOUNT].type, scrape->vanished[COUNTERS_AMOUNT]);
    scrape->report = NULL;
}
