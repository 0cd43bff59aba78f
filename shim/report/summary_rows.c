#include "shim/report/summary_rows.h"

#include "shim/report/library_frames.h"
#include "shim/report/waits/idle_stacks.h"
#include "shim/support/buffer.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"
#include "shim/support/utf8.h"

#include <string.h>

// One part in this many of the total: the least for a row, and for a note on nameless code.
enum { LEAST_PART = 100, NAMELESS_PART = 4 };

// How much a frame tells a reader.
enum worth { WORTH_NOTHING, WORTH_LIBRARY, WORTH_WRAPPER, WORTH_NAMELESS, WORTH_MAIN, WORTH_OWN };

struct frame_seen {
    const char *name;
    const char *module; // set only if the function has no name
    uint32_t mapping;
    uint8_t worth, worth_in_wait;
};

// The samples with one key.
struct sums {
    struct table indexes; // from 1
    struct summary_row *rows;
    size_t count, capacity;
};

struct tally {
    const struct profile *profile;
    size_t column;
    struct frame_seen **frames; // by location, innermost first, up to one with no name
    struct sums functions, calls, nameless;
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static struct frame_seen see_frame(const struct profile *profile,
                                   const struct profile_location *location,
                                   const struct profile_line *line, bool is_library) {
    const char *name = line->name;
    struct frame_seen seen = {name, .mapping = location->mapping, .worth = WORTH_OWN};
    const char *path = location->mapping ? profile->mappings[location->mapping - 1].path : "";
    if (*path && strstr(name, "+0x"))
        seen.module = path_base_name(path);
    else if (strcmp(name, SUMMARY_ROWS_GENERATED) == 0)
        seen.module = name;
    if (starts_with(name, "[other") || starts_with(name, "[callers") ||
        starts_with(name, "[truncated") || strcmp(name, "_start") == 0)
        seen.worth = WORTH_NOTHING;
    else if (is_library || strcmp(path, "[vdso]") == 0)
        seen.worth = location->mapping ? WORTH_LIBRARY : WORTH_WRAPPER;
    else if (seen.module)
        seen.worth = WORTH_NAMELESS;
    else if (strcmp(name, "main") == 0)
        seen.worth = WORTH_MAIN;
    seen.worth_in_wait =
        seen.worth == WORTH_OWN && location->mapping && idle_stacks_only_passes_on(name)
            ? WORTH_WRAPPER
            : seen.worth;
    return seen;
}

static const struct frame_seen *see_location(struct tally *tally, uint32_t id) {
    const struct profile *profile = tally->profile;
    const struct profile_location *location = &profile->locations[id - 1];
    if (tally->frames[id])
        return tally->frames[id];
    struct frame_seen *frames =
        allocator_array(profile->allocator, location->line_count + 1, sizeof *frames);
    size_t library_lines = library_frames_count(profile, location);
    for (size_t i = 0; frames && i < location->line_count; i++)
        frames[i] = see_frame(profile, location, &location->lines[i], i < library_lines);
    return tally->frames[id] = frames;
}

static struct summary_row *add(struct tally *tally, struct sums *sums, uint64_t key,
                               const struct profile_sample *sample) {
    uint32_t *index = table_put(&sums->indexes, key);
    if (!index || !allocator_reserve(tally->profile->allocator, &sums->rows, &sums->capacity,
                                     sums->count + 1, sizeof *sums->rows))
        return NULL;
    *index = *index ? *index : (uint32_t)++sums->count;
    struct summary_row *row = &sums->rows[*index - 1];
    for (size_t i = 0; i < PROFILE_MAX_VALUES; i++)
        row->values[i] = profile_sum(row->values[i], sample->values[i]);
    if (!row->largest || sample->values[tally->column] > row->largest->values[tally->column])
        row->largest = sample;
    return row;
}

// The frame to charge, and the one that it called; and the innermost frame of the program's own.
struct choice {
    const struct frame_seen *charged, *callee, *innermost;
};

// A stripped program's offset says more than `main`, or than the library that called it back.
static bool is_too_far(const struct frame_seen *charged, const struct frame_seen *caller) {
    return charged && charged->worth == WORTH_NAMELESS &&
           (caller->worth == WORTH_MAIN ||
            (caller->mapping && caller->mapping != charged->mapping && caller->worth == WORTH_OWN &&
             !strstr(charged->module, ".so")));
}

static struct choice choose(struct tally *tally, const struct profile_sample *sample) {
    bool is_wait = profile_find_label(sample, "state");
    struct choice choice = {0};
    const struct frame_seen *last = NULL;
    int best = -1;
    for (size_t depth = 0; depth < sample->depth; depth++) {
        for (const struct frame_seen *seen = see_location(tally, sample->locations[depth]);
             seen && seen->name; seen++) {
            if (best >= WORTH_MAIN || is_too_far(choice.charged, seen))
                return choice;
            int worth = is_wait ? seen->worth_in_wait : seen->worth;
            if (!choice.innermost && worth > WORTH_LIBRARY)
                choice.innermost = seen;
            if (worth > best) {
                choice.charged = seen;
                choice.callee = last;
                best = worth;
            }
            // An offset in libc says less than the function that it went on to call.
            if (!last || !seen->module || last->module)
                last = seen;
        }
    }
    return choice;
}

// Equal strings of a profile have one address, so those are the keys.
static void add_sample(struct tally *tally, const struct profile_sample *sample) {
    struct choice choice = choose(tally, sample);
    const char *name = choice.charged ? choice.charged->name : "[unknown]";
    struct summary_row *row = add(tally, &tally->functions, (uintptr_t)name, sample);
    if (!row)
        return;
    row->name = name;
    if (choice.callee) {
        const char *callee = choice.callee->module ? choice.callee->module : choice.callee->name;
        uint64_t key = (uintptr_t)callee ^ (uint64_t)(row - tally->functions.rows) << 47;
        const struct summary_row *call = add(tally, &tally->calls, key, sample);
        if (call && call->values[tally->column] > row->in_callee) {
            row->callee = callee;
            row->is_callee_module = choice.callee->module && choice.callee->mapping;
            row->in_callee = call->values[tally->column];
        }
    }
    const char *module = choice.innermost ? choice.innermost->module : NULL;
    if (module && (row = add(tally, &tally->nameless, (uintptr_t)module, sample)))
        row->name = module;
}

static int larger_first(const void *left, const void *right, void *column) {
    const struct summary_row *first = left, *second = right;
    int order = SORT_ORDER(second->values[*(size_t *)column], first->values[*(size_t *)column]);
    return order ? order : strcmp(first->name, second->name);
}

struct summary_rows summary_rows_find(const struct profile *profile, size_t column) {
    struct allocator *allocator = profile->allocator;
    const struct sums none = {.indexes.allocator = allocator};
    struct tally tally = {
        profile, column, allocator_array(allocator, profile->location_count + 1, sizeof(void *)),
        none,    none,   none};
    struct summary_rows found = {0};
    for (size_t i = 0; tally.frames && i < profile->sample_count; i++) {
        if (profile->samples[i].values[column] > 0) {
            found.total = profile_sum(found.total, profile->samples[i].values[column]);
            add_sample(&tally, &profile->samples[i]);
        }
        allocator_pace_at(allocator, i);
    }
    sort(allocator, tally.functions.rows, tally.functions.count, sizeof *found.rows, larger_first,
         &column);
    for (; found.count < SUMMARY_ROWS_MAX && found.count < tally.functions.count; found.count++) {
        struct summary_row row = tally.functions.rows[found.count];
        if (found.count && row.values[column] < found.total / LEAST_PART)
            break;
        row.callee = row.in_callee > row.values[column] / 2 ? row.callee : NULL;
        found.rows[found.count] = row;
    }
    sort(allocator, tally.nameless.rows, tally.nameless.count, sizeof *found.rows, larger_first,
         &column);
    if (tally.nameless.count && tally.nameless.rows->values[column] >= found.total / NAMELESS_PART)
        found.nameless = tally.nameless.rows->name;
    return found;
}

// Empties each outermost pair of brackets that follows a name. So `<Type as Trait>::method`,
// `(anonymous namespace)` and `operator<<` stay.
static const char *empty_brackets(struct allocator *allocator, const char *name, char open,
                                  char close) {
    struct buffer out = {.allocator = allocator};
    for (const char *next = name; *next; next++) {
        buffer_append(&out, next, 1);
        if (*next != open || next == name || strchr(" :<", next[-1]))
            continue;
        const char *end = next + 1;
        for (int depth = 1; *end && (depth += (*end == open) - (*end == close)) > 0;)
            end++;
        if (*end && (size_t)(end - next) > sizeof UTF8_CUT_MARK) {
            buffer_append_text(&out, UTF8_CUT_MARK);
            next = end - 1;
        }
    }
    return buffer_text(&out);
}

const char *summary_rows_shorten(struct allocator *allocator, const char *name, size_t most) {
    if (strlen(name) > most)
        name = empty_brackets(allocator, name, '<', '>');
    if (strlen(name) > most)
        name = empty_brackets(allocator, name, '(', ')');
    if (strlen(name) <= most)
        return name;
    const char *end = name + strlen(name);
    while ((size_t)(end - name) + strlen(UTF8_CUT_MARK) > most && *name)
        utf8_next(&name);
    const char *scope = strpbrk(name, ":.");
    if (scope && scope - name < (end - name) / 2)
        name = scope + strspn(scope, ":.");
    struct buffer out = {.allocator = allocator};
    buffer_format(&out, UTF8_CUT_MARK "%s", name);
    return buffer_text(&out);
}
