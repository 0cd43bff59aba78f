#include "shim/runtimes/functions.h"

#include "shim/base/clock.h"
#include "shim/base/memory/slot_index.h"
#include "shim/process/high_water.h"
#include "shim/runtimes/runtimes.h"
#include "shim/support/utf8.h"

#include <stdio.h>
#include <string.h>

// A frame holds a line, a record's id, and some bits of that record's hash. If a thread is held up
// for so long that its record is reused for another function, those bits no longer match, so the
// frame gets no name rather than a wrong one.
enum { LINE_BITS = 20, CHECK_SHIFT = LINE_BITS + SLOTS_ID_BITS, CHECK_BITS = 22 };
enum { LINE_MASK = (1 << LINE_BITS) - 1 };

// The table asks to be reclaimed each time that it has grown by 128 KiB, and ends at 32 MiB.
enum { RECLAIM_STEP = 1 << 10, RECORD_LIMIT = 1 << 18 };

// Between functions_intern and the storing of the stack, only `is_sampled` keeps a function, and
// one sweep clears that. So sweeps are further apart than a thread usually waits for a processor.
#define SWEEP_GAP (200 * MILLISECOND)

enum { RECORD_TEXT_SIZE = 100 };

// The name and the file follow one another, each with its NUL, through a chain of records. Only the
// first of a chain is published.
struct record {
    struct slot slot;
    uint32_t next;
    uint64_t hash;
    _Atomic uint64_t start;  // the first line, and above it the column: see function.find_start
    bool has_one_line;       // its frames have none of their own, and are all at the first
    bool has_module;         // after its name and a space
    _Atomic bool is_sampled; // since the last sweep
    bool is_kept;            // by functions_keep, since the last sweep
    char text[RECORD_TEXT_SIZE];
};

static struct slots records = {.size = sizeof(struct record), .limit = RECORD_LIMIT};
static struct slot_index by_hash;
static struct high_water mark;
static int64_t next_sweep;
static _Atomic uint32_t sweeps; // that have ended

_Static_assert(sizeof(struct record) == 128, "a slot's size is a power of two");

static struct record *record_of(uint32_t id) {
    return slots_get(&records, id);
}

static frame frame_of(uint32_t id) {
    uint64_t check = record_of(id)->hash >> (64 - CHECK_BITS);
    return FRAME_INTERPRETED | check << CHECK_SHIFT | (uint64_t)id << LINE_BITS;
}

frame functions_at_line(frame of, int64_t line) {
    if (!(of & FRAME_INTERPRETED))
        return of;
    return (of & ~(frame)LINE_MASK) | (line > 0 && line <= LINE_MASK ? (frame)line : 0);
}

static uint64_t hash_of(struct peek *peek, const struct function *function) {
    uint64_t hash = host_text_hash(peek, (uint64_t)function->position << 32, function->name);
    if (function->module.length)
        hash = host_text_hash(peek, hash, function->module);
    return host_text_hash(peek, hash, function->file);
}

static bool has_hash(const void *record, const void *hash) {
    return ((const struct record *)record)->hash == *(const uint64_t *)hash;
}

static void free_chain(uint32_t id) {
    for (uint32_t next; id; id = next) {
        next = record_of(id)->next;
        slots_free(&records, id);
    }
}

struct writer {
    uint32_t id; // 0 once the table is full
    size_t used;
};

static void write_byte(struct writer *writer, char byte) {
    if (writer->id && writer->used == RECORD_TEXT_SIZE)
        *writer = (struct writer){record_of(writer->id)->next = slots_take(&records), 0};
    if (writer->id)
        record_of(writer->id)->text[writer->used++] = byte;
}

static void write_string(struct writer *writer, const char *text) {
    while (*text)
        write_byte(writer, *text++);
}

static void write_text(struct writer *writer, struct peek *peek, struct host_text text,
                       bool is_utf8) {
    const char *ending = text.length > HOST_TEXT_LONGEST ? UTF8_CUT_MARK : "";
    text.length = *ending ? HOST_TEXT_LONGEST - 1 : text.length;
    while (text.length > 0) {
        char utf8[4];
        size_t size =
            is_utf8 ? host_text_take_utf8(peek, &text, utf8) : host_text_take(peek, &text, utf8);
        for (size_t i = 0; i < size; i++)
            write_byte(writer, utf8[i]);
    }
    write_string(writer, ending);
}

// The caller holds the result, which is 0 if the table is full or `peek` has failed.
static uint32_t add(struct peek *peek, const struct function *function,
                    const struct slot_index_query *query) {
    uint64_t hash = *(const uint64_t *)query->key;
    uint32_t id = slots_take(&records);
    if (!id)
        return 0;
    struct writer writer = {id, 0};
    write_text(&writer, peek, function->name, function->is_name_utf8);
    if (function->module.length) {
        write_string(&writer, " (");
        write_text(&writer, peek, function->module, false);
        write_string(&writer, ")");
    }
    write_byte(&writer, '\0');
    write_text(&writer, peek, function->file, false);
    write_byte(&writer, '\0');
    struct record *record = record_of(id);
    record->hash = hash;
    record->has_module = function->module.length;
    record->has_one_line = function->find_start != NULL;
    record->start = record->has_one_line ? 0 : function->position;
    // Another thread's strings may have changed meanwhile.
    if (hash_of(peek, function) != hash)
        peek->has_failed = true;
    if (!writer.id || peek->has_failed) {
        free_chain(id);
        return 0;
    }
    slots_publish(&record->slot);
    high_water_check(&mark, records.count, RECLAIM_STEP);
    return slot_index_add(&by_hash, &records, query, id);
}

// A start that has no line replaces no other.
static void set_start(struct record *record, struct text_point start) {
    uint64_t word = (uint64_t)start.column << 32 | start.line, none = 0;
    if (record && start.line)
        record->start = word;
    else if (record)
        atomic_compare_exchange_strong(&record->start, &none, word);
}

frame functions_intern(struct peek *peek, const struct function *function) {
    uint64_t hash = hash_of(peek, function);
    if (peek->has_failed)
        return 0;
    struct slot_index_query query = {(uint32_t)hash, has_hash, &hash};
    uint32_t id = slot_index_find(&by_hash, &records, &query);
    if (unlikely(!id) && !(id = add(peek, function, &query)))
        return peek->has_failed ? 0 : FRAME_TABLE_FULL;
    struct record *record = record_of(id);
    if (!record->is_sampled)
        record->is_sampled = true;
    frame found = frame_of(id);
    if (!function->find_start)
        found = functions_at_line(found, function->position);
    else if (unlikely((uint32_t)record->start == 0))
        set_start(record, function->find_start(function, found));
    slots_release(&record->slot);
    return found;
}

uint32_t functions_sweeps(void) {
    return sweeps;
}

static struct record *find(frame of) {
    uint32_t id = of >> LINE_BITS & ((1 << SLOTS_ID_BITS) - 1);
    if (!(of & FRAME_INTERPRETED) || id == 0 || slots_next(&records, id - 1) != id)
        return NULL;
    return frame_of(id) == (of & ~(frame)LINE_MASK) ? record_of(id) : NULL;
}

void functions_set_start(frame of, struct text_point start) {
    set_start(find(of), start);
}

static void read_text(const struct record *record, char *text, size_t size) {
    for (size_t done = 0; done < size; done += RECORD_TEXT_SIZE, record = record_of(record->next)) {
        memcpy(text + done, record->text,
               size - done < RECORD_TEXT_SIZE ? size - done : RECORD_TEXT_SIZE);
        if (!record->next)
            break;
    }
    if (!memchr(text, '\0', size))
        utf8_mark_cut(text, size);
    text[size - 1] = '\0';
}

static const char *component_before(const char *path, const char *end) {
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    return slash ? slash + 1 : path;
}

// Enough of a path to tell it from others, and the same wherever the program is installed.
static const char *shorten(const char *path) {
    enum { LONGEST = 200 };
    static const char PACKAGES[] = "/node_modules/";
    const char *end = path + strlen(path), *tail = component_before(path, end);
    if (strncmp(path, "node:", strlen("node:")) == 0)
        tail = path;
    else if (tail > path && strncmp(tail, "index.", strlen("index.")) == 0)
        tail = component_before(path, tail - 1);
    for (const char *found = path; (found = strstr(found, PACKAGES)); found++)
        tail = found + strlen(PACKAGES);
    while (end - tail > LONGEST || (*tail & 0xc0) == 0x80)
        tail++;
    return *tail ? tail : "eval";
}

void functions_add_start_to_name(struct function_description *description, uint32_t column) {
    char line[16] = "+";
    if (description->first_line)
        snprintf(line, sizeof line, "%u:", description->first_line);
    snprintf(description->name_with_start, sizeof description->name_with_start, "%s (%s:%s%u)",
             description->name, shorten(description->file), line, column);
    description->name = description->name_with_start;
}

bool functions_describe(frame of, struct function_description *description) {
    const struct record *record = find(of);
    if (!record)
        return false;
    read_text(record, description->text, sizeof description->text);
    description->name = description->text;
    description->file = description->text + strlen(description->text) + 1;
    // As in native code, the standard library's functions keep their short names.
    if (record->has_module && *description->text != '<' &&
        runtimes_is_library(description->file, NULL))
        description->text[strcspn(description->text, " ")] = '\0';
    uint64_t start = record->start;
    description->first_line = (uint32_t)start;
    description->line = record->has_one_line ? description->first_line : of & LINE_MASK;
    if (start >> 32)
        functions_add_start_to_name(description, (uint32_t)(start >> 32));
    return true;
}

bool functions_copy_name(frame of, char *name, size_t size) {
    const struct record *record = find(of);
    if (record)
        read_text(record, name, size);
    return record;
}

bool functions_exist(void) {
    return records.count > 0;
}

void functions_keep(frame of) {
    struct record *record = find(of);
    if (record)
        record->is_kept = true;
}

// A thread sets `is_sampled` while it holds the record. So either slots_retire fails, or the mark
// is seen after it.
static void sweep(void) {
    for (uint32_t id = 0; (id = slots_next(&records, id));) {
        struct record *record = record_of(id);
        bool is_needed = atomic_exchange(&record->is_sampled, false) || record->is_kept;
        record->is_kept = false;
        if (is_needed || !slots_retire(&record->slot))
            continue;
        if (record->is_sampled) {
            slots_revive(&record->slot);
            continue;
        }
        slot_index_remove(&by_hash, (uint32_t)record->hash, id);
        free_chain(id);
    }
    slots_trim(&records);
    sweeps++;
    next_sweep = clock_now() + SWEEP_GAP;
}

void functions_reclaim(uint32_t slack) {
    if (clock_now() >= next_sweep)
        sweep();
    high_water_reset(&mark, records.count + slack);
}
