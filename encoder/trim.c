#include "encoder/trim.h"

#include "encoder/merge.h"
#include "encoder/pprof_size.h"
#include "encoder/support/hash.h"
#include "encoder/support/sort.h"
#include "encoder/support/table.h"

enum {
    COUNTERS = 2,
    MADE_UP_ADDRESS = 0xfff,
    MADE_UP_ROW_BYTES = 160, // the most that one takes in the file
    // A stuck process misses some scrapes, and its rows must be as they were when it is back.
    SCRAPES_REMEMBERED = 32,
    // When none is stuck, missing rows are of one that has exited, or is joining again.
    WHOLE_SCRAPES_REMEMBERED = 4,
    // A stack is large from this part of the whole: pprof's graph draws none much smaller.
    LARGE_PART = 500,
};

// With a ledger, the sixty-fourths of the room up to which a row is let in.
enum { ROOM_FOR_ANY = 60, ROOM_FOR_LARGE = 63, WHOLE_ROOM = 64 };

struct trim_entry {
    uint64_t key;
    int64_t folded[COUNTERS]; // this stack's part of the made-up row
    uint32_t last_scrape;
    bool is_shown;
};

struct row {
    uint64_t key;
    double share;
    int64_t folded[PROFILE_MAX_VALUES];
    bool is_shown;
};

struct trim {
    const struct profile *profile;
    struct trim_options options;
    struct row *rows; // one for each sample
    size_t next_row;  // for the filter

    struct pprof_size size; // of what has been let in so far
};

static bool fits(const struct trim *trim, size_t room) {
    return trim->size.samples * WHOLE_ROOM <= trim->options.samples * room &&
           pprof_size_bytes(&trim->size) * WHOLE_ROOM <= trim->options.bytes * room;
}

static bool fits_whole(struct trim *trim) {
    const struct profile *profile = trim->profile;
    pprof_size_restart(&trim->size);
    for (size_t i = 0; i < profile->sample_count && fits(trim, WHOLE_ROOM); i++) {
        pprof_size_add_sample(&trim->size, &profile->samples[i]);
        allocator_pace_at(profile->allocator, i);
    }
    return fits(trim, WHOLE_ROOM);
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, text ? strlen(text) : 0);
}

// Unlike a row's number, its key is the same in every scrape.
static void find_keys(struct trim *trim) {
    const struct profile *profile = trim->profile;
    uint64_t *keys = allocator_array(profile->allocator, profile->location_count + 1, sizeof *keys);
    if (!keys)
        return;
    for (size_t i = 0; i < profile->location_count; i++) {
        const struct profile_location *location = &profile->locations[i];
        keys[i + 1] = hash_text(hash_word(0, location->address),
                                location->line_count ? location->lines[0].name : NULL);
        allocator_pace_at(profile->allocator, i);
    }
    for (size_t i = 0; i < profile->sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[i];
        uint64_t key = 0;
        for (size_t frame = 0; frame < sample->depth; frame++)
            key = hash_word(key, keys[sample->locations[frame]]);
        for (size_t label = 0; label < sample->label_count; label++)
            key = hash_word(hash_text(key, sample->labels[label].text),
                            (uint64_t)sample->labels[label].number);
        trim->rows[i].key = key;
        allocator_pace_at(profile->allocator, i);
    }
}

static double magnitude(int64_t value) {
    return value < 0 ? -(double)value : (double)value;
}

static void find_shares(struct trim *trim) {
    const struct profile *profile = trim->profile;
    for (size_t column = 0; column < profile->shape.value_count; column++) {
        if (column + 1 < profile->shape.value_count &&
            strcmp(profile->shape.values[column].unit, "count") == 0)
            continue;
        double total = 0;
        for (size_t i = 0; i < profile->sample_count; i++)
            total += magnitude(profile->samples[i].values[column]);
        for (size_t i = 0; total > 0 && i < profile->sample_count; i++) {
            double share = magnitude(profile->samples[i].values[column]) / total;
            if (trim->rows[i].share < share)
                trim->rows[i].share = share;
        }
    }
}

static int larger_first(const void *left, const void *right, void *context) {
    const struct row *rows = context;
    uint32_t first = *(const uint32_t *)left, second = *(const uint32_t *)right;
    int order = SORT_ORDER(rows[second].share, rows[first].share);
    return order ? order : SORT_ORDER(first, second);
}

// The labels that a made-up row keeps, so that each process keeps its totals.
static size_t process_labels(const struct profile_sample *sample, struct profile_label labels[2]) {
    const struct profile_label *pid = profile_find_label(sample, "pid");
    const struct profile_label *process = profile_find_label(sample, "process");
    size_t count = 0;
    if (pid)
        labels[count++] = *pid;
    if (process)
        labels[count++] = *process;
    return count;
}

static void charge_made_up_rows(struct trim *trim) {
    struct table seen = {.allocator = trim->profile->allocator};
    for (size_t i = 0; i < trim->profile->sample_count; i++) {
        struct profile_label labels[2];
        size_t count = process_labels(&trim->profile->samples[i], labels);
        uint32_t *rows = table_put(&seen, hash_bytes(0, labels, count * sizeof *labels));
        if (rows && (*rows)++ == 0)
            pprof_size_add_other(&trim->size, MADE_UP_ROW_BYTES);
        allocator_pace_at(trim->profile->allocator, i);
    }
}

struct query {
    const struct trim_ledger *ledger;
    uint64_t key;
};

static bool entry_matches(uint32_t id, const void *context) {
    const struct query *query = context;
    return query->ledger->entries[id - 1].key == query->key;
}

static struct trim_entry *find_entry(const struct trim_ledger *ledger, uint64_t key) {
    uint32_t id = index_find(&ledger->index, key, entry_matches, &(struct query){ledger, key});
    return id ? &ledger->entries[id - 1] : NULL;
}

static struct trim_entry *add_entry(struct trim_ledger *ledger, uint64_t key) {
    if (!allocator_reserve(ledger->allocator, &ledger->entries, &ledger->capacity,
                           ledger->count + 1, sizeof *ledger->entries) ||
        !index_add(&ledger->index, ledger->allocator, key, (uint32_t)ledger->count + 1))
        return NULL;
    ledger->entries[ledger->count] = (struct trim_entry){.key = key};
    return &ledger->entries[ledger->count++];
}

static void forget_stale_entries(struct trim_ledger *ledger, uint32_t remembered) {
    size_t count = ledger->count;
    ledger->count = 0;
    index_clear(&ledger->index);
    for (size_t i = 0; i < count; i++) {
        struct trim_entry old = ledger->entries[i], *entry;
        if (ledger->scrapes - old.last_scrape < remembered && (entry = add_entry(ledger, old.key)))
            *entry = old;
    }
}

// Records a row's fate, and leaves in the made-up row what the stack has put there before.
static bool settle(struct trim_ledger *ledger, struct row *row, const int64_t *values) {
    struct trim_entry *entry = find_entry(ledger, row->key);
    if (!entry && !(entry = add_entry(ledger, row->key)))
        return false;
    entry->last_scrape = ledger->scrapes;
    entry->is_shown = row->is_shown;
    for (size_t i = 0; i < COUNTERS; i++) {
        // A snapshot may be older than one that was trimmed before it.
        if (!row->is_shown && entry->folded[i] < values[i])
            entry->folded[i] = values[i];
        if (row->is_shown && values[i] > 0)
            row->folded[i] = entry->folded[i] < values[i] ? entry->folded[i] : values[i];
    }
    return true;
}

static bool let_in(struct trim *trim, size_t row, size_t room) {
    pprof_size_add_sample(&trim->size, &trim->profile->samples[row]);
    return trim->rows[row].is_shown = fits(trim, room);
}

// Nothing here paces, so no other task sees the ledger half changed.
static bool choose_with_ledger(struct trim *trim, const uint32_t *order) {
    struct trim_ledger *ledger = trim->options.ledger;
    size_t count = trim->profile->sample_count;
    ledger->scrapes++;
    for (size_t i = 0; i < count; i++) {
        const struct trim_entry *entry = find_entry(ledger, trim->rows[order[i]].key);
        if (entry && entry->is_shown && !let_in(trim, order[i], WHOLE_ROOM))
            break;
    }
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &trim->rows[order[i]];
        if (!row->is_shown &&
            !let_in(trim, order[i], row->share * LARGE_PART >= 1 ? ROOM_FOR_LARGE : ROOM_FOR_ANY))
            break;
    }
    for (size_t i = 0; i < count; i++)
        if (!settle(ledger, &trim->rows[i], trim->profile->samples[i].values))
            return false;
    if (ledger->count > count)
        forget_stale_entries(ledger, trim->options.lacks_processes ? SCRAPES_REMEMBERED
                                                                   : WHOLE_SCRAPES_REMEMBERED);
    return true;
}

static void choose_largest(struct trim *trim, const uint32_t *order) {
    for (size_t i = 0; i < trim->profile->sample_count && let_in(trim, order[i], WHOLE_ROOM); i++)
        allocator_pace_at(trim->profile->allocator, i);
}

static bool is_changed(const struct row *row) {
    return !row->is_shown || row->folded[0] || row->folded[1];
}

static bool show(struct profile_sample *sample, void *context) {
    struct trim *trim = context;
    const struct row *row = &trim->rows[trim->next_row++];
    for (size_t i = 0; i < COUNTERS; i++)
        sample->values[i] -= row->folded[i];
    return row->is_shown;
}

static const struct profile *fold(struct trim *trim) {
    static const struct profile_line line = {"[other stacks]", "[other stacks]", "", 0, 0};
    const struct profile *profile = trim->profile;
    size_t changed = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        changed += is_changed(&trim->rows[i]);
    if (changed == 0)
        return profile;

    struct profile *result = profile_create(profile->allocator, &profile->shape);
    if (!result)
        return NULL;
    profile_add_comment(result,
                        "%zu of %zu stacks are counted under %s, to stay within what scrapers "
                        "accept. Totals are exact.",
                        changed, profile->sample_count, line.name);
    merge_add(result, profile, &(struct merge_options){.filter = show, .context = trim});
    uint32_t location = profile_add_location(
        result,
        &(struct profile_location){.address = MADE_UP_ADDRESS, .lines = &line, .line_count = 1});
    for (size_t i = 0; i < profile->sample_count; i++) {
        const struct row *row = &trim->rows[i];
        if (!is_changed(row))
            continue;
        struct profile_label labels[2];
        struct profile_sample made_up = {
            &location, 1, {0}, labels, process_labels(&profile->samples[i], labels)};
        memcpy(made_up.values, row->is_shown ? row->folded : profile->samples[i].values,
               sizeof made_up.values);
        profile_add_sample(result, &made_up);
        allocator_pace_at(profile->allocator, i);
    }
    return result;
}

const struct profile *trim_profile(const struct profile *profile,
                                   const struct trim_options *options) {
    struct allocator *allocator = profile->allocator;
    struct trim trim = {.profile = profile,
                        .options = options ? *options : (struct trim_options){0}};
    trim.options.samples = trim.options.samples ?: TRIM_SAMPLES;
    trim.options.bytes = trim.options.bytes ?: TRIM_BYTES;
    // With a ledger the charge must not depend on the values, or growth would push a shown row out.
    if (!pprof_size_prepare(&trim.size, profile, trim.options.ledger != NULL))
        return NULL;
    if (!trim.options.ledger && fits_whole(&trim))
        return allocator->failed ? NULL : profile;

    trim.rows = allocator_array(allocator, profile->sample_count + 1, sizeof *trim.rows);
    uint32_t *order = allocator_array(allocator, profile->sample_count + 1, sizeof *order);
    if (!trim.rows || !order)
        return NULL;
    for (size_t i = 0; i < profile->sample_count; i++)
        order[i] = (uint32_t)i;
    find_shares(&trim);
    sort(allocator, order, profile->sample_count, sizeof *order, larger_first, trim.rows);
    pprof_size_restart(&trim.size);
    charge_made_up_rows(&trim);
    if (trim.options.ledger) {
        find_keys(&trim);
        if (!allocator->failed && !choose_with_ledger(&trim, order))
            allocator->failed = true;
    } else {
        choose_largest(&trim, order);
    }
    const struct profile *result = fold(&trim);
    return allocator->failed ? NULL : result;
}
