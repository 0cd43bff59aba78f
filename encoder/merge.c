#include "encoder/merge.h"

#include "encoder/comments.h"

#include <string.h>

struct merge {
    struct profile *into;
    const struct profile *from;
    const struct merge_options *options;
    uint32_t *mappings, *locations; // from the numbers of `from` to those of `into`, or 0 as yet
    uint32_t *stack;
    struct profile_label *labels;
    size_t stack_capacity, label_capacity;
};

bool merge_fits(const struct profile_shape *left, const struct profile_shape *right) {
    if (left->value_count != right->value_count)
        return false;
    for (size_t i = 0; i < left->value_count; i++)
        if (strcmp(left->values[i].type, right->values[i].type) != 0 ||
            strcmp(left->values[i].unit, right->values[i].unit) != 0)
            return false;
    return true;
}

static uint32_t carry_mapping(struct merge *merge, uint32_t id) {
    if (id && !merge->mappings[id])
        merge->mappings[id] = profile_add_mapping(merge->into, &merge->from->mappings[id - 1]);
    return merge->mappings[id];
}

static uint32_t carry_location(struct merge *merge, uint32_t id) {
    if (!merge->locations[id]) {
        struct profile_location location = merge->from->locations[id - 1];
        location.mapping = carry_mapping(merge, location.mapping);
        merge->locations[id] = profile_add_location(merge->into, &location);
    }
    return merge->locations[id];
}

static void add_labels(const struct merge_options *options, struct profile_sample *sample,
                       struct profile_label *labels) {
    const struct profile_sample added = {.labels = options->labels,
                                         .label_count = options->label_count};
    size_t count = 0;
    for (size_t i = 0; i < sample->label_count; i++)
        if (!profile_find_label(&added, sample->labels[i].key))
            labels[count++] = sample->labels[i];
    for (size_t i = 0; i < added.label_count; i++)
        labels[count++] = added.labels[i];
    sample->labels = labels;
    sample->label_count = count;
}

static void carry_sample(struct merge *merge, struct profile_sample sample) {
    const struct merge_options *options = merge->options;
    if (!allocator_reserve(merge->into->allocator, &merge->stack, &merge->stack_capacity,
                           sample.depth, sizeof *merge->stack) ||
        !allocator_reserve(merge->into->allocator, &merge->labels, &merge->label_capacity,
                           sample.label_count + options->label_count, sizeof *merge->labels))
        return;
    for (size_t i = 0; i < sample.depth; i++)
        merge->stack[i] = carry_location(merge, sample.locations[i]);
    sample.locations = merge->stack;
    add_labels(options, &sample, merge->labels);
    profile_add_sample(merge->into, &sample);
}

bool merge_add(struct profile *into, const struct profile *from,
               const struct merge_options *options) {
    static const struct merge_options plain;
    if (!merge_fits(&into->shape, &from->shape))
        return false;
    struct merge merge = {
        .into = into,
        .from = from,
        .options = options ? options : &plain,
        .mappings = allocator_array(into->allocator, from->mapping_count + 1, sizeof(uint32_t)),
        .locations = allocator_array(into->allocator, from->location_count + 1, sizeof(uint32_t)),
    };
    if (!merge.mappings || !merge.locations)
        return true;

    if (into->period < from->period)
        into->period = from->period;
    if (!into->time_nanos)
        into->time_nanos = from->time_nanos;
    if (into->duration_nanos < from->duration_nanos)
        into->duration_nanos = from->duration_nanos;
    if (into->mapping_count == 0 && from->mapping_count > 0)
        carry_mapping(&merge, 1);
    for (size_t i = 0; i < from->sample_count; i++) {
        carry_sample(&merge, from->samples[i]);
        allocator_pace_at(into->allocator, i);
    }
    comments_copy(into, from, merge.options->name, merge.options->pid);
    return true;
}
