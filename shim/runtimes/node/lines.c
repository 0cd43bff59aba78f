// The line and column of a position in a script's source.
//
// V8 seldom keeps a table of lines, so we count line feeds. One walk counts only so much. For the
// rest, the server thread reads the script once and keeps the count at evenly spaced marks. The
// functions that are met meanwhile wait in a queue, and get their lines when it has finished.
#include "shim/base/seqlock.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/runtimes/node/v8.h"
#include "shim/support/hash.h"

// Counting this many bytes takes about 40 us. V8 does not move a string that is as long.
#define COUNTED_IN_ONE_WALK (256 * KIB)

// The server takes some milliseconds to read this many units. A later function gets no line.
#define LONGEST_COUNTED (16 * MIB)

enum { SCRIPTS = 32, MARKS = 2048 };

// A function has a few entries to choose from, by the hash of its frame.
enum { QUEUE_SIZE = 512, QUEUE_CHOICES = 8 };

// The latest scripts that the server has read. Only it writes here.
static struct script {
    _Atomic unsigned serial; // a seqlock
    uint64_t key;
} scripts[SCRIPTS];
static SPARSE struct text_point marks_of[SCRIPTS][MARKS];
static unsigned scripts_read;

// Where a function starts, as a distance from a mark.
struct line {
    struct host_text source;
    uint64_t key;
    struct text_point origin, distance; // the first is where the source starts in its file
    uint32_t mark;
    bool needs_column;
};

static SPARSE struct waiter {
    _Atomic frame function; // 0 if the entry is free
    _Atomic bool is_written;
    struct line line;
} queue[QUEUE_SIZE];
static _Atomic bool has_waiters;

static uint32_t counted_length(struct host_text source) {
    return source.length < LONGEST_COUNTED ? source.length : LONGEST_COUNTED;
}

static uint32_t mark_spacing(struct host_text source) {
    return counted_length(source) / MARKS + 1;
}

// A source's address and its two ends tell it from whatever lies there once it is moved or freed.
static uint64_t key_of(struct peek *peek, struct host_text source) {
    uint32_t tail = source.length < HOST_TEXT_LONGEST ? source.length : HOST_TEXT_LONGEST;
    uint64_t hash = host_text_hash(peek, source.address, source);
    return host_text_hash(peek, hash, host_text_part(source, source.length - tail, tail)) | 1;
}

static struct text_point resolve(const struct line *line, struct text_point mark) {
    struct text_point start = text_point_add(text_point_add(line->origin, mark), line->distance);
    return (struct text_point){start.line, line->needs_column ? start.column + 1 : 0};
}

// Zeros if the script has not been read.
static struct text_point look_up(const struct line *line) {
    for (size_t i = 0; i < SCRIPTS; i++) {
        unsigned serial = seqlock_begin_read(&scripts[i].serial);
        if (scripts[i].key != line->key)
            continue;
        struct text_point start = resolve(line, marks_of[i][line->mark]);
        return seqlock_end_read(&scripts[i].serial, serial) ? start : (struct text_point){0};
    }
    return (struct text_point){0};
}

// On the server thread. The host runs on, so the key is checked again after the count.
static void read_script(struct peek *peek, struct host_text source, uint64_t key) {
    if (key_of(peek, source) != key)
        return;
    size_t index = scripts_read++ % SCRIPTS;
    unsigned serial = seqlock_begin_write(&scripts[index].serial);
    uint32_t spacing = mark_spacing(source);
    struct text_point *marks = marks_of[index];
    for (uint32_t mark = 1; mark * spacing <= counted_length(source); mark++)
        marks[mark] = text_point_add(
            marks[mark - 1],
            host_text_measure(peek, host_text_part(source, (mark - 1) * spacing, spacing)));
    scripts[index].key = key_of(peek, source) == key && !peek->has_failed ? key : 0;
    seqlock_end_write(&scripts[index].serial, serial);
}

static struct text_point look_up_or_read(struct peek *peek, const struct line *line) {
    if (!look_up(line).line)
        read_script(peek, line->source, line->key);
    return look_up(line);
}

// A function that finds no free entry asks again when a sample next meets it.
static void enqueue(frame function, const struct line *line) {
    for (size_t i = 0, first = hash_word(0, function) % QUEUE_SIZE; i < QUEUE_CHOICES; i++) {
        struct waiter *waiter = &queue[(first + i) % QUEUE_SIZE];
        frame found = 0;
        if (atomic_compare_exchange_strong(&waiter->function, &found, function)) {
            waiter->line = *line;
            waiter->is_written = true;
        }
        if (found == 0 || found == function)
            break;
    }
    has_waiters = true;
    server_jobs_post(SERVER_JOB_RUNTIMES);
}

struct text_point v8_lines_find(struct runtime_walk *walk, frame function, struct host_text source,
                                uint32_t position, struct text_point origin, bool needs_column) {
    struct peek *peek = &walk->peek;
    size_t *counted = &((struct v8_walk *)walk->state)->counted,
           size = (size_t)position * source.width;
    struct line line = {source, .origin = origin, .needs_column = needs_column};
    if (position > counted_length(source))
        return (struct text_point){0};
    if (*counted + size <= COUNTED_IN_ONE_WALK) {
        *counted += size;
        return resolve(&line, host_text_measure(peek, host_text_part(source, 0, position)));
    }
    uint32_t spacing = mark_spacing(source), rest = position % spacing;
    line.key = key_of(peek, source);
    line.mark = position / spacing;
    line.distance = host_text_measure(peek, host_text_part(source, position - rest, rest));
    if (peek->has_failed)
        return (struct text_point){0};
    if (walk->is_other_thread)
        return look_up_or_read(peek, &line);
    struct text_point start = look_up(&line);
    if (!start.line)
        enqueue(function, &line);
    return start;
}

void v8_lines_job(void) {
    if (!atomic_exchange(&has_waiters, false))
        return;
    for (struct waiter *waiter = queue; waiter < queue + QUEUE_SIZE; waiter++) {
        if (!waiter->is_written)
            continue;
        struct peek peek = {0};
        peek_open(&peek);
        functions_set_start(waiter->function, look_up_or_read(&peek, &waiter->line));
        peek_close(&peek);
        waiter->is_written = false;
        waiter->function = 0;
    }
}
