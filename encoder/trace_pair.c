#include "encoder/trace_pair.h"

#include "shim/support/table.h"

#include <string.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
// Lengths of waits are told apart to an eighth.
enum { FRACTION_BITS = 3, LENGTH_CLASSES = 64 << FRACTION_BITS };

struct pairing {
    const struct trace_record *records;
    struct trace_link *links;
    // By thread: its last wait, or the last record that shows that it is in none.
    struct table waits;
    // By object: the last wake that is unused.
    struct table wakes;
};

static size_t digit(const struct trace_record *record, int64_t earliest, unsigned shift) {
    return ((uint64_t)record->time - (uint64_t)earliest) >> shift & (DIGITS - 1);
}

// A radix sort: it is stable, and a busy second has too many records for sort().
static bool sort_by_time(struct allocator *allocator, struct trace_record *records, size_t count) {
    struct trace_record *from = records, *to = allocator_array(allocator, count + 1, sizeof *to);
    if (!to)
        return false;
    int64_t earliest = INT64_MAX, latest = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        earliest = records[i].time < earliest ? records[i].time : earliest;
        latest = records[i].time > latest ? records[i].time : latest;
    }
    uint64_t span = count ? (uint64_t)latest - (uint64_t)earliest : 0;
    for (unsigned shift = 0; shift < 64 && span >> shift; shift += DIGIT_BITS) {
        uint32_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[digit(&from[i], earliest, shift) + 1]++;
        for (size_t i = 1; i < DIGITS; i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[digit(&from[i], earliest, shift)]++] = from[i];
        struct trace_record *sorted = to;
        to = from;
        from = sorted;
        allocator->pace();
    }
    if (from != records)
        memcpy(records, from, count * sizeof *records);
    return true;
}

// The latest wake is taken: an earlier one may have gone to a thread that never had to wait.
static void find_cause(struct pairing *pairing, uint32_t number, uint32_t after) {
    const struct trace_record *record = &pairing->records[number - 1];
    uint32_t *last = record->object ? table_find(&pairing->wakes, record->object) : NULL;
    if (!last || *last <= after)
        return;
    const struct trace_record *cause = &pairing->records[*last - 1];
    struct trace_link *link = &pairing->links[*last - 1];
    if (cause->thread == record->thread ||
        (cause->kind == TRACE_CREATE) != (record->kind == TRACE_START))
        return;
    pairing->links[number - 1].next = link->next;
    link->next = number;
    if (cause->kind != TRACE_WAKE_ALL)
        *last = link->earlier;
}

static void link_record(struct pairing *pairing, uint32_t number) {
    const struct trace_record *record = &pairing->records[number - 1];
    uint32_t *last;
    switch (record->kind) {
    case TRACE_CREATE:
    case TRACE_WAKE_ONE:
    case TRACE_WAKE_ALL:
        if ((last = table_put(&pairing->wakes, record->object))) {
            pairing->links[number - 1].earlier = *last;
            *last = number;
        }
        break;
    case TRACE_START:
    case TRACE_RESUME:
    case TRACE_WAIT:
    case TRACE_LOST:
    case TRACE_EXIT:
        if (!(last = table_put(&pairing->waits, record->thread)))
            break;
        if (record->kind == TRACE_RESUME && *last && pairing->records[*last - 1].kind == TRACE_WAIT)
            pairing->links[*last - 1].next = number;
        if (record->kind == TRACE_RESUME || record->kind == TRACE_START)
            find_cause(pairing, number, *last);
        *last = number;
        break;
    default:
        break;
    }
}

// A wait whose end is not in sight counts as the longest.
static uint64_t wait_length(const struct pairing *pairing, size_t index) {
    uint32_t resume = pairing->links[index].next;
    return resume ? (uint64_t)pairing->records[resume - 1].time -
                        (uint64_t)pairing->records[index].time
                  : UINT64_MAX;
}

static size_t length_class(uint64_t length) {
    int zeros = __builtin_clzll(length | 1);
    uint64_t fraction = length << zeros << 1 >> (64 - FRACTION_BITS);
    return (size_t)(63 - zeros) << FRACTION_BITS | fraction;
}

static void leave_out_shortest(struct pairing *pairing, struct trace_generation *generation,
                               struct trace_omission *omission) {
    size_t counts[LENGTH_CLASSES] = {0};
    for (size_t i = 0; i < generation->used; i++)
        if (pairing->records[i].kind == TRACE_WAIT)
            counts[length_class(wait_length(pairing, i))]++;
    // Every wait above the class `edge` is shown, and `allowed` of those in it, evenly spread.
    size_t edge = LENGTH_CLASSES - 1, allowed = generation->most_waits, credit = 0;
    for (; edge > 0 && counts[edge] <= allowed; edge--)
        allowed -= counts[edge];

    generation->waits = 0;
    for (size_t i = 0; i < generation->used; i++) {
        if (pairing->records[i].kind != TRACE_WAIT)
            continue;
        uint64_t length = wait_length(pairing, i);
        bool is_shown = length_class(length) > edge || length > INT64_MAX;
        if (length_class(length) == edge && (credit += allowed) >= counts[edge]) {
            credit -= counts[edge];
            is_shown = true;
        }
        generation->waits += is_shown;
        if (is_shown)
            continue;
        pairing->links[i].is_left_out = true;
        omission->waits++;
        omission->total = profile_sum(omission->total, (int64_t)length);
        if (omission->longest < (int64_t)length)
            omission->longest = (int64_t)length;
    }
}

struct trace_link *trace_pair(struct allocator *allocator, struct trace_generation *generation,
                              struct trace_omission *omission) {
    struct pairing pairing = {
        .records = generation->records,
        .links = allocator_array(allocator, generation->count + 1, sizeof *pairing.links),
        .waits.allocator = allocator,
        .wakes.allocator = allocator,
    };
    if (!pairing.links || !sort_by_time(allocator, generation->records, generation->count))
        return NULL;
    generation->used = 0;
    for (size_t i = 0; i < generation->count; i++) {
        generation->used += generation->records[i].time <= generation->end;
        link_record(&pairing, (uint32_t)i + 1);
        allocator_pace_at(allocator, i);
    }
    *omission = (struct trace_omission){0};
    leave_out_shortest(&pairing, generation, omission);
    return pairing.links;
}
