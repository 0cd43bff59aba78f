#include "tests/unit/support/story.h"

#include "shim/support/hash.h"

#include <stdio.h>

enum { THREADS = 12, OBJECTS = 3, STACKS = 140, START = 1000000, LONG_NAME = 3000 };

struct story {
    uint64_t random;
    uint64_t lost_in_1000, garbled_in_1000;
    int64_t now;
    struct {
        bool is_alive, is_waiting;
        uint64_t object;
    } threads[THREADS];
    struct trace_record *records;
    size_t count;
};

static void describe(struct trace_stack *stacks, size_t count, void *allocator) {
    static char long_name[LONG_NAME];
    static const struct profile_line lines[] = {{long_name, "", "\xff.h", 1, 1},
                                                {"caller", "", "story.c", 2, 1}};
    memset(long_name, 'n', sizeof long_name - 1);
    struct profile_location *frames = allocator_array(allocator, STACKS, sizeof *frames);
    for (size_t i = 0; frames && i < STACKS; i++)
        frames[i] = (struct profile_location){
            .address = 0x1000 + i, .lines = lines + (i % 3 > 0), .line_count = i % 3 ? 1 : 2};
    for (size_t i = 0; frames && i < count; i++) {
        stacks[i].frames = frames;
        stacks[i].depth = stacks[i].number % STACKS;
    }
}

struct trace_source story_source(struct allocator *allocator) {
    static const char *const reasons[] = {NULL, "sync.Mutex.Lock", "network", "sleep"};
    return (struct trace_source){reasons, 4, describe, allocator};
}

static uint64_t below(struct story *story, uint64_t limit) {
    return hash_word(0, story->random++) % limit;
}

static void tell(struct story *story, size_t thread, enum trace_kind kind, uint64_t object) {
    story->now += (int64_t)below(story, 3) * (int64_t)below(story, 5000);
    struct trace_record record = {story->now, 100 + thread, kind, below(story, 4),
                                  .object = object};
    record.stack = below(story, 50) ? below(story, 6) : below(story, STACKS);
    if (kind == TRACE_NAME)
        snprintf(record.name, sizeof record.name, "worker-\xc3%d", (int)below(story, 4));
    if (below(story, 1000) < story->garbled_in_1000) {
        record.kind = below(story, TRACE_HEAP + 2);
        record.thread = below(story, 8) ? 100 + below(story, THREADS) : 0;
        record.time -= (int64_t)below(story, START * INT64_C(2));
    }
    if (below(story, 1000) >= story->lost_in_1000)
        story->records[story->count++] = record;
}

// Tells at most three records.
static void step(struct story *story) {
    size_t self = below(story, THREADS), other = below(story, THREADS);
    uint64_t object = 1 + below(story, OBJECTS), choice = below(story, 20);
    if (!story->threads[self].is_alive) {
        tell(story, other, TRACE_CREATE, 1000 + self);
        tell(story, self, TRACE_START, 1000 + self);
        tell(story, self, TRACE_NAME, 0);
        story->threads[self].is_alive = true;
    } else if (story->threads[self].is_waiting) {
        if (choice > 4)
            tell(story, other, choice % 2 ? TRACE_WAKE_ONE : TRACE_WAKE_ALL,
                 story->threads[self].object);
        tell(story, self, TRACE_RESUME, story->threads[self].object);
        story->threads[self].is_waiting = false;
    } else if (choice == 0) {
        tell(story, self, TRACE_EXIT, 0);
        story->threads[self].is_alive = false;
    } else if (choice < 6) {
        static const enum trace_kind kinds[] = {TRACE_NAME, TRACE_LOST, TRACE_HEAP, TRACE_SAMPLE,
                                                TRACE_WAKE_ONE};
        tell(story, self, kinds[choice - 1], object);
    } else {
        tell(story, self, TRACE_WAIT, object);
        story->threads[self].is_waiting = true;
        story->threads[self].object = object;
    }
}

void story_write(struct buffer *out, uint64_t seed, size_t steps) {
    static const uint64_t in_1000[] = {0, 10, 200, 600};
    struct story story = {.random = hash_word(0, seed),
                          .lost_in_1000 = in_1000[seed % 4],
                          .garbled_in_1000 = in_1000[seed / 4 % 4],
                          .now = START};
    struct trace_source source = story_source(out->allocator);
    struct trace *trace = trace_create(out->allocator, &source, START);
    story.records = allocator_array(out->allocator, 3 * steps, sizeof *story.records);
    buffer_append(out, trace_header, sizeof trace_header);
    for (size_t done = 0; done < steps && !out->allocator->failed;) {
        for (size_t count = below(&story, steps / 2); count-- > 0 && done < steps; done++)
            step(&story);
        struct trace_generation generation = {
            .records = story.records,
            .count = story.count,
            .end = story.now - (int64_t)below(&story, 20000),
            .is_last = done == steps,
            .lists_all_threads = below(&story, 2),
            .most_waits = below(&story, 4) ? steps : below(&story, 50),
            .notes = (const char *[]){"a note"},
            .note_count = below(&story, 2),
        };
        trace_write(out, trace, &generation);
        story.count -= generation.used;
        memmove(story.records, story.records + generation.used,
                story.count * sizeof *story.records);
    }
}
