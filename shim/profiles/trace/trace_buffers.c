#include "shim/profiles/trace/trace_buffers.h"

#include "shim/base/clock.h"
#include "shim/base/memory/pages.h"
#include "shim/profiles/trace/trace.h"

#include <stdalign.h>

// A buffer holds what a thread that does nothing but wait can write between several drains.
enum { BUFFERS = 64, CELLS = 8192, CACHE_LINE = 64 };

// A cell that stays unfinished this long has lost its writer, to a longjmp out of a handler.
#define TIMEOUT SECOND

struct cell {
    _Atomic uint64_t finished; // the position that it holds, plus 1
    struct trace_entry entry;
};

// Positions only rise. A writer takes one by moving `taken` on, and fills its cell at leisure.
struct ring {
    alignas(CACHE_LINE) _Atomic uint64_t taken;
    _Atomic uint64_t dropped;
    _Atomic unsigned writers;
    _Atomic pid_t last_loser;

    _Atomic(struct cell *) cells; // mapped by the first writer
    _Atomic uint64_t read;
    int64_t stuck_since;
};

_Atomic bool trace_on;

static struct ring rings[BUFFERS];

#define CELLS_SIZE (CELLS * sizeof(struct cell))

static bool has_cells(struct ring *ring) {
    struct cell *made = ring->cells ? NULL : pages_map(CELLS_SIZE, PAGES_INHERITED), *none = NULL;
    if (made && !atomic_compare_exchange_strong(&ring->cells, &none, made))
        pages_unmap(made, CELLS_SIZE);
    return ring->cells;
}

static struct cell *cell_at(struct ring *ring, uint64_t position) {
    return atomic_load(&ring->cells) + position % CELLS;
}

static bool write_entry(size_t number, const struct trace_entry *entry) {
    struct ring *ring = &rings[number];
    uint64_t position = ring->taken;
    do {
        if ((int64_t)(position - ring->read) >= CELLS || !has_cells(ring)) {
            ring->last_loser = entry->thread;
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
    size_t number = (size_t)entry.thread % BUFFERS;
    // The mirror of trace_buffers_close: one of the two sees the other's store.
    rings[number].writers++;
    if (!trace_on || !write_entry(number, &entry))
        stacks_release(entry.stack);
    rings[number].writers--;
}

static void drop_unread(void) {
    for (size_t number = 0; number < BUFFERS; number++) {
        struct ring *ring = &rings[number];
        for (uint64_t end = ring->taken; ring->read < end; ring->read++) {
            const struct cell *cell = cell_at(ring, ring->read);
            if (cell->finished != ring->read + 1)
                break; // its writer is still at work, so it is left for the next drain
            stacks_release(cell->entry.stack);
        }
        ring->dropped = 0;
        ring->stuck_since = 0;
    }
}

void trace_buffers_open(void) {
    drop_unread();
    trace_on = true;
}

void trace_buffers_close(void) {
    trace_on = false;
    for (const struct ring *ring = rings; ring < rings + BUFFERS; ring++)
        if (ring->writers)
            return;
    drop_unread();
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
            stacks_release(cell->entry.stack);
        } else if (is_abandoned(ring, now)) {
            ring->dropped++;
        } else {
            break;
        }
        ring->stuck_since = 0;
    }
    ring->read = position;
    if (ring->dropped)
        take(&(struct trace_entry){.time = now,
                                   .thread = atomic_exchange(&ring->last_loser, 0),
                                   .kind = TRACE_ENTRY_LOST,
                                   .object = atomic_exchange(&ring->dropped, 0)});
}

void trace_buffers_drain(void (*take)(const struct trace_entry *entry)) {
    int64_t now = clock_now();
    for (size_t number = 0; number < BUFFERS; number++)
        drain(number, take, now);
}
