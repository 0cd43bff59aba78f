#include "shim/tool/compare/compare.h"

#include "encoder/escape.h"
#include "encoder/merge.h"
#include "shim/support/extremes.h"
#include "shim/support/poisson.h"
#include "shim/tool/compare/causes.h"
#include "shim/tool/message.h"

#include <string.h>

struct profile compare_copy_samples(const struct profile *profile) {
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
    struct profile copy = compare_copy_samples(side);
    copy.shape = sum->shape;
    for (size_t column = 0; column < sum->shape.value_count; column++) {
        size_t own = find_type(&side->shape, sum->shape.values[column]);
        for (size_t i = 0; i < copy.sample_count; i++) {
            int64_t value = side->samples[i].values[own];
            copy.samples[i].values[column] = is_base ? -value : value;
        }
    }
    static const struct profile_label label = {"pprof::base", .text = "true"};
    copy.comment_count = is_base ? 0 : copy.comment_count;
    merge_add(sum, &copy, &(struct merge_options){&label, .label_count = is_base});
}

// Those that say something more. One that starts with # is not for readers.
static void add_comments_of_base(struct profile *sum, const struct profile *base) {
    for (size_t i = 0; i < base->comment_count; i++) {
        const char *comment = profile_keep_text(sum, base->comments[i]);
        bool is_said = *comment == '#';
        for (size_t j = 0; j < sum->comment_count; j++)
            is_said |= sum->comments[j] == comment;
        if (!is_said)
            profile_add_comment(sum, "In the base: %s", comment);
    }
}

static void require_one_unit(const struct section *now, const struct section *base) {
    if (strcmp(section_type(now).unit, section_type(base).unit) != 0)
        message_fail("%s is in %s, and the base's is in %s", section_type(now).type,
                     section_type(now).unit, section_type(base).unit);
}

struct section compare_subtract(const struct pair *pair) {
    const struct section *now = &pair->now, *base = &pair->base;
    require_one_unit(now, base);
    const struct profile_shape *own = &now->profile->shape, *other = &base->profile->shape;
    struct profile_shape shape = {.period_type = own->period_type,
                                  .default_type = section_type(now).type};
    for (size_t column = 0; column < own->value_count; column++)
        if (find_type(other, own->values[column]) < other->value_count)
            shape.values[shape.value_count++] = own->values[column];
    struct section difference = *now;
    difference.profile = profile_create(now->profile->allocator, &shape);
    difference.column = find_type(&shape, section_type(now));
    difference.total = base->total;
    add_side(difference.profile, now->profile, false);
    add_side(difference.profile, base->profile, true);
    add_comments_of_base(difference.profile, base->profile);
    return difference;
}

struct change compare_parts(struct change change, struct noise_part now, struct noise_part base) {
    change.now = now.amount;
    change.base = base.amount;
    change.now_variance = noise_variance(&change.now_noise, now);
    change.base_variance = noise_variance(&change.base_noise, base);
    return change;
}

struct change compare_totals(const struct pair *pair) {
    require_one_unit(&pair->now, &pair->base);
    struct change change = {.now_noise = noise_of(&pair->now), .base_noise = noise_of(&pair->base)};
    if (!change.now_noise.counted || !change.base_noise.counted)
        change.now_noise.counted = change.base_noise.counted = 0;
    return compare_parts(change, noise_total(&change.now_noise), noise_total(&change.base_noise));
}

double compare_margin(const struct change *change, double factor) {
    return 2 * poisson_square_root(change->now_variance + factor * factor * change->base_variance);
}

struct amount compare_spell(const struct change *change, double amount) {
    return amount_format((int64_t)greater(lesser(amount, 0x1p62), -0x1p62),
                         section_type(change->now_noise.section).unit);
}

void compare_write_change(struct buffer *out, const struct change *change) {
    escape_line(out, section_type(change->now_noise.section).type);
    if (change->base > 0) {
        double factor = change->now / change->base;
        double margin = 100 * compare_margin(change, factor) / change->base;
        buffer_format(out, " %+.1f%%", 100 * (factor - 1));
        if (margin >= 0.05)
            buffer_format(out, " ±%.1f%%", margin);
    }
    buffer_format(out, " (%s to %s)", compare_spell(change, change->base).text,
                  compare_spell(change, change->now).text);
}

void compare_write(struct buffer *out, const struct pair *pair, struct top_options options) {
    struct change change = compare_totals(pair);
    buffer_append_text(out, "Change from the base: ");
    compare_write_change(out, &change);
    buffer_append_text(out, "\n");
    if (change.now - change.base > compare_margin(&change, 1))
        causes_write(out, &change, options.by_line);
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
