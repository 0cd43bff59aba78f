// Messages concatenate, so the profile is packed as many small ones, each with a single item. A
// sample brings along whatever it is the first to use, so the file can be ended after any sample.
#include "encoder/pprof.h"

#include "encoder/comments.h"
#include "encoder/gzip.h"
#include "shim/support/hash.h"
#include "shim/support/intern.h"
#include "shim/support/table.h"

#include <profile.pb-c.h>

enum { BYTES_BEFORE_COMPRESSING = 16 << 10 };

// The most that each item takes, besides the text of its strings.
enum {
    SAMPLE_BYTES = 64, // with its values
    LABEL_BYTES = 40,
    FRAME_BYTES = 4,
    LOCATION_BYTES = 32,
    LINE_BYTES = 80, // with its function
    MAPPING_BYTES = 72,
    ENDING_BYTES = 512, // the sample types, and the location and the comment of `[other stacks]`
    // A sample of `[other stacks]`, with a process's name.
    OTHER_STACKS_BYTES = 160,
};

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
    bool is_for_member;
    size_t size; // of all that has been packed

    struct intern strings;
    struct mapping_use *mappings; // by the profile's number
    uint32_t *location_ids;       // likewise
    uint32_t mapping_count, location_count;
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
    size_t size = wire__profile__get_packed_size(piece);
    writer->size += size;
    struct buffer *packed = writer->packed;
    uint8_t *end = (uint8_t *)buffer_reserve(packed, size);
    if (end)
        buffer_resize(packed, packed->size + wire__profile__pack(piece, end));
    if (writer->gzip && packed->size >= BYTES_BEFORE_COMPRESSING)
        flush(writer);
}

// Memory that lasts until the next call.
static void *scratch(struct writer *writer, size_t count, size_t item_size) {
    return buffer_reserve(&writer->scratch, count * item_size);
}

static void write_string(struct writer *writer, const char *text) {
    pack(writer, PIECE(.n_strings = 1, .strings = (char **)&text));
}

static uint32_t string(struct writer *writer, const char *text) {
    size_t known = writer->strings.count;
    uint32_t number = intern_add(&writer->strings, text);
    if (number > known)
        write_string(writer, intern_text(&writer->strings, number));
    return number;
}

static Wire__ValueType value_type(struct writer *writer, struct profile_value_type type) {
    Wire__ValueType wire = WIRE__VALUE_TYPE__INIT;
    wire.type = string(writer, type.type);
    wire.unit = string(writer, type.unit);
    return wire;
}

static void write_sample_types(struct writer *writer) {
    const struct profile *profile = writer->profile;
    for (size_t i = 0; i < profile->shape.value_count; i++) {
        Wire__ValueType type = value_type(writer, profile->shape.values[i]), *item = &type;
        pack(writer, PIECE(.n_sample_types = 1, .sample_types = &item));
    }
}

static void write_head(struct writer *writer) {
    const struct profile *profile = writer->profile;
    for (size_t i = 0; i < profile->shape.value_count; i++)
        value_type(writer, profile->shape.values[i]);
    Wire__ValueType period_type = value_type(writer, profile->shape.period_type);
    pack(writer, PIECE(.time_nanos = profile->time_nanos, .duration_nanos = profile->duration_nanos,
                       .period_type = &period_type, .period = profile->period,
                       .default_sample_type = string(writer, profile->shape.default_type)));
}

static void write_comment(struct writer *writer, const char *text) {
    int64_t comment = string(writer, text);
    pack(writer, PIECE(.n_comments = 1, .comments = &comment));
}

// The leader gets each subject by itself, to list it once with those of other processes.
static void write_comments(struct writer *writer, const struct profile *profile) {
    for (size_t i = 0; i < profile->comment_count; i++) {
        const struct comment *parts = &profile->comment_parts[i];
        size_t count = writer->is_for_member && !parts->process_count ? parts->subject_count : 0;
        if (count == 0)
            write_comment(writer, profile->comments[i]);
        for (size_t subject = 0; subject < count; subject++) {
            struct buffer line = {.allocator = writer->allocator};
            buffer_format(&line, "%s" PROFILE_ABOUT "%s", parts->subjects[subject], parts->text);
            write_comment(writer, buffer_text(&line));
        }
    }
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

// A mapping is written last, when its flags are known. Its strings are written now.
static struct mapping_use *use_mapping(struct writer *writer, uint32_t number) {
    struct mapping_use *use = &writer->mappings[number];
    if (number && !use->id) {
        use->id = ++writer->mapping_count;
        string(writer, writer->profile->mappings[number - 1].path);
        string(writer, writer->profile->mappings[number - 1].build_id);
    }
    return use;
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
    if (!writer->is_for_member && wanted->name == wanted->system_name && strpbrk(line->name, "<("))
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
    write_function(writer, wanted, id);
    return id;
}

static void write_location(struct writer *writer, const struct profile_location *location,
                           uint32_t id) {
    Wire__Line *lines = scratch(writer, location->line_count, sizeof *lines + sizeof(void *));
    if (!lines)
        return;
    Wire__Location wire = WIRE__LOCATION__INIT, *item = &wire;
    wire.id = id;
    struct mapping_use *use = use_mapping(writer, location->mapping);
    use->lacks_functions |= location->line_count == 0;
    wire.mapping = use->id;
    wire.address = location->address;
    wire.function_offset = writer->is_for_member ? location->function_offset : 0;
    wire.n_lines = location->line_count;
    wire.lines = (void *)(lines + location->line_count);
    for (size_t i = 0; i < location->line_count; i++) {
        lines[i] = (Wire__Line)WIRE__LINE__INIT;
        lines[i].function = function_id(writer, &location->lines[i]);
        lines[i].line = location->lines[i].line;
        wire.lines[i] = &lines[i];
        use->has_files |= location->lines[i].file[0] != '\0';
        use->has_lines |= location->lines[i].line != 0;
    }
    pack(writer, PIECE(.n_locations = 1, .locations = &item));
}

static void write_sample(struct writer *writer, const struct profile_sample *sample) {
    for (size_t i = 0; i < sample->depth; i++) {
        uint32_t number = sample->locations[i], *id = &writer->location_ids[number];
        if (!*id)
            write_location(writer, &writer->profile->locations[number - 1],
                           *id = ++writer->location_count);
    }
    Wire__Sample wire = WIRE__SAMPLE__INIT, *item = &wire;
    Wire__Label *labels = scratch(writer, 1,
                                  sample->label_count * (sizeof *labels + sizeof(void *)) +
                                      sample->depth * sizeof *wire.locations);
    if (!labels)
        return;
    wire.locations = (void *)(labels + sample->label_count);
    wire.labels = (void *)(wire.locations + sample->depth);
    wire.n_locations = sample->depth;
    for (size_t i = 0; i < sample->depth; i++)
        wire.locations[i] = writer->location_ids[sample->locations[i]];
    wire.values = (int64_t *)sample->values;
    wire.n_values = writer->profile->shape.value_count;

    for (size_t i = 0; i < sample->label_count; i++) {
        labels[i] = (Wire__Label)WIRE__LABEL__INIT;
        labels[i].key = string(writer, sample->labels[i].key);
        labels[i].text = string(writer, sample->labels[i].text);
        labels[i].number = sample->labels[i].number;
        labels[i].unit = string(writer, sample->labels[i].unit);
        wire.labels[i] = &labels[i];
    }
    wire.n_labels = sample->label_count;
    pack(writer, PIECE(.n_samples = 1, .samples = &item));
}

// The most that writing this sample can add to the file.
static size_t most_bytes_of(const struct writer *writer, const struct profile_sample *sample) {
    size_t bytes = SAMPLE_BYTES + sample->depth * FRAME_BYTES;
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &sample->labels[i];
        bytes += LABEL_BYTES + strlen(label->key) + strlen(label->text ? label->text : "") +
                 strlen(label->unit ? label->unit : "");
    }
    for (size_t i = 0; i < sample->depth; i++) {
        if (writer->location_ids[sample->locations[i]])
            continue;
        const struct profile_location *location =
            &writer->profile->locations[sample->locations[i] - 1];
        bytes += LOCATION_BYTES;
        if (location->mapping && !writer->mappings[location->mapping].id) {
            const struct profile_mapping *mapping =
                &writer->profile->mappings[location->mapping - 1];
            bytes += MAPPING_BYTES + strlen(mapping->path) + strlen(mapping->build_id);
        }
        for (size_t j = 0; j < location->line_count; j++) {
            const struct profile_line *line = &location->lines[j];
            bytes +=
                LINE_BYTES + strlen(line->name) + strlen(line->system_name) + strlen(line->file);
        }
    }
    return bytes;
}

static size_t count_processes(const struct writer *writer) {
    struct table pids = {.allocator = writer->allocator};
    for (size_t i = 0; i < writer->profile->sample_count; i++) {
        const struct profile_label *pid = profile_find_label(&writer->profile->samples[i], "pid");
        table_put(&pids, pid ? (uint64_t)pid->number : 0);
    }
    return pids.count;
}

// Returns how many samples fitted.
static size_t write_samples(struct writer *writer, size_t most_samples, size_t most_bytes) {
    const struct profile *profile = writer->profile;
    size_t count = profile->sample_count, processes = count_processes(writer);
    if (count > most_samples)
        count = most_samples > processes ? most_samples - processes : 0;
    size_t reserved = ENDING_BYTES + processes * OTHER_STACKS_BYTES;
    for (size_t i = 0; i < count; i++) {
        const struct profile_sample *sample = &profile->samples[i];
        size_t committed = writer->size + reserved + (size_t)writer->mapping_count * MAPPING_BYTES;
        if (committed + most_bytes_of(writer, sample) > most_bytes)
            return i;
        write_sample(writer, sample);
        writer->allocator->pace();
    }
    return count;
}

// Adds up the samples from `first` on. The sums keep the labels that say whose they are, so that
// each process keeps its totals.
static void write_other_stacks(struct writer *writer, size_t first) {
    const struct profile *profile = writer->profile;
    struct profile *sums = profile_create(writer->allocator, &profile->shape);
    if (!sums)
        return;
    for (size_t i = first; i < profile->sample_count; i++) {
        struct profile_label labels[2];
        struct profile_sample sum = {.labels = labels};
        const struct profile_sample *sample = &profile->samples[i];
        memcpy(sum.values, sample->values, sizeof sum.values);
        for (size_t j = 0; j < sample->label_count && sum.label_count < 2; j++)
            if (strcmp(sample->labels[j].key, "pid") == 0 ||
                strcmp(sample->labels[j].key, "process") == 0)
                labels[sum.label_count++] = sample->labels[j];
        profile_add_sample(sums, &sum);
        allocator_pace_at(writer->allocator, i);
    }
    // No location of the profile's has the number 0.
    write_location(writer, &profile_other_stacks,
                   writer->location_ids[0] = ++writer->location_count);
    for (size_t i = 0; i < sums->sample_count; i++) {
        struct profile_sample sum = sums->samples[i];
        sum.locations = &(uint32_t){0};
        sum.depth = 1;
        write_sample(writer, &sum);
    }
    profile_admit_folding(sums, profile->sample_count - first, profile->sample_count);
    write_comments(writer, sums);
}

static void write_profile(struct writer *writer, size_t most_samples, size_t most_bytes) {
    const struct profile *profile = writer->profile;
    struct allocator *allocator = writer->packed->allocator;
    writer->allocator = writer->scratch.allocator = allocator;
    writer->strings = (struct intern){.allocator = allocator, .longest = PROFILE_LONGEST_TEXT};
    writer->mappings =
        allocator_array(allocator, profile->mapping_count + 1, sizeof *writer->mappings);
    writer->location_ids =
        allocator_array(allocator, profile->location_count + 1, sizeof *writer->location_ids);
    if (!writer->mappings || !writer->location_ids)
        return;
    write_string(writer, "");
    write_head(writer);
    use_mapping(writer, profile->mapping_count > 0);
    write_comments(writer, profile);
    size_t written = write_samples(writer, most_samples, most_bytes);
    if (written < profile->sample_count)
        write_other_stacks(writer, written);
    uint32_t *numbers = scratch(writer, writer->mapping_count + 1, sizeof *numbers);
    for (uint32_t number = 1; numbers && number <= profile->mapping_count; number++)
        numbers[writer->mappings[number].id] = number;
    for (uint32_t id = 1; numbers && id <= writer->mapping_count; id++)
        write_mapping(writer, &profile->mappings[numbers[id] - 1], &writer->mappings[numbers[id]]);
    // These come last, so that a profile that is cut short can't pass for a whole one.
    write_sample_types(writer);
}

void pprof_write(struct buffer *out, const struct profile *profile, size_t most_samples,
                 size_t most_bytes) {
    struct buffer packed = {.allocator = out->allocator};
    struct writer writer = {.profile = profile, .packed = &packed, .gzip = gzip_start(out)};
    if (!writer.gzip)
        return;
    write_profile(&writer, most_samples, most_bytes);
    flush(&writer);
    gzip_finish(writer.gzip);
}

void pprof_write_member(struct buffer *out, const struct profile *profile) {
    write_profile(&(struct writer){.profile = profile, .packed = out, .is_for_member = true},
                  SIZE_MAX, SIZE_MAX);
}
