#include "shim/tool/compare/noise.h"

#include "encoder/comments.h"
#include "shim/base/config/settings.h"
#include "shim/support/extremes.h"
#include "shim/support/poisson.h"

#include <stdio.h>
#include <string.h>

// Python's duty cycle takes one window in 8, and may time them: see runtimes/python/duty_cycle.c.
// The objects of such a window are then all sampled or all missed. It begins only in a program that
// makes about this many a window.
enum { WINDOWS = 8, OBJECTS_IN_WINDOW = 150000, LARGEST_SMALL_OBJECT = 512 };

static double size_of(int64_t value) {
    return greater((double)value, -(double)value);
}

static double label_or(const struct profile_sample *sample, const char *key, double otherwise) {
    const struct profile_label *label = profile_find_label(sample, key);
    return label && label->number > 0 ? (double)label->number : otherwise;
}

static bool has_unit(const struct profile_shape *shape, size_t column, const char *unit) {
    return column < shape->value_count && strcmp(shape->values[column].unit, unit) == 0;
}

// Columns come in pairs, a count and then an amount. This gives the count's, or else `column`.
static size_t count_column(const struct profile_shape *shape, size_t column) {
    return !has_unit(shape, column, "count") && has_unit(shape, column - 1, "count") ? column - 1
                                                                                     : column;
}

// The budget raises a file's period to its mean rate, so the period then overstates the rate of the
// rows that it left alone.
static double usual_rate(const struct profile *profile) {
    for (size_t i = 0; i < profile->sample_count; i++)
        if (profile_find_label(&profile->samples[i], "one_in"))
            return lesser((double)profile->period, SETTINGS_DEFAULT_HEAP_RATE);
    return (double)profile->period;
}

static bool may_be_windowed(const struct profile_sample *sample) {
    return label_or(sample, "one_in", 1) >= WINDOWS &&
           label_or(sample, "bytes", 1) <= LARGEST_SMALL_OBJECT;
}

// A window that was picked stands for no more objects than all such rows have.
static double find_window(const struct profile *profile, size_t counts) {
    bool is_timed = false;
    for (size_t i = 0; i < profile->comment_count; i++)
        is_timed |= strstr(profile->comments[i], "small objects were sampled only part of") != NULL;
    double objects = 0;
    for (size_t i = 0; is_timed && i < profile->sample_count; i++)
        if (may_be_windowed(&profile->samples[i]))
            objects += size_of(profile->samples[i].values[counts]);
    return lesser(objects, WINDOWS * OBJECTS_IN_WINDOW);
}

struct counted noise_read_count(const char *comment) {
    struct counted own;
    comment = comment ? comment : "";
    // NOLINTNEXTLINE(cert-err34-c): a figure that is out of range will not match the samples.
    int count = sscanf(comment, PROFILE_COUNTED_BYTES, &own.bytes, &own.error, &own.sampled);
    return count == 3 ? own : (struct counted){0};
}

// The count is void if samples have been left out since. It is not believed if they contradict it:
// see profiles/memory/heap_count.h.
static struct noise take_count(struct noise noise) {
    enum { MOST_ERRORS = 5 };
    struct counted counted =
        noise_read_count(comments_find(noise.section->profile, PROFILE_COUNTED_START));
    noise.sampled = noise_total(&noise);
    noise.count_variance = (double)counted.error * (double)counted.error;
    double error = (double)counted.bytes - noise.sampled.amount;
    if (counted.bytes > 0 && counted.sampled > 0 &&
        (double)counted.sampled == noise.sampled.amount &&
        error * error <= MOST_ERRORS * MOST_ERRORS *
                             (noise_variance(&noise, noise.sampled) + noise.count_variance))
        noise.counted = (double)counted.bytes;
    return noise;
}

struct noise noise_of(const struct section *section) {
    const struct profile *profile = section->profile;
    const struct profile_shape *shape = &profile->shape;
    const char *type = section_type(section).type, *period = shape->period_type.unit;
    size_t counts = count_column(shape, section->column);
    if (strcmp(period, "bytes") == 0) {
        double rate = usual_rate(profile);
        bool is_bytes = has_unit(shape, section->column, "bytes");
        struct noise noise = {section, NOISE_MEMORY, is_bytes && rate > 1 ? rate : 0, rate,
                              .window = find_window(profile, counts)};
        return strcmp(type, "alloc_space") == 0 ? take_count(noise) : noise;
    }
    if (strcmp(type, "samples") == 0 || strcmp(type, "sample") == 0)
        return (struct noise){section, NOISE_TICKS, .step = 1};
    if (strstr(period, "seconds") || strcmp(type, "faults") == 0 || strcmp(type, "cpu") == 0) {
        double ticks = counts < section->column ? (double)profile_total(profile, counts) : 0;
        double step = ticks > 0 ? (double)profile_total(profile, section->column) / ticks : 0;
        if (has_unit(shape, section->column, period))
            step = greater(step, (double)profile->period);
        return (struct noise){section, NOISE_TICKS, .step = step};
    }
    bool is_paired = counts < section->column || strcmp(type, "contentions") == 0;
    return (struct noise){section, .kind = is_paired ? NOISE_DELAYS : NOISE_NONE};
}

// A block that was sampled with the chance p stands for 1/p blocks, with a variance of (1 - p)/p².
static double memory_variance(const struct noise *noise, const struct profile_sample *sample) {
    const struct profile_shape *shape = &noise->section->profile->shape;
    size_t column = noise->section->column, counts = count_column(shape, column);
    double amount = size_of(sample->values[column]), objects = size_of(sample->values[counts]);
    bool is_paired = has_unit(shape, counts + 1, "bytes") && objects > 0;
    double size = is_paired ? size_of(sample->values[counts + 1]) / objects : 1;
    size = label_or(sample, "bytes", greater(size, 1));
    double one_in = label_or(sample, "one_in", 1);
    double rate = one_in > 1 && noise->rate > 1 ? SETTINGS_DEFAULT_HEAP_RATE : noise->rate;
    double others = one_in / poisson_chance(size, rate) - 1;
    if (may_be_windowed(sample))
        others += noise->window * (WINDOWS - 1) / WINDOWS;
    return amount * (has_unit(shape, column, "bytes") ? size : 1) * others;
}

double noise_sample_variance(const struct noise *noise, const struct profile_sample *sample) {
    size_t column = noise->section->column;
    double amount = size_of(sample->values[column]);
    double events = size_of(sample->values[count_column(&noise->section->profile->shape, column)]);
    switch (noise->kind) {
    case NOISE_TICKS:
        return amount * noise->step;
    case NOISE_MEMORY:
        return memory_variance(noise, sample);
    case NOISE_DELAYS:
        return amount * amount / greater(events, 1) * label_or(sample, "one_in", 1);
    default:
        return 0;
    }
}

struct noise_part noise_total(const struct noise *noise) {
    const struct profile *profile = noise->section->profile;
    struct noise_part total = {0};
    for (size_t i = 0; i < profile->sample_count; i++) {
        total.amount += (double)profile->samples[i].values[noise->section->column];
        total.variance += noise_sample_variance(noise, &profile->samples[i]);
    }
    total.amount *= noise_scale(noise);
    return total;
}

// Ticks are binomial, so all of them together have no variance, except that each file's total is
// rounded at random to a whole tick. One more sample's is added, since a part with few samples, or
// none, is the least certain and would seem the most.
double noise_variance(const struct noise *noise, struct noise_part part) {
    if (noise->counted) {
        // A share is off by chance in the part, and by chance in the rest.
        double share = lesser(part.amount / noise->counted, 1), rest = 1 - share;
        return rest * rest * (part.variance + noise->step * noise->step) +
               share * share *
                   (greater(noise->sampled.variance - part.variance, 0) + noise->count_variance);
    }
    double whole = (double)noise->section->total;
    if (noise->kind == NOISE_TICKS && whole > 0) {
        double rounding = (double)noise->section->sum->programs * noise->step / 4 / whole;
        part.variance *= 1 - lesser(part.amount / whole, 1) * greater(1 - rounding, 0);
    }
    return part.variance + noise->step * noise->step;
}
