#include "shim/runtimes/functions.h"

#include "shim/base/clock.h"
#include "shim/base/memory/slot_index.h"
#include "shim/process/high_water.h"
#include "shim/support/utf8.h"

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

enum { RECORD_TEXT_SIZE = 105 };

// The name and the file follow one another, each with its NUL, through a chain of records. Only the
// first of a chain is published.
struct record {
    struct slot slot;
    uint32_t next;
    uint64_t hash;
    _Atomic uint32_t first_line;
    bool has_one_line;       // its frames have none of their own, and are all at the first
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

static void write_text(struct writer *writer, struct peek *peek, struct host_text text) {
    const char *ending = text.length > HOST_TEXT_LONGEST ? UTF8_CUT_MARK : "";
    text.length = *ending ? HOST_TEXT_LONGEST - 1 : text.length;
    while (text.length > 0) {
        char utf8[4];
        for (size_t i = 0, size = host_text_take(peek, &text, utf8); i < size; i++)
            write_byte(writer, utf8[i]);
    }
    do
        write_byte(writer, *ending);
    while (*ending++);
}

// The caller holds the result, which is 0 if the table is full or `peek` has failed.
static uint32_t add(struct peek *peek, const struct function *function,
                    const struct slot_index_query *query) {
    uint64_t hash = *(const uint64_t *)query->key;
    uint32_t id = slots_take(&records);
    if (!id)
        return 0;
    struct writer writer = {id, 0};
    write_text(&writer, peek, function->name);
    write_text(&writer, peek, function->file);
    struct record *record = record_of(id);
    record->hash = hash;
    record->has_one_line = function->first_line != NULL;
    record->first_line = record->has_one_line ? 0 : function->position;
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

static void set_first_line(struct record *record, uint32_t line) {
    if (record && line)
        record->first_line = line;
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
    if (!function->first_line)
        found = functions_at_line(found, record->first_line);
    else if (unlikely(record->first_line == 0))
        set_first_line(record, function->first_line(function, found));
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

void functions_set_first_line(frame of, uint32_t line) {
    set_first_line(find(of), line);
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

bool functions_describe(frame of, struct function_description *description) {
    const struct record *record = find(of);
    if (!record)
        return false;
    read_text(record, description->text, sizeof description->text);
    description->name = description->text;
    description->file = description->text + strlen(description->text) + 1;
    description->first_line = record->first_line;
    description->line = record->has_one_line ? description->first_line : of & LINE_MASK;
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
