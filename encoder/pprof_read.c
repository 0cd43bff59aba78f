// Reads the wire format in place: protobuf-c would unpack a message whole, with no bound on its
// memory and no pause. Fields refer to each other and come in any order, so there are several
// passes. encoder/profile.proto has the numbers of the fields.
#include "encoder/pprof.h"

#include "shim/support/table.h"
#include "shim/support/varint.h"

#include <string.h>

enum {
    // The most frames or labels of a sample, and lines of a location.
    MEMBERS_LONGEST_LIST = 4096,
    FILES_LONGEST_LIST = 1 << 20,
    // A few bytes can refer to a long string or to many inlined lines. These bound that work.
    TEXT_PER_INPUT_BYTE = 256,
    FILES_SPARE_TEXT = 1 << 30,
    COMMENT_AS_TEXT = 512,
    LINE_AS_TEXT = 4,
};

enum { VARINT = 0, FIXED_64 = 1, SIZED = 2, FIXED_32 = 5, WIRE_TYPE_BITS = 3 };

// clang-format off
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, DROP_FRAMES, KEEP_FRAMES, TIME,
       DURATION, PERIOD_TYPE, PERIOD, COMMENT, DEFAULT_TYPE };
// clang-format on
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LOCATION_LINE = 4, LOCATION_FUNCTION_OFFSET = 1000 };

struct span {
    const uint8_t *next, *end;
};

struct field {
    uint64_t number, type;
    uint64_t value;    // of a varint
    struct span bytes; // of the varint itself, or what a size covers
};

// From the ids of the input to numbers of ours. Ids that count from 1 need no hashing.
struct ids {
    uint32_t *counted;
    size_t count, capacity;
    struct table others;
};

struct function {
    uint64_t id, name, system_name, file, start_line;
};

struct reader {
    struct allocator *allocator;
    struct pprof_file *file;
    struct span input;
    size_t longest_list, text_allowance, steps;

    struct profile *profile;
    uint64_t head[DEFAULT_TYPE + 1]; // the plain numbers of Profile
    struct profile_value_type period_type, *types;
    size_t type_count, type_capacity;
    size_t first_column; // the index of the profile's first among those
    const char **strings;
    size_t string_count, string_capacity;
    struct function *functions;
    size_t function_count, function_capacity;
    struct ids function_ids, mappings, locations;

    // Of the item that is being read.
    struct profile_line *lines;
    uint32_t *stack;
    struct profile_label *labels;
    size_t line_capacity, stack_capacity, label_capacity;
};

static const char damaged[] = "is damaged, or is not a pprof file";
static const char cut_short[] = "is cut short, or is not a pprof file";
static const char dangling[] = "is cut short or damaged: it refers to something that it lacks";

// False from the first problem on.
static bool require(struct reader *reader, bool condition, const char *problem) {
    if (!condition && !reader->file->problem)
        reader->file->problem = problem;
    return !reader->file->problem && !reader->allocator->failed;
}

// Makes space for one more item in a list of a sample or a location.
static bool extend(struct reader *reader, void *list, size_t *capacity, size_t count, size_t size) {
    return require(reader, count < reader->longest_list,
                   "is too large: a sample has over a million frames or labels") &&
           (count < *capacity ||
            allocator_reserve(reader->allocator, list, capacity, count + 1, size));
}

// False at the end of the message, and after any problem.
static bool next_field(struct reader *reader, struct span *message, struct field *field) {
    if (message->next == message->end)
        return false;
    uint64_t tag, size = 0;
    bool is_whole = varint_read(&message->next, message->end, &tag);
    *field = (struct field){tag >> WIRE_TYPE_BITS, tag & ((1 << WIRE_TYPE_BITS) - 1),
                            .bytes.next = message->next};
    if (field->type == VARINT) {
        is_whole &= varint_read(&message->next, message->end, &field->value);
    } else if (field->type == SIZED) {
        is_whole &= varint_read(&message->next, message->end, &size);
        field->bytes.next = message->next;
    } else if (require(reader, field->type == FIXED_64 || field->type == FIXED_32, damaged)) {
        size = field->type == FIXED_64 ? sizeof(uint64_t) : sizeof(uint32_t);
    }
    if (!require(reader, is_whole && size <= (size_t)(message->end - message->next), cut_short))
        return false;
    field->bytes.end = message->next += size;
    allocator_pace_at(reader->allocator, reader->steps++);
    return require(reader, field->number != 0, damaged);
}

static uint64_t number_of(struct reader *reader, const struct field *field) {
    return require(reader, field->type == VARINT, damaged) ? field->value : 0;
}

static struct span bytes_of(struct reader *reader, const struct field *field) {
    return require(reader, field->type == SIZED, damaged) ? field->bytes : (struct span){0};
}

// Takes one number from a repeated field, packed or not.
static bool next_number(struct reader *reader, struct field *field, uint64_t *number) {
    return field->bytes.next < field->bytes.end &&
           require(reader,
                   (field->type == VARINT || field->type == SIZED) &&
                       varint_read(&field->bytes.next, field->bytes.end, number),
                   damaged);
}

// Reads a message whose first fields are plain numbers into a struct of those, in order.
static void read_numbers(struct reader *reader, const struct field *outer, void *numbers,
                         size_t size) {
    memset(numbers, 0, size);
    struct span message = bytes_of(reader, outer);
    for (struct field field; next_field(reader, &message, &field);)
        if (field.number <= size / sizeof(uint64_t))
            ((uint64_t *)numbers)[field.number - 1] = number_of(reader, &field);
}

static bool spend(struct reader *reader, size_t text) {
    bool is_allowed = require(reader, text <= reader->text_allowance,
                              "is too large: it repeats long names, frames or comments too often");
    reader->text_allowance -= is_allowed ? text : 0;
    return is_allowed;
}

static const char *string(struct reader *reader, uint64_t number) {
    return require(reader, number < reader->string_count, dangling) &&
                   spend(reader, strlen(reader->strings[number]))
               ? reader->strings[number]
               : "";
}

// 0 if there is no such id.
static uint32_t find_id(const struct ids *ids, uint64_t theirs) {
    if (theirs - 1 < ids->count)
        return ids->counted[theirs - 1];
    const uint32_t *ours = table_find(&ids->others, theirs);
    return ours ? *ours : 0;
}

static void add_id(struct reader *reader, struct ids *ids, uint64_t theirs, uint32_t ours) {
    if (!require(reader, theirs && !find_id(ids, theirs),
                 "is damaged: an id is missing, or is used twice"))
        return;
    ids->others.allocator = reader->allocator;
    uint32_t *slot = NULL;
    if (theirs != ids->count + 1)
        slot = table_put(&ids->others, theirs);
    else if (allocator_reserve(reader->allocator, &ids->counted, &ids->capacity, theirs,
                               sizeof ours))
        slot = &ids->counted[ids->count++];
    if (slot)
        *slot = ours;
}

// One byte past the longest text is enough for the profile to cut it and mark the cut. A NUL
// becomes a byte that is not UTF-8, which the profile replaces.
static void read_string(struct reader *reader, struct span bytes) {
    size_t length = (size_t)(bytes.end - bytes.next);
    length = length > PROFILE_LONGEST_TEXT ? PROFILE_LONGEST_TEXT + 1 : length;
    if (!require(reader, reader->string_count > 0 || length == 0, damaged) ||
        !allocator_reserve(reader->allocator, &reader->strings, &reader->string_capacity,
                           reader->string_count + 1, sizeof *reader->strings))
        return;
    char *text = length ? allocator_array(reader->allocator, length + 1, 1) : NULL;
    for (size_t i = 0; text && i < length; i++)
        text[i] = (char)(bytes.next[i] ? bytes.next[i] : 0xff);
    reader->strings[reader->string_count++] = text ? text : "";
}

// Finds any break in the outer message, before the others could misname it.
static void read_first(struct reader *reader, struct field *field) {
    uint64_t number = field->number;
    if (number == STRING)
        read_string(reader, bytes_of(reader, field));
    else if (number > STRING && number <= DEFAULT_TYPE && number != PERIOD_TYPE &&
             number != COMMENT &&
             require(reader, number != TIME || !reader->head[TIME],
                     "is several profiles joined into one file: give each by itself"))
        reader->head[number] = number_of(reader, field);
}

static void read_function(struct reader *reader, const struct field *field) {
    if (!allocator_reserve(reader->allocator, &reader->functions, &reader->function_capacity,
                           reader->function_count + 1, sizeof *reader->functions))
        return;
    struct function *function = &reader->functions[reader->function_count++];
    read_numbers(reader, field, function, sizeof *function);
    add_id(reader, &reader->function_ids, function->id, (uint32_t)reader->function_count);
}

static struct profile_value_type read_type(struct reader *reader, const struct field *field) {
    struct {
        uint64_t type, unit;
    } wire;
    read_numbers(reader, field, &wire, sizeof wire);
    return (struct profile_value_type){string(reader, wire.type), string(reader, wire.unit)};
}

static void read_types_and_functions(struct reader *reader, struct field *field) {
    if (field->number == FUNCTION)
        read_function(reader, field);
    else if (field->number == PERIOD_TYPE)
        reader->period_type = read_type(reader, field);
    else if (field->number == SAMPLE_TYPE && extend(reader, &reader->types, &reader->type_capacity,
                                                    reader->type_count, sizeof *reader->types))
        reader->types[reader->type_count++] = read_type(reader, field);
}

static void read_mappings_and_comments(struct reader *reader, struct field *field) {
    if (field->number == MAPPING) {
        struct {
            uint64_t id, start, limit, offset, path, build_id;
        } wire;
        read_numbers(reader, field, &wire, sizeof wire);
        struct profile_mapping mapping = {wire.start, wire.limit, wire.offset,
                                          string(reader, wire.path), string(reader, wire.build_id)};
        add_id(reader, &reader->mappings, wire.id, profile_add_mapping(reader->profile, &mapping));
    }
    for (uint64_t number; field->number == COMMENT && next_number(reader, field, &number) &&
                          spend(reader, COMMENT_AS_TEXT);) {
        profile_add_comment(reader->profile, "%s", string(reader, number));
        allocator_pace_at(reader->allocator, reader->steps++);
    }
}

static struct profile_line read_line(struct reader *reader, const struct field *field) {
    struct {
        uint64_t function, line;
    } wire;
    read_numbers(reader, field, &wire, sizeof wire);
    uint32_t number = find_id(&reader->function_ids, wire.function);
    if (!require(reader, number != 0, dangling))
        return (struct profile_line){0};
    const struct function *function = &reader->functions[number - 1];
    return (struct profile_line){
        string(reader, function->name), string(reader, function->system_name),
        string(reader, function->file), (int64_t)wire.line, (int64_t)function->start_line};
}

// As in pprof, a mapping that is not there is no mapping.
static void read_location(struct reader *reader, struct field *outer) {
    if (outer->number != LOCATION)
        return;
    struct {
        uint64_t id, mapping, address;
    } wire;
    read_numbers(reader, outer, &wire, sizeof wire);
    struct profile_location location = {.mapping = find_id(&reader->mappings, wire.mapping),
                                        .address = wire.address};
    struct span message = bytes_of(reader, outer);
    for (struct field field; next_field(reader, &message, &field);) {
        if (field.number == LOCATION_FUNCTION_OFFSET && field.type == VARINT)
            location.function_offset = field.value;
        else if (field.number == LOCATION_LINE &&
                 extend(reader, &reader->lines, &reader->line_capacity, location.line_count,
                        sizeof *reader->lines))
            reader->lines[location.line_count++] = read_line(reader, &field);
    }
    location.lines = reader->lines;
    if (!reader->file->problem)
        add_id(reader, &reader->locations, wire.id,
               profile_add_location(reader->profile, &location));
}

static struct profile_label read_label(struct reader *reader, const struct field *field) {
    struct {
        uint64_t key, text, number, unit;
    } wire;
    read_numbers(reader, field, &wire, sizeof wire);
    return (struct profile_label){string(reader, wire.key),
                                  wire.text ? string(reader, wire.text) : NULL,
                                  (int64_t)wire.number, string(reader, wire.unit)};
}

static uint32_t find_frame(struct reader *reader, uint64_t id) {
    uint32_t number = find_id(&reader->locations, id);
    if (require(reader, number != 0, dangling))
        spend(reader, LINE_AS_TEXT * reader->profile->locations[number - 1].line_count);
    return number;
}

static void read_sample(struct reader *reader, struct field *outer) {
    if (outer->number != SAMPLE)
        return;
    struct profile_sample sample = {0};
    size_t values = 0;
    uint64_t number;
    struct span message = bytes_of(reader, outer);
    for (struct field field; next_field(reader, &message, &field);) {
        while (field.number == SAMPLE_LOCATION && next_number(reader, &field, &number) &&
               extend(reader, &reader->stack, &reader->stack_capacity, sample.depth,
                      sizeof *reader->stack))
            reader->stack[sample.depth++] = find_frame(reader, number);
        while (field.number == SAMPLE_VALUE && values <= reader->type_count &&
               next_number(reader, &field, &number))
            if (values++ - reader->first_column < PROFILE_MAX_VALUES)
                sample.values[values - 1 - reader->first_column] = (int64_t)number;
        if (field.number == SAMPLE_LABEL && extend(reader, &reader->labels, &reader->label_capacity,
                                                   sample.label_count, sizeof *reader->labels))
            reader->labels[sample.label_count++] = read_label(reader, &field);
    }
    sample.locations = reader->stack;
    sample.labels = reader->labels;
    if (require(reader, values == reader->type_count,
                "is damaged: a sample does not have one value for each sample type"))
        profile_add_sample(reader->profile, &sample);
}

static bool read_all(struct reader *reader, void (*take)(struct reader *, struct field *)) {
    struct span message = reader->input;
    for (struct field field; next_field(reader, &message, &field);)
        take(reader, &field);
    return require(reader, true, NULL);
}

static bool create_profile(struct reader *reader) {
    struct pprof_file *file = reader->file;
    struct profile_shape shape = {.period_type = reader->period_type,
                                  .default_type = string(reader, reader->head[DEFAULT_TYPE])};
    file->types = reader->types;
    file->type_count = reader->type_count;
    file->drop_frames = string(reader, reader->head[DROP_FRAMES]);
    file->keep_frames = string(reader, reader->head[KEEP_FRAMES]);
    if (!require(reader, reader->type_count > 0, cut_short))
        return false;
    if (file->choose_columns)
        reader->first_column = file->choose_columns(file, &shape.default_type);
    else if (!require(reader, reader->type_count <= PROFILE_MAX_VALUES, damaged))
        return false;
    for (size_t i = reader->first_column;
         i < reader->type_count && shape.value_count < PROFILE_MAX_VALUES; i++)
        shape.values[shape.value_count++] = reader->types[i];
    if (!(reader->profile = profile_create(reader->allocator, &shape)))
        return false;
    reader->profile->period = (int64_t)reader->head[PERIOD];
    reader->profile->time_nanos = (int64_t)reader->head[TIME];
    reader->profile->duration_nanos = (int64_t)reader->head[DURATION];
    return true;
}

static struct profile *read_profile(struct reader *reader, const uint8_t *bytes, size_t size) {
    if (!require(reader, size > 0, "is empty"))
        return NULL;
    reader->input = (struct span){bytes, bytes + size};
    reader->text_allowance += TEXT_PER_INPUT_BYTE * size;
    return read_all(reader, read_first) && read_all(reader, read_types_and_functions) &&
                   create_profile(reader) && read_all(reader, read_mappings_and_comments) &&
                   read_all(reader, read_location) && read_all(reader, read_sample)
               ? reader->profile
               : NULL;
}

struct profile *pprof_read(struct allocator *allocator, const void *bytes, size_t size) {
    struct reader reader = {allocator, &(struct pprof_file){0},
                            .longest_list = MEMBERS_LONGEST_LIST};
    return size <= PPROF_LARGEST_INPUT ? read_profile(&reader, bytes, size) : NULL;
}

struct profile *pprof_read_file(struct allocator *allocator, const void *bytes, size_t size,
                                struct pprof_file *file) {
    struct reader reader = {allocator, file, .longest_list = FILES_LONGEST_LIST,
                            .text_allowance = FILES_SPARE_TEXT};
    return require(&reader, size <= PPROF_LARGEST_FILE, "is too large: the limit is 256 MiB")
               ? read_profile(&reader, bytes, size)
               : NULL;
}
