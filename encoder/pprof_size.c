#include "encoder/pprof_size.h"

#include "encoder/support/hash.h"
#include "encoder/support/varint.h"

// The most that each thing takes in the file, apart from its strings and lists.
enum {
    HEAD_BYTES = 1024,
    MAPPING_BYTES = 64,
    STRING_BYTES = 7,
    SAMPLE_BYTES = 8,
    LABEL_BYTES = 15,
    LOCATION_BYTES = 24,
    LINE_BYTES = 12,
    FUNCTION_BYTES = 24,
};

static bool is_any(uint32_t id, const void *context) {
    (void)id;
    (void)context;
    return true;
}

// Hashes that collide are taken for one, which the slack in the sizes above bears.
static bool is_new_function(struct pprof_size *size, uint64_t hash) {
    return !index_find(&size->functions, hash, is_any, NULL) &&
           index_add(&size->functions, size->profile->allocator, hash, 1);
}

static void charge_string(struct pprof_size *size, const char *text) {
    size_t count = size->strings.count;
    if (intern_add(&size->strings, text) > count)
        size->bytes += STRING_BYTES + strlen(text);
}

static void charge_location(struct pprof_size *size, const struct profile_location *location) {
    size->locations++;
    size->bytes += LOCATION_BYTES + LINE_BYTES * location->line_count;
    for (size_t i = 0; i < location->line_count; i++) {
        struct profile_line function = location->lines[i];
        function.line = 0;
        if (is_new_function(size, hash_bytes(0, &function, sizeof function)))
            size->bytes += FUNCTION_BYTES;
        charge_string(size, function.name);
        charge_string(size, function.system_name);
        charge_string(size, function.file);
    }
}

void pprof_size_add_sample(struct pprof_size *size, const struct profile_sample *sample) {
    size->samples++;
    size->frames += sample->depth;
    size->bytes += SAMPLE_BYTES;
    for (size_t i = 0; i < size->profile->shape.value_count; i++)
        size->bytes +=
            size->takes_any_values ? VARINT_LARGEST : varint_size((uint64_t)sample->values[i]);
    for (size_t i = 0; i < sample->label_count; i++) {
        size->bytes += LABEL_BYTES + varint_size((uint64_t)sample->labels[i].number);
        charge_string(size, sample->labels[i].key);
        charge_string(size, sample->labels[i].text);
        charge_string(size, sample->labels[i].unit);
    }
    for (size_t i = 0; i < sample->depth; i++) {
        uint32_t id = sample->locations[i];
        if (!size->has_location[id])
            charge_location(size, &size->profile->locations[id - 1]);
        size->has_location[id] = true;
    }
}

void pprof_size_add_other(struct pprof_size *size, size_t bytes) {
    size->samples++;
    size->bytes += bytes;
}

bool pprof_size_prepare(struct pprof_size *size, const struct profile *profile,
                        bool takes_any_values) {
    *size = (struct pprof_size){.profile = profile, .takes_any_values = takes_any_values};
    size->has_location =
        allocator_array(profile->allocator, profile->location_count + 1, sizeof(bool));
    return size->has_location;
}

void pprof_size_restart(struct pprof_size *size) {
    const struct profile *profile = size->profile;
    size->samples = size->frames = size->locations = 0;
    size->bytes = HEAD_BYTES + MAPPING_BYTES * profile->mapping_count;
    size->strings =
        (struct intern){.allocator = profile->allocator, .longest = PROFILE_LONGEST_TEXT};
    index_clear(&size->functions);
    memset(size->has_location, 0, profile->location_count + 1);
    for (size_t i = 0; i < profile->mapping_count; i++) {
        charge_string(size, profile->mappings[i].path);
        charge_string(size, profile->mappings[i].build_id);
    }
    for (size_t i = 0; i < profile->comment_count; i++)
        charge_string(size, profile->comments[i]);
}

size_t pprof_size_bytes(const struct pprof_size *size) {
    return size->bytes + size->frames * varint_size(size->locations + 1);
}
