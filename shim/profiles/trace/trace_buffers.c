#include "shim/profiles/trace/trace_buffers.h"

#include "shim/base/clock.h"
#include "shim/base/memory/pages.h"
#include "shim/profiles/trace/trace.h"

#include <stdalign.h>

// A buffer holds what a thread that does nothing but wait can write between several drains.
enum { BUFFERS = 64, CELLS = 8192, CACHE_LINE = 64 };

// A cell that stays unfinished this long is skipped: a handler has jumped out of its writer.
#define TIMEOUT SECOND

struct cell {
    _Atomic uint64_t finished; // the position that it holds, plus 1
    struct trace_entry entry;
};

// Positions only rise. A writer reserves one by raising `taken`, and then fills its cell.
struct ring {
    alignas(CACHE_LINE) _Atomic uint64_t taken;
    _Atomic uint64_t dropped;
    _Atomic unsigned writers;
    _Atomic uint32_t last_loser; // the thread whose entry was dropped last

    _Atomic(void *) cells; // mapped by the first writer
    _Atomic uint64_t read;
    int64_t stuck_since;
};

_Atomic bool trace_on;

static struct ring rings[BUFFERS];

#define CELLS_SIZE (CELLS * sizeof(struct cell))

static void release_stack(const struct trace_entry *entry) {
    if (entry->record.kind != TRACE_NAME)
        stacks_release(entry->record.stack);
}

static struct cell *cell_at(struct ring *ring, uint64_t position) {
    return (struct cell *)ring->cells + position % CELLS;
}

static bool write_entry(size_t number, const struct trace_entry *entry) {
    struct ring *ring = &rings[number];
    uint64_t position = ring->taken;
    do {
        if ((int64_t)(position - ring->read) >= CELLS ||
            (!ring->cells && !pages_map_once(&ring->cells, CELLS_SIZE, PAGES_INHERITED))) {
            ring->last_loser = entry->record.thread;
            ring->dropped++;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&ring->taken, &position, position + 1));
    struct cell *cell = cell_at(ring, position);
    cell->entry = *entry;
    atomic_store_explicit(&cell->finished, position + 1, memory_order_release);
    return true;
}

void trace_buffers_add(struct trace_entry entry) {
    size_t number = entry.record.thread % BUFFERS;
    // Either this sees that the trace is off, or trace_buffers_close sees this writer.
    rings[number].writers++;
    if (!trace_on || !write_entry(number, &entry))
        release_stack(&entry);
    rings[number].writers--;
}

static void ignore(const struct trace_entry *entry) {
    (void)entry;
}

void trace_buffers_open(void) {
    trace_buffers_drain(ignore);
    trace_on = true;
}

void trace_buffers_close(void) {
    trace_on = false;
    for (const struct ring *ring = rings; ring < rings + BUFFERS; ring++)
        if (ring->writers)
            return;
    trace_buffers_drain(ignore);
    for (struct ring *ring = rings; ring < rings + BUFFERS; ring++)
        if (ring->cells)
            pages_unmap(atomic_exchange(&ring->cells, NULL), CELLS_SIZE);
}

static bool is_abandoned(struct ring *ring, int64_t now) {
    if (!ring->stuck_since)
        ring->stuck_since = now;
    return now - ring->stuck_since > TIMEOUT;
}

static void drain(size_t number, void (*take)(const struct trace_entry *), int64_t now) {
    struct ring *ring = &rings[number];
    uint64_t position = ring->read;
    for (uint64_t end = ring->taken; position < end; position++) {
        const struct cell *cell = cell_at(ring, position);
        if (cell->finished == position + 1) {
            take(&cell->entry);
            release_stack(&cell->entry);
        } else if (is_abandoned(ring, now)) {
            ring->dropped++;
        } else {
            break;
        }
        ring->stuck_since = 0;
    }
    ring->read = position;
    if (ring->dropped)
        take(&(struct trace_entry){.record = {.time = now,
                                              .thread = atomic_exchange(&ring->last_loser, 0),
                                              .kind = TRACE_LOST,
                                              .object = atomic_exchange(&ring->dropped, 0)}});
}

void trace_buffers_drain(void (*take)(const struct trace_entry *entry)) {
    int64_t now = clock_now();
    for (size_t number = 0; number < BUFFERS; number++)
        drain(number, take, now);
}
