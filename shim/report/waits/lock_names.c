#include "shim/report/waits/lock_names.h"

#include "shim/base/io/task.h"
#include "shim/profiles/store/snapshot.h"
#include "shim/profiles/waits/wait.h"
#include "shim/runtimes/runtimes.h"
#include "shim/support/table.h"
#include "shim/symbols/lookup.h"

#include <string.h>

// A library's own frames are among this many, from the leaf.
enum { DEPTH = 8 };

enum { MOST_REMEMBERED = 16 << 10 };

// A row with less delay is not worth naming.
#define SMALLEST_ROW MILLISECOND

// What a frame says of its stack. CONDITION outweighs the others.
enum { ONE_FUTEX = 1, NO_HOLDER = 2, CONDITION = 4, IS_NAMED = 8 };

// Parts of the names of functions that are not inlined.
static const struct {
    const char *text;
    unsigned says;
} parts[] = {
    {"Mutex::lock_contended", ONE_FUTEX}, // Rust
    {"Mutex>::lock_contended", ONE_FUTEX},
    {"g_mutex_lock", ONE_FUTEX}, // GLib, whose slow path has no name without debug symbols
    {"libglib-", ONE_FUTEX},
    {"g_cond_wait", CONDITION},
    {"::read_contended", NO_HOLDER}, // Rust's RwLock
    {"::write_contended", NO_HOLDER},
    {"Mutex::LockSlowLoop", NO_HOLDER}, // Abseil
    {"Mutex::LockWhen", CONDITION},
    {"Mutex::Await", CONDITION},
    {"r1::wait_on_address", NO_HOLDER}, // TBB
    {"::lock_slow", NO_HOLDER},         // parking_lot
    {"::lock_shared_slow", NO_HOLDER},
    {"::lock_exclusive_slow", NO_HOLDER},
    {"::wait_for_readers", NO_HOLDER},
    {"nsync_mu_lock_slow", NO_HOLDER},
    {"folly::SharedMutex", NO_HOLDER},
    {"DistributedMutex", NO_HOLDER},
    {"boost::shared_mutex::lock", NO_HOLDER},
};

static SERVER_STATE struct arena lasting;
static SERVER_STATE struct table known; // what each native frame says

static unsigned read_name(const char *name) {
    unsigned says = IS_NAMED;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        says |= strstr(name, parts[i].text) ? parts[i].says : 0;
    return says;
}

bool lock_names_is_lock(const char *name) {
    return read_name(name) & (ONE_FUTEX | NO_HOLDER);
}

static unsigned recall(frame of) {
    const uint32_t *says = known.count ? table_find(&known, of) : NULL;
    return says ? *says : 0;
}

static void remember(frame of, unsigned says) {
    if (!known.allocator) {
        arena_start(&lasting);
        known.allocator = &lasting.allocator;
    }
    if (known.count == MOST_REMEMBERED)
        table_clear(&known);
    uint32_t *kept = table_put(&known, of);
    if (kept)
        *kept = says;
}

// The frames that are yet to be named.
struct batch {
    struct arena *arena;
    struct symbols_query *queries;
    size_t count, capacity;
    bool is_done;
};

static void add_stack(struct batch *batch, stack_id stack) {
    frame frames[DEPTH];
    for (size_t i = stacks_read(stack, frames, DEPTH); i-- > 0;)
        if (frame_module(frames[i]) && !recall(frames[i]) &&
            allocator_reserve(&batch->arena->allocator, &batch->queries, &batch->capacity,
                              batch->count + 1, sizeof *batch->queries))
            batch->queries[batch->count++] = (struct symbols_query){
                frame_module(frames[i]), .address = frame_address(frames[i])};
}

// With its time for debug information spent, a batch is named from symbol tables alone.
static void resolve(void *argument) {
    struct batch *batch = argument;
    symbols_resolve_batch(batch->arena, batch->queries, batch->count,
                          &(struct symbols_budget){LOOKUP_DEBUG_TIME, .is_for_others = true});
    for (const struct symbols_query *query = batch->queries; query < batch->queries + batch->count;
         query++)
        if (query->line_count)
            remember(frame_in(query->module, query->address),
                     read_name(query->lines[query->line_count - 1].name));
    batch->is_done = true;
}

// On a task of its own, since the history's has too small a stack for naming.
static void name_batch(struct batch *batch) {
    if (batch->count && task_start(resolve, batch))
        while (!batch->is_done)
            task_pause(clock_now() + MILLISECOND);
}

// An interpreter's lock is a semaphore, on which its library also builds queues and events. So it
// is taken for a lock where the program's own code waits for it.
static bool is_interpreters_lock(const frame *frames, size_t depth) {
    struct function_description function;
    for (size_t i = 0; i < depth; i++)
        if (functions_describe(frames[i], &function))
            return !runtimes_is_library(function.file, NULL);
    return false;
}

static enum lock_names_kind judge(int kind, stack_id stack) {
    frame frames[DEPTH];
    size_t depth = stacks_read(stack, frames, DEPTH);
    if (kind == WAIT_SEMAPHORE)
        return is_interpreters_lock(frames, depth) ? LOCK_NAMES_NO_HOLDER : LOCK_NAMES_NO_LOCK;
    unsigned says = 0;
    for (size_t i = 0; i < depth; i++)
        says |= recall(frames[i]);
    return says & CONDITION                         ? LOCK_NAMES_NO_LOCK
           : says & NO_HOLDER                       ? LOCK_NAMES_NO_HOLDER
           : says & ONE_FUTEX && kind == WAIT_FUTEX ? LOCK_NAMES_ONE_FUTEX
                                                    : LOCK_NAMES_NO_LOCK;
}

enum lock_names_kind lock_names_judge(int kind, stack_id stack) {
    struct arena arena;
    arena_start(&arena);
    struct batch batch = {.arena = &arena};
    if (kind == WAIT_FUTEX)
        add_stack(&batch, stack);
    name_batch(&batch);
    arena_release(&arena);
    return judge(kind, stack);
}

static void read_if_notable(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    uint64_t kind = row->label.words[0];
    if ((kind == WAIT_FUTEX || kind == WAIT_SEMAPHORE || kind == WAIT_CONDITION) &&
        counters_is_own(row) && row->values[COUNTERS_AMOUNT] >= SMALLEST_ROW)
        values[COUNTERS_AMOUNT] = row->values[COUNTERS_AMOUNT];
}

int64_t lock_names_delay_without_holder(struct arena *arena) {
    const struct snapshot *rows = snapshot_take(arena, &wait_counters, read_if_notable);
    struct batch batch = {.arena = arena};
    for (size_t i = 0; rows && i < rows->count; i++, task_pace())
        add_stack(&batch, snapshot_source(rows, &rows->rows[i])->stack);
    name_batch(&batch);
    int64_t delay = 0;
    for (size_t i = 0; rows && i < rows->count; i++, task_pace()) {
        const struct counters_row *row = snapshot_source(rows, &rows->rows[i]);
        if (judge((int)row->label.words[0], row->stack) == LOCK_NAMES_NO_HOLDER)
            delay += rows->rows[i].values[COUNTERS_AMOUNT];
    }
    return delay;
}
