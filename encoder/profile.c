#include "encoder/profile.h"

#include "shim/support/hash.h"
#include "shim/support/intern.h"

// The hash index and the capacity of one of the profile's arrays.
struct array_index {
    struct index index;
    size_t capacity;
};

struct profile_tables {
    struct intern strings;
    struct array_index mappings, locations, samples;
    struct profile_line *lines;   // of the location being added
    struct profile_label *labels; // of the sample being added
    size_t line_capacity, label_capacity;
};

// An item whose strings are already the profile's own, so that they compare by address.
struct query {
    const struct profile *profile;
    const void *item;
};

const char *profile_keep_text(struct profile *profile, const char *text) {
    struct intern *strings = &profile->tables->strings;
    return intern_text(strings, intern_add(strings, text));
}

static const char *keep_optional(struct profile *profile, const char *text) {
    return text && *text ? profile_keep_text(profile, text) : NULL;
}

static struct profile_value_type keep_type(struct profile *profile,
                                           struct profile_value_type type) {
    return (struct profile_value_type){profile_keep_text(profile, type.type),
                                       profile_keep_text(profile, type.unit)};
}

static const void *keep_array(struct profile *profile, const void *items, size_t count,
                              size_t item_size) {
    void *copy = count ? allocator_array(profile->allocator, count, item_size) : NULL;
    return copy ? memcpy(copy, items, count * item_size) : NULL;
}

static bool same_bytes(const void *left, const void *right, size_t size) {
    return size == 0 || memcmp(left, right, size) == 0;
}

// Makes space for item number `count + 1`, which the caller then stores.
static bool extend(struct profile *profile, struct array_index *indexed, void *array, size_t count,
                   size_t item_size, uint64_t hash) {
    return allocator_reserve(profile->allocator, array, &indexed->capacity, count + 1, item_size) &&
           index_add(&indexed->index, profile->allocator, hash, (uint32_t)count + 1);
}

struct profile *profile_create(struct allocator *allocator, const struct profile_shape *shape) {
    struct profile *profile = allocator_array(allocator, 1, sizeof *profile);
    struct profile_tables *tables = allocator_array(allocator, 1, sizeof *tables);
    if (!profile || !tables)
        return NULL;
    profile->allocator = allocator;
    profile->tables = tables;
    tables->strings = (struct intern){.allocator = allocator, .longest = PROFILE_LONGEST_TEXT};
    profile->shape.value_count = shape->value_count;
    for (size_t i = 0; i < shape->value_count; i++)
        profile->shape.values[i] = keep_type(profile, shape->values[i]);
    profile->shape.period_type = keep_type(profile, shape->period_type);
    profile->shape.default_type = keep_optional(profile, shape->default_type);
    return profile;
}

static bool mapping_matches(uint32_t id, const void *context) {
    const struct query *query = context;
    return same_bytes(&query->profile->mappings[id - 1], query->item,
                      sizeof(struct profile_mapping));
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping) {
    struct array_index *indexed = &profile->tables->mappings;
    struct profile_mapping kept = *mapping;
    kept.path = profile_keep_text(profile, mapping->path);
    kept.build_id = profile_keep_text(profile, mapping->build_id);
    uint64_t hash = hash_bytes(0, &kept, sizeof kept);
    uint32_t id =
        index_find(&indexed->index, hash, mapping_matches, &(struct query){profile, &kept});
    if (id ||
        !extend(profile, indexed, &profile->mappings, profile->mapping_count, sizeof kept, hash))
        return id;
    profile->mappings[profile->mapping_count++] = kept;
    return (uint32_t)profile->mapping_count;
}

static bool location_matches(uint32_t id, const void *context) {
    const struct query *query = context;
    const struct profile_location *old = &query->profile->locations[id - 1], *sought = query->item;
    return old->mapping == sought->mapping && old->address == sought->address &&
           old->line_count == sought->line_count &&
           same_bytes(old->lines, sought->lines, sought->line_count * sizeof *sought->lines);
}

static struct profile_line keep_line(struct profile *profile, const struct profile_line *line) {
    return (struct profile_line){
        profile_keep_text(profile, line->name), profile_keep_text(profile, line->system_name),
        profile_keep_text(profile, line->file), line->line, line->start_line};
}

uint32_t profile_add_location(struct profile *profile, const struct profile_location *location) {
    struct profile_tables *tables = profile->tables;
    if (location->mapping > profile->mapping_count ||
        !allocator_reserve(profile->allocator, &tables->lines, &tables->line_capacity,
                           location->line_count, sizeof *tables->lines))
        return 0;
    for (size_t i = 0; i < location->line_count; i++)
        tables->lines[i] = keep_line(profile, &location->lines[i]);
    struct profile_location kept = *location;
    kept.lines = tables->lines;
    uint64_t hash = hash_bytes(hash_word(hash_word(0, kept.mapping), kept.address), kept.lines,
                               kept.line_count * sizeof *kept.lines);
    uint32_t id = index_find(&tables->locations.index, hash, location_matches,
                             &(struct query){profile, &kept});
    if (id)
        return id;
    kept.lines = keep_array(profile, kept.lines, kept.line_count, sizeof *kept.lines);
    if ((kept.line_count && !kept.lines) ||
        !extend(profile, &tables->locations, &profile->locations, profile->location_count,
                sizeof kept, hash))
        return 0;
    profile->locations[profile->location_count++] = kept;
    return (uint32_t)profile->location_count;
}

void profile_set_lines(struct profile *profile, struct profile_location *location,
                       const struct profile_line *lines, size_t count) {
    struct profile_line *kept = allocator_array(profile->allocator, count, sizeof *kept);
    for (size_t i = 0; kept && i < count; i++)
        kept[i] = keep_line(profile, &lines[i]);
    location->lines = kept;
    location->line_count = kept ? count : 0;
}

static bool sample_matches(uint32_t id, const void *context) {
    const struct query *query = context;
    const struct profile_sample *old = &query->profile->samples[id - 1], *sought = query->item;
    return old->depth == sought->depth && old->label_count == sought->label_count &&
           same_bytes(old->locations, sought->locations,
                      sought->depth * sizeof *sought->locations) &&
           same_bytes(old->labels, sought->labels, sought->label_count * sizeof *sought->labels);
}

// A label of empty text is left out, since the format can't tell it from the number 0.
static size_t keep_labels(struct profile *profile, const struct profile_sample *sample,
                          struct profile_label *kept) {
    size_t count = 0;
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &sample->labels[i];
        if (!label->text)
            kept[count++] =
                (struct profile_label){profile_keep_text(profile, label->key), NULL, label->number,
                                       keep_optional(profile, label->unit)};
        else if (*label->text)
            kept[count++] =
                (struct profile_label){profile_keep_text(profile, label->key),
                                       profile_keep_text(profile, label->text), 0, NULL};
    }
    return count;
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample) {
    for (size_t i = 0; i < sample->depth; i++)
        if (sample->locations[i] == 0 || sample->locations[i] > profile->location_count)
            return;
    struct profile_tables *tables = profile->tables;
    if (!allocator_reserve(profile->allocator, &tables->labels, &tables->label_capacity,
                           sample->label_count, sizeof *tables->labels))
        return;
    struct array_index *indexed = &tables->samples;
    struct profile_label *labels = tables->labels;
    struct profile_sample kept = {.locations = sample->locations,
                                  .depth = sample->depth,
                                  .labels = labels,
                                  .label_count = keep_labels(profile, sample, labels)};
    uint64_t hash = hash_bytes(hash_bytes(0, kept.locations, kept.depth * sizeof *kept.locations),
                               labels, kept.label_count * sizeof *labels);
    size_t id = index_find(&indexed->index, hash, sample_matches, &(struct query){profile, &kept});
    if (!id) {
        kept.locations = keep_array(profile, kept.locations, kept.depth, sizeof *kept.locations);
        kept.labels = keep_array(profile, labels, kept.label_count, sizeof *labels);
        if ((kept.depth && !kept.locations) || (kept.label_count && !kept.labels) ||
            !extend(profile, indexed, &profile->samples, profile->sample_count, sizeof kept, hash))
            return;
        profile->samples[profile->sample_count++] = kept;
        id = profile->sample_count;
    }
    int64_t *values = profile->samples[id - 1].values;
    for (size_t i = 0; i < profile->shape.value_count; i++)
        values[i] = profile_sum(values[i], sample->values[i]);
}

const struct profile_location profile_other_stacks = {
    .address = 0xfff,
    .lines = &(const struct profile_line){"[other stacks]", "", "", 0, 0},
    .line_count = 1,
};

void profile_admit_folding(struct profile *profile, size_t folded, size_t total) {
    profile_add_comment(profile,
                        "%zu of %zu stacks are counted under %s, to keep the profile within its "
                        "size limit. Totals are exact.",
                        folded, total, profile_other_stacks.lines->name);
}

int profile_find_column(const struct profile *profile, const char *name) {
    int count = (int)profile->shape.value_count;
    if (!name || !*name)
        name = profile->shape.default_type;
    if (!name)
        return count - 1;
    for (int column = 0; column < count; column++)
        if (strcmp(name, profile->shape.values[column].type) == 0 ||
            (name[0] == '0' + column && !name[1]))
            return column;
    return -1;
}

int64_t profile_total(const struct profile *profile, size_t column) {
    int64_t total = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        int64_t value = profile->samples[i].values[column];
        total = profile_sum(total, value < 0 ? -value : value);
    }
    return total;
}

const struct profile_label *profile_find_label(const struct profile_sample *sample,
                                               const char *key) {
    for (size_t i = 0; i < sample->label_count; i++)
        if (strcmp(sample->labels[i].key, key) == 0)
            return &sample->labels[i];
    return NULL;
}
