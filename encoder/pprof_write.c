// Messages concatenate, so the profile is packed as many small ones, each with a single item.
#include "encoder/pprof.h"

#include "encoder/gzip.h"
#include "encoder/support/hash.h"
#include "encoder/support/intern.h"

#include <profile.pb-c.h>

enum { BYTES_BEFORE_COMPRESSING = 16 << 10 };

struct function {
    uint32_t name, system_name, file, unused;
    int64_t start_line;
};

struct mapping_use {
    uint32_t id; // in the output, or 0
    bool lacks_functions, has_files, has_lines;
};

struct writer {
    const struct profile *profile;
    struct allocator *allocator;
    struct buffer *packed;
    struct gzip *gzip; // takes what is packed; NULL for a member

    struct intern strings;
    struct mapping_use *mappings; // by the profile's number
    uint32_t *location_ids;       // likewise
    struct function *functions;
    size_t function_count, function_capacity;
    struct index function_index;
    struct function wanted;
    struct buffer scratch;
};

#define PIECE(...)                                                                                 \
    (&(Wire__Profile){PROTOBUF_C_MESSAGE_INIT(&wire__profile__descriptor), __VA_ARGS__})

static void flush(struct writer *writer) {
    gzip_write(writer->gzip, writer->packed->bytes, writer->packed->size);
    buffer_resize(writer->packed, 0);
}

static void pack(struct writer *writer, const Wire__Profile *piece) {
    struct buffer *packed = writer->packed;
    uint8_t *end = (uint8_t *)buffer_reserve(packed, wire__profile__get_packed_size(piece));
    if (end)
        buffer_resize(packed, packed->size + wire__profile__pack(piece, end));
    if (writer->gzip && packed->size >= BYTES_BEFORE_COMPRESSING)
        flush(writer);
}

// Room that lasts until the next call.
static void *scratch(struct writer *writer, size_t count, size_t item_size) {
    return buffer_reserve(&writer->scratch, count * item_size);
}

static uint32_t string(struct writer *writer, const char *text) {
    return intern_add(&writer->strings, text);
}

static Wire__ValueType value_type(struct writer *writer, struct profile_value_type type) {
    Wire__ValueType wire = WIRE__VALUE_TYPE__INIT;
    wire.type = string(writer, type.type);
    wire.unit = string(writer, type.unit);
    return wire;
}

static void write_head(struct writer *writer) {
    const struct profile *profile = writer->profile;
    for (size_t i = 0; i < profile->shape.value_count; i++) {
        Wire__ValueType type = value_type(writer, profile->shape.values[i]), *item = &type;
        pack(writer, PIECE(.n_sample_types = 1, .sample_types = &item));
    }
    int64_t comments[PROFILE_MAX_COMMENTS];
    for (size_t i = 0; i < profile->comment_count; i++)
        comments[i] = string(writer, profile->comments[i]);
    Wire__ValueType period_type = value_type(writer, profile->shape.period_type);
    pack(writer, PIECE(.time_nanos = profile->time_nanos, .duration_nanos = profile->duration_nanos,
                       .period_type = &period_type, .period = profile->period,
                       .n_comments = profile->comment_count, .comments = comments,
                       .default_sample_type = string(writer, profile->shape.default_type)));
}

static void note_mapping_use(struct mapping_use *use, const struct profile_location *location) {
    use->id = 1;
    use->lacks_functions |= location->line_count == 0;
    for (size_t i = 0; i < location->line_count; i++) {
        use->has_files |= location->lines[i].file[0] != '\0';
        use->has_lines |= location->lines[i].line != 0;
    }
}

// Numbers what the samples use, in the profile's order and without gaps.
static void number_used(struct writer *writer) {
    const struct profile *profile = writer->profile;
    for (size_t i = 0; i < profile->sample_count; i++) {
        for (size_t frame = 0; frame < profile->samples[i].depth; frame++)
            writer->location_ids[profile->samples[i].locations[frame]] = 1;
        allocator_pace_at(writer->allocator, i);
    }
    uint32_t count = 0;
    for (size_t id = 1; id <= profile->location_count; id++) {
        const struct profile_location *location = &profile->locations[id - 1];
        if (!writer->location_ids[id])
            continue;
        writer->location_ids[id] = ++count;
        if (location->mapping)
            note_mapping_use(&writer->mappings[location->mapping], location);
    }
    count = 0;
    for (size_t id = 1; id <= profile->mapping_count; id++)
        if (id == 1 || writer->mappings[id].id)
            writer->mappings[id].id = ++count;
}

static void write_sample(struct writer *writer, const struct profile_sample *sample) {
    Wire__Sample wire = WIRE__SAMPLE__INIT, *item = &wire;
    wire.locations = scratch(writer, sample->depth, sizeof *wire.locations);
    if (!wire.locations)
        return;
    wire.n_locations = sample->depth;
    for (size_t i = 0; i < sample->depth; i++)
        wire.locations[i] = writer->location_ids[sample->locations[i]];
    wire.values = (int64_t *)sample->values;
    wire.n_values = writer->profile->shape.value_count;

    Wire__Label labels[PROFILE_MAX_LABELS], *label_items[PROFILE_MAX_LABELS];
    for (size_t i = 0; i < sample->label_count; i++) {
        labels[i] = (Wire__Label)WIRE__LABEL__INIT;
        labels[i].key = string(writer, sample->labels[i].key);
        labels[i].text = string(writer, sample->labels[i].text);
        labels[i].number = sample->labels[i].number;
        labels[i].unit = string(writer, sample->labels[i].unit);
        label_items[i] = &labels[i];
    }
    wire.labels = label_items;
    wire.n_labels = sample->label_count;
    pack(writer, PIECE(.n_samples = 1, .samples = &item));
}

static void write_mapping(struct writer *writer, const struct profile_mapping *mapping,
                          const struct mapping_use *use) {
    Wire__Mapping wire = WIRE__MAPPING__INIT, *item = &wire;
    wire.id = use->id;
    wire.start = mapping->start;
    wire.limit = mapping->limit;
    wire.offset = mapping->offset;
    wire.path = string(writer, mapping->path);
    wire.build_id = string(writer, mapping->build_id);
    wire.has_functions = !use->lacks_functions;
    wire.has_filenames = use->has_files;
    // Lines and inlined calls come from the same debug information.
    wire.has_line_numbers = wire.has_inline_frames = use->has_lines;
    pack(writer, PIECE(.n_mappings = 1, .mappings = &item));
}

static bool function_matches(uint32_t id, const void *context) {
    const struct writer *writer = context;
    return memcmp(&writer->functions[id - 1], &writer->wanted, sizeof writer->wanted) == 0;
}

static uint32_t function_id(struct writer *writer, const struct profile_line *line) {
    struct function *wanted = &writer->wanted;
    wanted->name = string(writer, line->name);
    wanted->system_name = string(writer, line->system_name);
    wanted->file = string(writer, line->file);
    wanted->start_line = line->start_line;
    // pprof takes equal names for raw ones, and cuts anything in brackets out of them.
    if (writer->gzip && wanted->name == wanted->system_name && strpbrk(line->name, "<("))
        wanted->system_name = 0;

    uint64_t hash = hash_bytes(0, wanted, sizeof *wanted);
    uint32_t id = index_find(&writer->function_index, hash, function_matches, writer);
    if (id)
        return id;
    id = (uint32_t)writer->function_count + 1;
    if (!allocator_reserve(writer->allocator, &writer->functions, &writer->function_capacity, id,
                           sizeof *wanted) ||
        !index_add(&writer->function_index, writer->allocator, hash, id))
        return 0;
    writer->functions[writer->function_count++] = *wanted;
    return id;
}

static void write_location(struct writer *writer, const struct profile_location *location,
                           uint32_t id) {
    Wire__Line *lines = scratch(writer, location->line_count, sizeof *lines + sizeof(void *));
    if (!lines)
        return;
    Wire__Location wire = WIRE__LOCATION__INIT, *item = &wire;
    wire.id = id;
    wire.mapping = writer->mappings[location->mapping].id;
    wire.address = location->address;
    wire.function_offset = writer->gzip ? 0 : location->function_offset;
    wire.n_lines = location->line_count;
    wire.lines = (void *)(lines + location->line_count);
    for (size_t i = 0; i < location->line_count; i++) {
        lines[i] = (Wire__Line)WIRE__LINE__INIT;
        lines[i].function = function_id(writer, &location->lines[i]);
        lines[i].line = location->lines[i].line;
        wire.lines[i] = &lines[i];
    }
    pack(writer, PIECE(.n_locations = 1, .locations = &item));
}

static void write_function(struct writer *writer, const struct function *function, size_t id) {
    Wire__Function wire = WIRE__FUNCTION__INIT, *item = &wire;
    wire.id = id;
    wire.name = function->name;
    wire.system_name = function->system_name;
    wire.file = function->file;
    wire.start_line = function->start_line;
    pack(writer, PIECE(.n_functions = 1, .functions = &item));
}

static void write_profile(struct writer *writer) {
    const struct profile *profile = writer->profile;
    struct allocator *allocator = writer->allocator = writer->packed->allocator;
    writer->strings = (struct intern){.allocator = allocator, .longest = PROFILE_LONGEST_TEXT};
    writer->scratch.allocator = allocator;
    writer->mappings =
        allocator_array(allocator, profile->mapping_count + 1, sizeof *writer->mappings);
    writer->location_ids =
        allocator_array(allocator, profile->location_count + 1, sizeof *writer->location_ids);
    if (!writer->mappings || !writer->location_ids)
        return;

    number_used(writer);
    write_head(writer);
    for (size_t i = 0; i < profile->sample_count; i++) {
        write_sample(writer, &profile->samples[i]);
        allocator_pace_at(allocator, i);
    }
    for (size_t id = 1; id <= profile->mapping_count; id++)
        if (writer->mappings[id].id)
            write_mapping(writer, &profile->mappings[id - 1], &writer->mappings[id]);
    for (size_t id = 1; id <= profile->location_count; id++) {
        if (writer->location_ids[id])
            write_location(writer, &profile->locations[id - 1], writer->location_ids[id]);
        allocator_pace_at(allocator, id);
    }
    for (size_t id = 1; id <= writer->function_count; id++) {
        write_function(writer, &writer->functions[id - 1], id);
        allocator_pace_at(allocator, id);
    }
    for (uint32_t number = 0; number <= writer->strings.count; number++) {
        char *item = (char *)intern_text(&writer->strings, number);
        pack(writer, PIECE(.n_strings = 1, .strings = &item));
        allocator_pace_at(allocator, number);
    }
}

void pprof_write(struct buffer *out, const struct profile *profile) {
    struct buffer packed = {.allocator = out->allocator};
    struct writer writer = {.profile = profile, .packed = &packed, .gzip = gzip_start(out)};
    if (!writer.gzip)
        return;
    write_profile(&writer);
    flush(&writer);
    gzip_finish(writer.gzip);
}

void pprof_write_member(struct buffer *out, const struct profile *profile) {
    write_profile(&(struct writer){.profile = profile, .packed = out});
}
