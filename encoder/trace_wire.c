#include "encoder/trace_wire.h"

#include "shim/support/hash.h"
#include "shim/support/varint.h"

// Each table's payload starts with its type, and each entry with the next number.
enum { BATCH = 1, STACKS = 2, STRINGS = 4, SAMPLES = 6, FREQUENCY = 8 };

// The reader's limits.
enum { LARGEST_PAYLOAD = 64 << 10, LONGEST_STRING = 1024 };

enum { FRAME_NUMBERS = 4, MAX_NUMBERS = 2 + FRAME_NUMBERS * TRACE_MAX_DEPTH };
enum { LARGEST_ENTRY = 1 + MAX_NUMBERS * VARINT_LARGEST, TICKS_A_SECOND = 1000000000 };

#define NO_THREAD UINT64_MAX

// The reader keeps one frame for each pc, so frames that have no address to themselves are told
// apart by bits that no address has.
#define MADE_UP_PC (UINT64_C(1) << 62)
enum { INLINED_PC_SHIFT = 54 };

const char trace_header[16] = "go 1.22 trace";

static const uint8_t ARGUMENT_COUNTS[] = {
    [TRACE_EVENT_PROC_START] = 2,    [TRACE_EVENT_PROC_STATUS] = 2, [TRACE_EVENT_GO_CREATE] = 3,
    [TRACE_EVENT_GO_START] = 2,      [TRACE_EVENT_GO_BLOCK] = 2,    [TRACE_EVENT_GO_UNBLOCK] = 3,
    [TRACE_EVENT_SYSCALL_BEGIN] = 2, [TRACE_EVENT_GO_STATUS] = 3,   [TRACE_EVENT_HEAP] = 1,
    [TRACE_EVENT_GO_LABEL] = 1,      [TRACE_EVENT_HEAP_GOAL] = 1,   [TRACE_EVENT_LOG] = 4,
    [TRACE_EVENT_GO_STOP] = 2,
};

static void append(struct buffer *out, uint8_t type, const uint64_t *numbers, size_t count) {
    uint8_t *start = (uint8_t *)buffer_reserve(out, 1 + count * VARINT_LARGEST), *next = start;
    if (!start)
        return;
    *next++ = type;
    for (size_t i = 0; i < count; i++)
        next = varint_write(next, numbers[i]);
    buffer_resize(out, out->size + (size_t)(next - start));
}

void trace_wire_flush(struct trace_wire *wire, struct trace_batch *batch, uint64_t thread) {
    struct buffer *payload = &batch->payload;
    if (payload->size == 0)
        return;
    append(wire->out, BATCH,
           (uint64_t[]){wire->generation, thread, batch->base_time, payload->size}, 4);
    buffer_append(wire->out, payload->bytes, payload->size);
    buffer_resize(payload, 0);
}

// Reserves space for any one entry. True if the batch is then empty.
static bool prepare(struct trace_wire *wire, struct trace_batch *batch, uint64_t thread) {
    if (batch->payload.size > LARGEST_PAYLOAD - LARGEST_ENTRY)
        trace_wire_flush(wire, batch, thread);
    if (batch->payload.size)
        return false;
    batch->payload.allocator = wire->out->allocator;
    batch->base_time = batch->last_time = wire->time;
    return true;
}

static void add_entry(struct trace_wire *wire, struct trace_batch *batch, uint8_t table,
                      const uint64_t *numbers, size_t count) {
    if (prepare(wire, batch, NO_THREAD))
        append(&batch->payload, table, NULL, 0);
    append(&batch->payload, table + 1, numbers, count);
}

void trace_wire_start(struct trace_wire *wire, struct buffer *out, uint64_t generation,
                      uint64_t time) {
    *wire = (struct trace_wire){
        .out = out,
        .generation = generation,
        .time = time,
        .strings = {.allocator = out->allocator, .longest = LONGEST_STRING},
        .stack_ids.allocator = out->allocator,
        .name_ids.allocator = out->allocator,
    };
    struct trace_batch batch = {0};
    prepare(wire, &batch, NO_THREAD);
    append(&batch.payload, FREQUENCY, (uint64_t[]){TICKS_A_SECOND}, 1);
    trace_wire_flush(wire, &batch, NO_THREAD);
    wire->time++;
}

void trace_wire_event(struct trace_wire *wire, struct trace_batch *batch, uint64_t thread,
                      enum trace_event type, const uint64_t arguments[4]) {
    prepare(wire, batch, thread);
    uint64_t numbers[] = {wire->time - batch->last_time, arguments[0], arguments[1], arguments[2],
                          arguments[3]};
    append(&batch->payload, type, numbers, 1 + ARGUMENT_COUNTS[type]);
    batch->last_time = wire->time++;
}

void trace_wire_sample(struct trace_wire *wire, uint64_t thread, uint64_t proc, uint64_t stack) {
    add_entry(wire, &wire->samples, SAMPLES, (uint64_t[]){wire->time, thread, proc, thread, stack},
              5);
    wire->time++;
}

uint64_t trace_wire_string(struct trace_wire *wire, const char *text) {
    return intern_add(&wire->strings, text);
}

static void make_up_frame(struct trace_wire *wire, uint64_t frame[FRAME_NUMBERS],
                          const char *name) {
    frame[0] = MADE_UP_PC | (hash_bytes(0, name, strlen(name)) & (MADE_UP_PC - 1));
    frame[1] = trace_wire_string(wire, name);
    frame[2] = frame[3] = 0;
}

uint64_t trace_wire_name(struct trace_wire *wire, const char *name) {
    uint32_t *id = table_put(&wire->name_ids, trace_wire_string(wire, name));
    if (id && !*id) {
        uint64_t numbers[2 + FRAME_NUMBERS] = { *id = ++wire->last_stack_id, 1};
        make_up_frame(wire, numbers + 2, name);
        add_entry(wire, &wire->stack_batch, STACKS, numbers, 2 + FRAME_NUMBERS);
    }
    return id ? *id : 0;
}

// An event without a stack would make a sample that pprof refuses.
uint64_t trace_wire_stack(struct trace_wire *wire, uint32_t number) {
    if (number == 0)
        return trace_wire_name(wire, "[unknown]");
    uint32_t *id = table_put(&wire->stack_ids, number);
    if (id && !*id &&
        allocator_reserve(wire->out->allocator, &wire->stacks, &wire->stack_capacity,
                          wire->stack_count + 1, sizeof *wire->stacks)) {
        wire->stacks[wire->stack_count++] = (struct trace_stack){.number = number};
        *id = ++wire->last_stack_id;
    }
    return id ? *id : 0;
}

static void write_stack(struct trace_wire *wire, const struct trace_stack *stack) {
    uint64_t numbers[MAX_NUMBERS], *next = numbers + 2, *end = numbers + MAX_NUMBERS;
    for (size_t i = 0; i < stack->depth; i++) {
        const struct profile_location *frame = &stack->frames[i];
        for (size_t inner = 0; inner < frame->line_count; inner++) {
            const struct profile_line *line = &frame->lines[inner];
            if (next == end) {
                make_up_frame(wire, end - FRAME_NUMBERS, "[truncated]");
                break;
            }
            *next++ = frame->address ^ (frame->line_count - 1 - inner) << INLINED_PC_SHIFT;
            *next++ = trace_wire_string(wire, line->name);
            *next++ = trace_wire_string(wire, line->file);
            *next++ = (uint64_t)line->line;
        }
    }
    if (next == numbers + 2) {
        make_up_frame(wire, next, "[unknown]");
        next += FRAME_NUMBERS;
    }
    numbers[0] = *table_find(&wire->stack_ids, stack->number);
    numbers[1] = (size_t)(next - numbers - 2) / FRAME_NUMBERS;
    add_entry(wire, &wire->stack_batch, STACKS, numbers, (size_t)(next - numbers));
}

void trace_wire_finish(struct trace_wire *wire, const struct trace_source *source) {
    struct allocator *allocator = wire->out->allocator;
    trace_wire_flush(wire, &wire->samples, NO_THREAD);
    if (wire->stack_count)
        source->describe(wire->stacks, wire->stack_count, source->context);
    for (size_t i = 0; i < wire->stack_count; i++) {
        write_stack(wire, &wire->stacks[i]);
        allocator_pace_at(allocator, i);
    }
    trace_wire_flush(wire, &wire->stack_batch, NO_THREAD);

    struct trace_batch strings = {0};
    for (uint32_t id = 1; id <= wire->strings.count; id++) {
        const char *text = intern_text(&wire->strings, id);
        add_entry(wire, &strings, STRINGS, (uint64_t[]){id, strlen(text)}, 2);
        buffer_append_text(&strings.payload, text);
        allocator_pace_at(allocator, id);
    }
    trace_wire_flush(wire, &strings, NO_THREAD);
}
