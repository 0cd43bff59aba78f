#include "shim/tool/compare/causes.h"

#include "encoder/escape.h"
#include "shim/support/extremes.h"
#include "shim/support/hash.h"
#include "shim/support/intern.h"
#include "shim/support/path.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

#include <float.h>
#include <string.h>

enum { MOST_CAUSES = 5, MOST_CALLERS = 2 };

// The share of the growth that a function must explain beyond its margin: by itself, or with its
// callees.
#define LEAST_CAUSE 0.05
#define LEAST_CALLER 0.2

// Variances are summed by top_build, as integers: this much stands for a whole profile's.
#define WHOLE_VARIANCE 0x1p52

enum { FLAT, CUM, NOW = 0, BASE };

struct suspect {
    const char *name;
    struct noise_part parts[2][2]; // by FLAT or CUM, and by NOW or BASE
};

struct suspects {
    struct intern names; // suspect N has name N + 1
    struct suspect *items;
    size_t capacity;
    struct intern rebuilt; // the modules whose builds differ come first
    size_t rebuilt_count;
    const char *passed_over; // one of those, if it has functions without names; or NULL
};

// A module is rebuilt if the base has its name, but not with its build id.
static void find_rebuilt(struct suspects *suspects, const struct profile *now,
                         const struct profile *base) {
    struct table known = {.allocator = now->allocator};
    for (int side = BASE; side >= NOW; side--) {
        const struct profile *profile = side == BASE ? base : now;
        for (size_t i = 0; i < profile->mapping_count; i++) {
            const char *name = path_base_name(profile->mappings[i].path),
                       *id = profile->mappings[i].build_id;
            uint64_t module = hash_bytes(0, name, strlen(name)),
                     build = hash_bytes(module, id, strlen(id));
            if (side == BASE)
                table_put(&known, module), table_put(&known, build);
            else if (table_find(&known, module) && !table_find(&known, build))
                intern_add(&suspects->rebuilt, name);
        }
    }
    suspects->rebuilt_count = suspects->rebuilt.count;
}

// A stripped function goes by its offset, as in `app+0x1a20`, which any new build may change. It
// would then seem to have grown from nothing.
static bool may_have_moved(struct suspects *suspects, const char *name) {
    const char *offset = strstr(name, "+0x");
    const char *module =
        allocator_text(suspects->rebuilt.allocator, name, offset ? (size_t)(offset - name) : 0);
    if (!*module || intern_add(&suspects->rebuilt, module) > suspects->rebuilt_count)
        return false;
    suspects->passed_over = module;
    return true;
}

static void add_suspects(struct suspects *suspects, const struct change *total, int side,
                         bool by_line) {
    const struct noise *noise = side == NOW ? &total->now_noise : &total->base_noise;
    enum { AMOUNTS, VARIANCES };
    const struct profile *profile = noise->section->profile;
    struct profile copy = compare_copy_samples(profile);
    double unit = greater(noise_total(noise).variance, 1) / WHOLE_VARIANCE;
    for (size_t i = 0; i < copy.sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[i];
        copy.samples[i].values[AMOUNTS] = sample->values[noise->section->column];
        copy.samples[i].values[VARIANCES] = (int64_t)(noise_sample_variance(noise, sample) / unit);
    }
    for (size_t column = AMOUNTS; column <= VARIANCES; column++) {
        struct top top = top_build(
            &copy,
            &(struct top_options){.column = column, .most_rows = SIZE_MAX, .by_line = by_line});
        for (const struct top_row *row = top.rows; row < top.rows + top.count; row++) {
            if (may_have_moved(suspects, row->name))
                continue;
            uint32_t number = intern_add(&suspects->names, row->name);
            allocator_reserve(copy.allocator, &suspects->items, &suspects->capacity, number,
                              sizeof *suspects->items);
            struct suspect *suspect = &suspects->items[number - 1];
            suspect->name = row->name;
            for (int sum = FLAT; sum <= CUM; sum++) {
                double value = (double)(sum == FLAT ? row->flat : row->cum);
                if (column == AMOUNTS)
                    suspect->parts[sum][side].amount = value * noise_scale(noise);
                else
                    suspect->parts[sum][side].variance = value * unit;
            }
        }
    }
}

static double growth_of(const struct suspect *suspect, int sum) {
    return suspect->parts[sum][NOW].amount - suspect->parts[sum][BASE].amount;
}

// The more functions there are, the more one of them will grow by chance. So n of them must each
// clear the square root of 7 + 2 ln n standard errors, which chance does once in 250 comparisons.
static double find_margins_to_clear(const struct suspects *suspects, int sum, double least) {
    size_t count = 0;
    for (size_t i = 0; i < suspects->names.count; i++)
        count += suspects->items[i].parts[sum][NOW].amount >= least;
    double logarithm = 0.7 * (63 - __builtin_clzll(count | 1));
    return poisson_square_root(7 + 2 * logarithm) / 2;
}

// A large part seems to grow when the rest has few samples by chance, and its margin then seems
// small. So the margin is also taken as it would be had the part not grown.
static bool stands_out(const struct change *total, const struct suspect *suspect, int sum,
                       double least, double margins) {
    struct noise_part now = suspect->parts[sum][NOW], base = suspect->parts[sum][BASE];
    struct noise_part level = {base.amount, now.variance * base.amount / greater(now.amount, 1)};
    struct change seen = compare_parts(*total, now, base),
                  unchanged = compare_parts(*total, level, base);
    double growth = growth_of(suspect, sum);
    double margin = greater(compare_margin(&seen, 1), compare_margin(&unchanged, 1));
    return growth >= least + margin && growth > margins * margin;
}

static void write_cause(struct buffer *out, const struct change *total,
                        const struct suspect *suspect, int sum) {
    buffer_append_text(out, "  ");
    escape_line(out, suspect->name);
    buffer_format(out, "%s grew by %s, from %s to %s\n", sum == CUM ? ", with its callees," : "",
                  compare_spell(total, growth_of(suspect, sum)).text,
                  compare_spell(total, suspect->parts[sum][BASE].amount).text,
                  compare_spell(total, suspect->parts[sum][NOW].amount).text);
}

static int compare_growth(const void *left, const void *right, void *context) {
    (void)context;
    return SORT_ORDER(growth_of(right, FLAT), growth_of(left, FLAT));
}

// Large if it grew by much, and much of it is growth.
static double score_of(const struct suspect *suspect, int sum) {
    double size = suspect->parts[sum][NOW].amount, growth = growth_of(suspect, sum);
    return size > 0 ? growth * growth / size : 0;
}

// For growth that is spread over many functions, or is in one that everything calls, such as a
// program's own malloc: the caller with the best score between `best` and `below`. One that has
// nearly everything, as main does, says nothing.
static const struct suspect *find_caller(const struct suspects *suspects,
                                         const struct change *total, double best, double below) {
    double least = LEAST_CALLER * (total->now - total->base);
    double margins = find_margins_to_clear(suspects, CUM, least);
    const struct suspect *found = NULL;
    for (size_t i = 0; i < suspects->names.count; i++) {
        const struct suspect *suspect = &suspects->items[i];
        double score = score_of(suspect, CUM);
        if (suspect->parts[CUM][NOW].amount < 0.9 * total->now && score > best && score < below &&
            growth_of(suspect, FLAT) < growth_of(suspect, CUM) / 2 &&
            stands_out(total, suspect, CUM, least, margins)) {
            found = suspect;
            best = score;
        }
    }
    return found;
}

void causes_write(struct buffer *out, const struct change *change, bool by_line) {
    struct suspects suspects = {.names = {out->allocator, .longest = 3UL * PROFILE_LONGEST_TEXT}};
    suspects.rebuilt = suspects.names;
    find_rebuilt(&suspects, change->now_noise.section->profile,
                 change->base_noise.section->profile);
    add_suspects(&suspects, change, NOW, by_line);
    add_suspects(&suspects, change, BASE, by_line);
    sort(out->allocator, suspects.items, suspects.names.count, sizeof *suspects.items,
         compare_growth, NULL);
    double growth = change->now - change->base, least = LEAST_CAUSE * growth, explained = 0;
    double score = 0;
    double margins = find_margins_to_clear(&suspects, FLAT, least);
    for (size_t i = 0, count = 0; i < suspects.names.count && count < MOST_CAUSES; i++) {
        if (stands_out(change, &suspects.items[i], FLAT, least, margins)) {
            write_cause(out, change, &suspects.items[i], FLAT);
            explained += growth_of(&suspects.items[i], FLAT);
            score += score_of(&suspects.items[i], FLAT);
            count++;
        }
    }
    double least_score = explained < growth / 2 ? 0 : 2 * score, below = DBL_MAX;
    size_t callers = 0;
    for (const struct suspect *caller;
         callers < MOST_CALLERS && (caller = find_caller(&suspects, change, least_score, below));
         callers++) {
        write_cause(out, change, caller, CUM);
        below = score_of(caller, CUM);
        least_score = greater(least_score, below / 2);
    }
    if (suspects.passed_over && explained < growth / 2) {
        buffer_append_text(out, "  The builds of ");
        escape_line(out, suspects.passed_over);
        buffer_append_text(out, " are stripped, so their functions can't be matched. Give the "
                                "debug files of both to --debug-dir.\n");
    } else if (!callers && explained == 0) {
        buffer_append_text(out, "  No one function's growth stands out from sampling error.\n");
    }
}
