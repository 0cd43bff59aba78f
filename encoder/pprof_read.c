// Each field of the outer message is unpacked by itself into a small fixed space, so no input can
// make protobuf-c take much memory, or run long between paces. Fields refer to each other, so the
// input is read in several passes.
#include "encoder/pprof.h"

#include "shim/support/varint.h"

#include <profile.pb-c.h>
#include <stdalign.h>
#include <string.h>

enum {
    LARGEST_PIECE = 2 * PROFILE_LONGEST_TEXT,
    PIECE_SPACE = 128 << 10,
    DEEPEST = 4096, // frames of a sample, and lines of a location
    // A few bytes can refer to a long string, which is then hashed. This bounds that work.
    TEXT_PER_INPUT_BYTE = 256,
};

enum { WIRE_VARINT = 0, WIRE_SIZED = 2, WIRE_TYPE_BITS = 3 };

// The fields of Profile that are taken in each pass, as bits by their numbers.
enum {
    SAMPLES = 1 << 2,
    MAPPINGS = 1 << 3,
    LOCATIONS = 1 << 4,
    FUNCTIONS = 1 << 5,
    STRINGS = 1 << 6,
    COMMENTS = 1 << 13,
    HEAD = 1 << 1 | 1 << 9 | 1 << 10 | 1 << 11 | 1 << 12 | 1 << 14,
    LAST_FIELD = 14,
};

// From the input's numbers, which count from 1, to the profile's.
struct ids {
    uint32_t *items;
    size_t count, capacity;
};

struct function {
    int64_t name, system_name, file, start_line;
};

struct reader {
    struct allocator *allocator;
    const uint8_t *start, *end;
    bool is_malformed;
    size_t text_allowance;

    struct profile head;
    struct profile *profile;
    const char **strings;
    size_t string_count, string_capacity;
    struct function *functions;
    size_t function_count, function_capacity;
    struct ids mappings, locations;

    struct profile_line lines[DEEPEST];
    uint32_t stack[DEEPEST];
    size_t space_used;
    alignas(max_align_t) char space[PIECE_SPACE];
};

static bool require(struct reader *reader, bool condition) {
    reader->is_malformed |= !condition;
    return condition;
}

static void *take_space(void *context, size_t size) {
    struct reader *reader = context;
    if (size > PIECE_SPACE - reader->space_used)
        return NULL;
    void *block = reader->space + reader->space_used;
    reader->space_used += (size + alignof(max_align_t) - 1) & -alignof(max_align_t);
    return block;
}

static void leave_space(void *context, void *block) {
    (void)context;
    (void)block;
}

static const char *string(struct reader *reader, int64_t number) {
    if (!require(reader, (uint64_t)number < reader->string_count))
        return "";
    size_t length = strlen(reader->strings[number]);
    if (!require(reader, length <= reader->text_allowance))
        return "";
    reader->text_allowance -= length;
    return reader->strings[number];
}

static void add_id(struct reader *reader, struct ids *ids, uint64_t theirs, uint32_t ours) {
    if (require(reader, theirs == ids->count + 1) &&
        allocator_reserve(reader->allocator, &ids->items, &ids->capacity, theirs, sizeof ours))
        ids->items[ids->count++] = ours;
}

static uint32_t find_id(struct reader *reader, const struct ids *ids, uint64_t theirs) {
    return require(reader, theirs - 1 < ids->count) ? ids->items[theirs - 1] : 0;
}

static void read_string(struct reader *reader, const char *text) {
    if (require(reader, reader->string_count > 0 || !*text) &&
        allocator_reserve(reader->allocator, &reader->strings, &reader->string_capacity,
                          reader->string_count + 1, sizeof *reader->strings))
        reader->strings[reader->string_count++] =
            *text ? allocator_text(reader->allocator, text, strlen(text)) : "";
}

static void read_function(struct reader *reader, const Wire__Function *wire) {
    if (require(reader, wire->id == reader->function_count + 1) &&
        allocator_reserve(reader->allocator, &reader->functions, &reader->function_capacity,
                          wire->id, sizeof *reader->functions))
        reader->functions[reader->function_count++] =
            (struct function){wire->name, wire->system_name, wire->file, wire->start_line};
}

static struct profile_value_type value_type(struct reader *reader, const Wire__ValueType *wire) {
    return (struct profile_value_type){string(reader, wire->type), string(reader, wire->unit)};
}

static void read_head(struct reader *reader, const Wire__Profile *piece) {
    struct profile *head = &reader->head;
    if (piece->n_sample_types && require(reader, head->shape.value_count < PROFILE_MAX_VALUES))
        head->shape.values[head->shape.value_count++] = value_type(reader, piece->sample_types[0]);
    if (piece->period_type)
        head->shape.period_type = value_type(reader, piece->period_type);
    if (piece->default_sample_type)
        head->shape.default_type = string(reader, piece->default_sample_type);
    if (piece->period)
        head->period = piece->period;
    if (piece->time_nanos)
        head->time_nanos = piece->time_nanos;
    if (piece->duration_nanos)
        head->duration_nanos = piece->duration_nanos;
}

static void read_mapping(struct reader *reader, const Wire__Mapping *wire) {
    struct profile_mapping mapping = {wire->start, wire->limit, wire->offset,
                                      string(reader, wire->path), string(reader, wire->build_id)};
    add_id(reader, &reader->mappings, wire->id, profile_add_mapping(reader->profile, &mapping));
}

static void read_location(struct reader *reader, const Wire__Location *wire) {
    if (!require(reader, wire->n_lines <= DEEPEST))
        return;
    for (size_t i = 0; i < wire->n_lines; i++) {
        if (!require(reader, wire->lines[i]->function - 1 < reader->function_count))
            return;
        const struct function *function = &reader->functions[wire->lines[i]->function - 1];
        reader->lines[i] = (struct profile_line){
            string(reader, function->name), string(reader, function->system_name),
            string(reader, function->file), wire->lines[i]->line, function->start_line};
    }
    struct profile_location location = {
        wire->mapping ? find_id(reader, &reader->mappings, wire->mapping) : 0, wire->address,
        wire->function_offset, reader->lines, wire->n_lines};
    add_id(reader, &reader->locations, wire->id, profile_add_location(reader->profile, &location));
}

static void read_sample(struct reader *reader, const Wire__Sample *wire) {
    if (!require(reader, wire->n_locations <= DEEPEST && wire->n_labels <= PROFILE_MAX_LABELS &&
                             wire->n_values == reader->profile->shape.value_count))
        return;
    struct profile_label labels[PROFILE_MAX_LABELS];
    struct profile_sample sample = {reader->stack, wire->n_locations, {0}, labels, wire->n_labels};
    for (size_t i = 0; i < wire->n_locations; i++)
        reader->stack[i] = find_id(reader, &reader->locations, wire->locations[i]);
    for (size_t i = 0; i < wire->n_values; i++)
        sample.values[i] = wire->values[i];
    for (size_t i = 0; i < wire->n_labels; i++) {
        const Wire__Label *label = wire->labels[i];
        labels[i] = (struct profile_label){string(reader, label->key),
                                           label->text ? string(reader, label->text) : NULL,
                                           label->number, string(reader, label->unit)};
    }
    profile_add_sample(reader->profile, &sample);
}

// A piece is one field, so at most one of these is there.
static void read_piece(struct reader *reader, const Wire__Profile *piece) {
    if (piece->n_strings)
        read_string(reader, piece->strings[0]);
    if (piece->n_functions)
        read_function(reader, piece->functions[0]);
    if (piece->n_mappings)
        read_mapping(reader, piece->mappings[0]);
    if (piece->n_locations)
        read_location(reader, piece->locations[0]);
    if (piece->n_samples)
        read_sample(reader, piece->samples[0]);
    for (size_t i = 0; i < piece->n_comments; i++)
        profile_add_comment(reader->profile, "%s", string(reader, piece->comments[i]));
    read_head(reader, piece);
}

// Moves `*next` past a field and gives its number, or 0 if it is malformed.
static uint64_t skip_field(const uint8_t **next, const uint8_t *end) {
    uint64_t tag, value;
    if (!varint_read(next, end, &tag) || !varint_read(next, end, &value))
        return 0;
    uint64_t type = tag & ((1 << WIRE_TYPE_BITS) - 1);
    if (type == WIRE_SIZED && value <= LARGEST_PIECE && value <= (size_t)(end - *next))
        *next += value;
    else if (type != WIRE_VARINT)
        return 0;
    return tag >> WIRE_TYPE_BITS;
}

static bool read_fields(struct reader *reader, unsigned fields) {
    ProtobufCAllocator space = {take_space, leave_space, reader};
    const uint8_t *next = reader->start;
    for (size_t step = 0; next < reader->end; step++) {
        const uint8_t *start = next;
        uint64_t number = skip_field(&next, reader->end);
        if (require(reader, number != 0) && number <= LAST_FIELD && (fields >> number & 1)) {
            reader->space_used = 0;
            Wire__Profile *piece = wire__profile__unpack(&space, (size_t)(next - start), start);
            if (require(reader, piece != NULL))
                read_piece(reader, piece);
        }
        if (reader->is_malformed || reader->allocator->failed)
            return false;
        allocator_pace_at(reader->allocator, step);
    }
    return true;
}

struct profile *pprof_read(struct allocator *allocator, const void *bytes, size_t size) {
    if (size == 0 || size > PPROF_LARGEST_INPUT)
        return NULL;
    struct reader *reader = allocator_array(allocator, 1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->allocator = allocator;
    reader->start = bytes;
    reader->end = reader->start + size;
    reader->text_allowance = TEXT_PER_INPUT_BYTE * size;
    if (!read_fields(reader, STRINGS | FUNCTIONS) || !read_fields(reader, HEAD) ||
        reader->head.shape.value_count == 0)
        return NULL;

    struct profile *profile = reader->profile = profile_create(allocator, &reader->head.shape);
    if (!profile || !read_fields(reader, MAPPINGS | COMMENTS) || !read_fields(reader, LOCATIONS) ||
        !read_fields(reader, SAMPLES))
        return NULL;
    profile->period = reader->head.period;
    profile->time_nanos = reader->head.time_nanos;
    profile->duration_nanos = reader->head.duration_nanos;
    return profile;
}
