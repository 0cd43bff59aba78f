#include "shim/tool/compare.h"

#include "encoder/amount.h"
#include "encoder/escape.h"
#include "encoder/merge.h"
#include "shim/support/extremes.h"
#include "shim/support/intern.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"
#include "shim/tool/message.h"

#include <string.h>

enum { MOST_CAUSES = 5 };

// A cause explains at least this share of the growth.
#define LEAST_CAUSE 0.05

// Variances are summed by top_build, as integers: this much stands for a whole profile's.
#define WHOLE_VARIANCE 0x1p52

// A copy whose samples' values may be changed. It shares everything else.
static struct profile copy_samples(const struct profile *profile) {
    struct profile copy = *profile;
    copy.samples = allocator_array(copy.allocator, copy.sample_count + 1, sizeof *copy.samples);
    for (size_t i = 0; i < copy.sample_count; i++)
        copy.samples[i] = profile->samples[i];
    return copy;
}

// `value_count` if the shape has no such column.
static size_t find_type(const struct profile_shape *shape, struct profile_value_type type) {
    size_t column = 0;
    while (column < shape->value_count && (strcmp(shape->values[column].type, type.type) != 0 ||
                                           strcmp(shape->values[column].unit, type.unit) != 0))
        column++;
    return column;
}

static void add_side(struct profile *sum, const struct profile *side, bool is_base) {
    struct profile copy = copy_samples(side);
    copy.shape = sum->shape;
    for (size_t column = 0; column < sum->shape.value_count; column++) {
        size_t own = find_type(&side->shape, sum->shape.values[column]);
        for (size_t i = 0; i < copy.sample_count; i++) {
            int64_t value = side->samples[i].values[own];
            copy.samples[i].values[column] = is_base ? -value : value;
        }
    }
    static const struct profile_label label = {"pprof::base", .text = "true"};
    static const struct merge_options as_base = {&label, 1, .name = "base"};
    merge_add(sum, &copy, is_base ? &as_base : NULL);
}

static struct profile_value_type type_of(const struct section *section) {
    return section->profile->shape.values[section->column];
}

static void require_one_unit(const struct section *now, const struct section *base) {
    if (strcmp(type_of(now).unit, type_of(base).unit) != 0)
        message_fail("%s is in %s, and the base's is in %s", type_of(now).type, type_of(now).unit,
                     type_of(base).unit);
}

struct section compare_subtract(const struct pair *pair) {
    const struct section *now = &pair->now, *base = &pair->base;
    require_one_unit(now, base);
    const struct profile_shape *own = &now->profile->shape, *other = &base->profile->shape;
    struct profile_shape shape = {.period_type = own->period_type,
                                  .default_type = type_of(now).type};
    for (size_t column = 0; column < own->value_count; column++)
        if (find_type(other, own->values[column]) < other->value_count)
            shape.values[shape.value_count++] = own->values[column];
    struct section difference = *now;
    difference.profile = profile_create(now->profile->allocator, &shape);
    difference.column = find_type(&shape, type_of(now));
    difference.total = base->total;
    add_side(difference.profile, now->profile, false);
    add_side(difference.profile, base->profile, true);
    return difference;
}

// The same change, for a part of each side.
static struct change change_of(struct change change, struct noise_part now,
                               struct noise_part base) {
    change.now = now.amount;
    change.base = base.amount;
    change.now_variance = noise_variance(&change.now_noise, now);
    change.base_variance = noise_variance(&change.base_noise, base);
    return change;
}

struct change compare_totals(const struct pair *pair) {
    require_one_unit(&pair->now, &pair->base);
    struct change change = {.now_noise = noise_of(&pair->now), .base_noise = noise_of(&pair->base)};
    return change_of(change, noise_total(&change.now_noise), noise_total(&change.base_noise));
}

double compare_margin(const struct change *change, double factor) {
    return 2 * poisson_square_root(change->now_variance + factor * factor * change->base_variance);
}

static struct amount spell(const struct change *change, double amount) {
    return amount_format((int64_t)greater(lesser(amount, 0x1p62), -0x1p62),
                         type_of(change->now_noise.section).unit);
}

void compare_write_change(struct buffer *out, const struct change *change) {
    escape_line(out, type_of(change->now_noise.section).type);
    if (change->base > 0) {
        double factor = change->now / change->base;
        double margin = 100 * compare_margin(change, factor) / change->base;
        buffer_format(out, " %+.1f%%", 100 * (factor - 1));
        if (margin >= 0.05)
            buffer_format(out, " ±%.1f%%", margin);
    }
    buffer_format(out, " (%s to %s)", spell(change, change->base).text,
                  spell(change, change->now).text);
}

enum { FLAT, CUM, NOW = 0, BASE };

struct suspect {
    const char *name;
    struct noise_part parts[2][2]; // by FLAT or CUM, and by NOW or BASE
};

struct suspects {
    struct intern names; // suspect N has name N + 1
    struct suspect *items;
    size_t capacity;
};

static void add_suspects(struct suspects *suspects, const struct noise *noise, int side,
                         bool by_line) {
    enum { AMOUNTS, VARIANCES };
    const struct profile *profile = noise->section->profile;
    struct profile copy = copy_samples(profile);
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
            uint32_t number = intern_add(&suspects->names, row->name);
            allocator_reserve(copy.allocator, &suspects->items, &suspects->capacity, number,
                              sizeof *suspects->items);
            struct suspect *suspect = &suspects->items[number - 1];
            suspect->name = row->name;
            for (int sum = FLAT; sum <= CUM; sum++) {
                double value = (double)(sum == FLAT ? row->flat : row->cum);
                if (column == AMOUNTS)
                    suspect->parts[sum][side].amount = value;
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
// clear the square root of 4 + 2 ln n standard errors, which chance does as seldom as one clears 2.
static double find_margins_to_clear(const struct suspects *suspects, int sum, double least) {
    size_t count = 0;
    for (size_t i = 0; i < suspects->names.count; i++)
        count += suspects->items[i].parts[sum][NOW].amount >= least;
    double logarithm = 0.7 * (63 - __builtin_clzll(count | 1));
    return poisson_square_root(4 + 2 * logarithm) / 2;
}

static bool stands_out(const struct change *total, const struct suspect *suspect, int sum,
                       double least, double margins) {
    struct change change = change_of(*total, suspect->parts[sum][NOW], suspect->parts[sum][BASE]);
    double growth = growth_of(suspect, sum);
    return growth >= least && growth > margins * compare_margin(&change, 1);
}

static void write_cause(struct buffer *out, const struct change *total,
                        const struct suspect *suspect, int sum) {
    buffer_append_text(out, "  ");
    escape_line(out, suspect->name);
    buffer_format(out, "%s grew by %s, from %s to %s\n", sum == CUM ? ", with its callees," : "",
                  spell(total, growth_of(suspect, sum)).text,
                  spell(total, suspect->parts[sum][BASE].amount).text,
                  spell(total, suspect->parts[sum][NOW].amount).text);
}

static int compare_growth(const void *left, const void *right, void *context) {
    (void)context;
    return SORT_ORDER(growth_of(right, FLAT), growth_of(left, FLAT));
}

// For growth that is spread over many functions: the narrowest caller that has most of it. One that
// has nearly everything, as main does, says nothing.
static const struct suspect *find_caller(const struct suspects *suspects,
                                         const struct change *total) {
    double least = (total->now - total->base) / 2, size = 0.9 * total->now;
    double margins = find_margins_to_clear(suspects, CUM, least);
    const struct suspect *found = NULL;
    for (size_t i = 0; i < suspects->names.count; i++) {
        const struct suspect *suspect = &suspects->items[i];
        if (suspect->parts[CUM][NOW].amount < size &&
            stands_out(total, suspect, CUM, least, margins)) {
            found = suspect;
            size = suspect->parts[CUM][NOW].amount;
        }
    }
    return found;
}

void compare_write_causes(struct buffer *out, const struct change *change, bool by_line) {
    struct suspects suspects = {.names = {out->allocator, .longest = 3 * PROFILE_LONGEST_TEXT}};
    add_suspects(&suspects, &change->now_noise, NOW, by_line);
    add_suspects(&suspects, &change->base_noise, BASE, by_line);
    sort(out->allocator, suspects.items, suspects.names.count, sizeof *suspects.items,
         compare_growth, NULL);
    double growth = change->now - change->base, least = LEAST_CAUSE * growth, explained = 0;
    double margins = find_margins_to_clear(&suspects, FLAT, least);
    for (size_t i = 0, count = 0; i < suspects.names.count && count < MOST_CAUSES; i++) {
        if (stands_out(change, &suspects.items[i], FLAT, least, margins)) {
            write_cause(out, change, &suspects.items[i], FLAT);
            explained += growth_of(&suspects.items[i], FLAT);
            count++;
        }
    }
    const struct suspect *caller = explained < growth / 2 ? find_caller(&suspects, change) : NULL;
    if (caller)
        write_cause(out, change, caller, CUM);
    else if (explained == 0)
        buffer_append_text(out, "  No one function's growth stands out from sampling error.\n");
}

void compare_write(struct buffer *out, const struct pair *pair, struct top_options options) {
    struct change change = compare_totals(pair);
    buffer_append_text(out, "Change from the base: ");
    compare_write_change(out, &change);
    buffer_append_text(out, "\n");
    if (change.now - change.base > compare_margin(&change, 1))
        compare_write_causes(out, &change, options.by_line);
    struct section difference = compare_subtract(pair);
    options.column = difference.column;
    options.total = difference.total;
    struct top top = top_build(difference.profile, &options);
    top_write_comments(out, difference.profile);
    if (top.left_out)
        buffer_format(out, "Showing %zu of %zu rows.\n", top.count, top.count + top.left_out);
    if (top.count || (change.now == 0 && change.base == 0))
        top_write_rows(out, &top);
    else
        buffer_append_text(out, "No function has changed.\n");
}
