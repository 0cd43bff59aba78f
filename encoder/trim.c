#include "encoder/trim.h"

#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "shim/support/hash.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

enum {
    MADE_UP_ADDRESS = 0xfff,
    MADE_UP_ROW_BYTES = 160, // the most that one takes in the file
    COMMENT_BYTES = 320,     // with the made-up row's names
};

static const struct profile_line made_up_line = {"[other stacks]", "", "", 0, 0};

struct row {
    uint32_t sample;
    float share;
};

static bool fits_whole(const struct profile *profile, struct trim_limits limits) {
    struct pprof_meter *meter = pprof_meter_start(profile->allocator, profile);
    if (!meter || profile->sample_count > limits.samples)
        return false;
    for (size_t i = 0; i < profile->sample_count; i++) {
        pprof_meter_add(meter, &profile->samples[i]);
        allocator_pace_at(profile->allocator, i);
    }
    struct pprof_size size = pprof_meter_add(meter, NULL);
    return size.samples + size.names <= limits.bytes;
}

static double magnitude(int64_t value) {
    return value < 0 ? -(double)value : (double)value;
}

bool trim_weighs_column(const struct profile_shape *shape, size_t column) {
    return column + 1 == shape->value_count || strcmp(shape->values[column].unit, "count") != 0;
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct row *first = left, *second = right;
    int order = SORT_ORDER(second->share, first->share);
    return order ? order : SORT_ORDER(first->sample, second->sample);
}

static void rank(const struct profile *profile, struct row *rows) {
    for (uint32_t i = 0; i < profile->sample_count; i++)
        rows[i].sample = i;
    for (size_t column = 0; column < profile->shape.value_count; column++) {
        double total = 0;
        for (size_t i = 0; i < profile->sample_count; i++)
            total += magnitude(profile->samples[i].values[column]);
        if (total == 0 || !trim_weighs_column(&profile->shape, column))
            continue;
        for (size_t i = 0; i < profile->sample_count; i++) {
            float share = (float)(magnitude(profile->samples[i].values[column]) / total);
            if (rows[i].share < share)
                rows[i].share = share;
        }
    }
    sort(profile->allocator, rows, profile->sample_count, sizeof *rows, larger_first, NULL);
}

// A made-up row keeps the labels that say whose it is, so that each process keeps its totals.
static size_t process_labels(const struct profile_sample *sample,
                             struct profile_label labels[PROFILE_MAX_LABELS]) {
    static const char *const keys[] = {"pid", "process"};
    size_t count = 0;
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const struct profile_label *label = profile_find_label(sample, keys[i]);
        if (label)
            labels[count++] = *label;
    }
    return count;
}

static size_t count_processes(const struct profile *profile) {
    struct table seen = {.allocator = profile->allocator};
    for (size_t i = 0; i < profile->sample_count; i++) {
        struct profile_label labels[PROFILE_MAX_LABELS];
        size_t count = process_labels(&profile->samples[i], labels);
        table_put(&seen, hash_bytes(0, labels, count * sizeof *labels));
        allocator_pace_at(profile->allocator, i);
    }
    return seen.count;
}

// How many of the rows fit. They are written in this order, so the meter is exact.
static size_t count_kept(const struct profile *profile, const struct row *rows,
                         struct trim_limits limits) {
    struct pprof_meter *meter = pprof_meter_start(profile->allocator, profile);
    size_t processes = count_processes(profile), kept = 0;
    for (; meter && kept < profile->sample_count && kept + processes < limits.samples; kept++) {
        struct pprof_size size = pprof_meter_add(meter, &profile->samples[rows[kept].sample]);
        if (size.samples + size.names + processes * MADE_UP_ROW_BYTES + COMMENT_BYTES >
            limits.bytes)
            break;
        allocator_pace_at(profile->allocator, kept);
    }
    return kept;
}

void trim_add_comment(struct profile *profile, size_t folded, size_t total) {
    profile_add_comment(profile,
                        "%zu of %zu stacks are counted under %s, to keep the profile within its "
                        "size limit. Totals are exact.",
                        folded, total, made_up_line.name);
}

static const struct profile *fold(const struct profile *profile, const struct row *rows,
                                  size_t kept) {
    struct profile *result = profile_create(profile->allocator, &profile->shape);
    struct profile largest = *profile;
    largest.sample_count = kept;
    largest.samples = allocator_array(profile->allocator, kept + 1, sizeof *largest.samples);
    if (!result || !largest.samples)
        return NULL;
    for (size_t i = 0; i < kept; i++)
        largest.samples[i] = profile->samples[rows[i].sample];
    trim_add_comment(result, profile->sample_count - kept, profile->sample_count);
    merge_add(result, &largest, NULL);
    result->drop_frames = profile->drop_frames;

    uint32_t location = profile_add_location(
        result, &(struct profile_location){
                    .address = MADE_UP_ADDRESS, .lines = &made_up_line, .line_count = 1});
    for (size_t i = kept; i < profile->sample_count; i++) {
        const struct profile_sample *sample = &profile->samples[rows[i].sample];
        struct profile_label labels[PROFILE_MAX_LABELS];
        struct profile_sample made_up = {&location, 1, {0}, labels, process_labels(sample, labels)};
        memcpy(made_up.values, sample->values, sizeof made_up.values);
        profile_add_sample(result, &made_up);
        allocator_pace_at(profile->allocator, i);
    }
    return result;
}

const struct profile *trim_profile(const struct profile *profile, struct trim_limits limits) {
    struct allocator *allocator = profile->allocator;
    const struct profile *result = profile;
    if (!fits_whole(profile, limits)) {
        struct row *rows = allocator_array(allocator, profile->sample_count + 1, sizeof *rows);
        if (!rows)
            return NULL;
        rank(profile, rows);
        result = fold(profile, rows, count_kept(profile, rows, limits));
    }
    return allocator->failed ? NULL : result;
}
