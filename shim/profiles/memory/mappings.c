#include "shim/profiles/memory/mappings.h"

#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/base/mutex.h"
#include "shim/base/real.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/profiles/memory/mapping_queue.h"
#include "shim/profiles/memory/own_heaps.h"
#include "shim/stack/capture.h"

#include <sys/auxv.h>
#include <sys/mman.h>

// Longer than a holder is kept from running by a cgroup's CPU quota.
#define TIMEOUT (250 * MILLISECOND)
// The server copies this many ranges at a time, which keeps the lock for a few microseconds.
enum { BATCH = 32 };

// A mapping is worth one sample more to the budget for each of these.
#define WORTH_BYTES (64 * KIB)

// A row's label has its caller, with this bit if the call was made for us. Its owner is worked out
// from that later, since an allocator may map memory before we know which module it is in.
#define LABEL_IN_SHIM (UINT64_C(1) << 63)

struct counters mappings_counters = COUNTERS_TABLE();
struct mappings_losses mappings_losses;

// Stands for the row of a mapping whose stack the budget has dropped. Other rows weigh more for it.
static struct counters_row unsampled;

// Each range holds its row.
static void charge(const struct range *range, int sign) {
    if (!range->row || range->row == &unsampled)
        return;
    int64_t weight = sign * (int64_t)counters_one_in(range->row->label);
    if (sign > 0)
        counters_hold(range->row);
    counters_add(range->row, MAPPINGS_OBJECTS, weight);
    counters_add(range->row, MAPPINGS_BYTES, weight * (int64_t)(range->end - range->start));
    if (sign < 0)
        counters_release(range->row);
}

static struct mutex lock;
static struct range_tree tree = RANGE_TREE(charge);
static _Atomic uint64_t last_serial;

// Set when a wait has timed out, after which nobody waits until the lock is next released. It never
// is in the child of a fork that ran no handlers, if another thread held it.
static _Atomic bool is_stuck;

const struct module *mappings_allocator(void) {
    static _Atomic(const struct module *) allocator;
    static _Atomic bool is_known;
    if (!is_known && self_is_active()) {
        const struct module *module = modules_find((uintptr_t)real_next_malloc());
        allocator = module == modules_find((uintptr_t)getauxval) ? NULL : module;
        is_known = true;
    }
    return allocator;
}

static _Atomic uintptr_t allocator_calls[16];

void mappings_add_allocator_call(uintptr_t caller) {
    for (size_t i = 0; i < COUNT_OF(allocator_calls); i++) {
        uintptr_t known = 0;
        if (atomic_compare_exchange_strong(&allocator_calls[i], &known, caller) || known == caller)
            return;
    }
}

static bool is_allocator(uintptr_t caller) {
    for (size_t i = 0; i < COUNT_OF(allocator_calls) && allocator_calls[i]; i++)
        if (allocator_calls[i] == caller)
            return true;
    const struct module *allocator = mappings_allocator();
    return allocator && caller >= allocator->header && caller < allocator->end;
}

// Our own calls are left out, but not an allocator's: it may map an arena while serving us, and
// then fill it for the host.
bool mappings_records(uintptr_t caller) {
    return self_may_record() && (!local.in_shim || !self_is_active() || is_allocator(caller));
}

uintptr_t mappings_row_caller(const struct counters_row *row) {
    return row->label.words[0] & ~LABEL_IN_SHIM;
}

enum mappings_owner mappings_row_owner(const struct counters_row *row) {
    if (is_allocator(mappings_row_caller(row)))
        return MAPPINGS_OF_ALLOCATOR;
    return row->label.words[0] & LABEL_IN_SHIM ? MAPPINGS_OF_SHIM : MAPPINGS_OF_HOST;
}

int64_t mappings_total(size_t column, enum mappings_owner owner) {
    int64_t sum = 0;
    mappings_catch_up();
    for (uint32_t id = 0; (id = counters_next(&mappings_counters, id));) {
        const struct counters_row *row = counters_get(&mappings_counters, id);
        sum += mappings_row_owner(row) == owner ? row->values[column] : 0;
    }
    return sum;
}

enum mappings_owner mappings_range_owner(const struct range *range) {
    if (is_allocator(range->caller))
        return MAPPINGS_OF_ALLOCATOR;
    return range->row ? mappings_row_owner(range->row) : MAPPINGS_OF_HOST;
}

// Only the host's own need a stack. The caller holds the row.
static struct counters_row *row_of(uintptr_t caller, bool was_in_shim, uint64_t one_in) {
    bool is_runtimes = own_heaps_has(caller);
    bool is_hosts = !was_in_shim && !is_runtimes && !is_allocator(caller);
    stack_id stack = is_hosts ? capture_here(0)
                              : capture_made_up(is_runtimes ? FRAME_RUNTIME_HEAP : FRAME_ALLOCATOR);
    struct counters_row *row = counters_row(
        &mappings_counters, stack,
        counters_thinned(caller | (was_in_shim ? LABEL_IN_SHIM : 0), is_hosts ? one_in : 1));
    stacks_release(stack);
    return row;
}

static void release_row(struct counters_row *row) {
    if (row)
        counters_release(row);
}

// An allocator's or a runtime's mappings need no stack, so they are all counted.
static void put(struct range range, uintptr_t caller) {
    struct counters_row *row = NULL;
    uintptr_t owner = !is_allocator(caller) && is_allocator(range.caller) ? range.caller : caller;
    if (range.row == &unsampled && (is_allocator(owner) || own_heaps_has(owner)))
        range.row = row = row_of(owner, false, 1);
    if (!range_tree_put(&tree, range))
        mappings_losses.calls++;
    release_row(row);
}

// The first recorded part of `range` whose accessibility is not yet as its row says, or a range of
// no size.
static struct range find_change(struct range range) {
    for (const struct range *next;
         range.start < range.end && (next = range_tree_next(&tree, range.start)) &&
         next->start < range.end;
         range.start = next->end) {
        if (!next->row != !range.row)
            return (struct range){next->start > range.start ? next->start : range.start,
                                  next->end < range.end ? next->end : range.end, next->serial,
                                  next->caller, range.row};
    }
    return (struct range){0};
}

enum { FOUND_NOTHING, FOUND_RESERVED, FOUND_ACCESSIBLE };

static int find(uintptr_t address) {
    const struct range *range = range_tree_next(&tree, address);
    return !range || range->start > address ? FOUND_NOTHING
           : range->row                     ? FOUND_ACCESSIBLE
                                            : FOUND_RESERVED;
}

static void apply(const struct mapping_change *change) {
    struct range range = change->range;
    int found = change->found ? *change->found : FOUND_ACCESSIBLE;
    range.row = found == FOUND_ACCESSIBLE ? range.row : NULL;
    if (change->kind == MAPPING_FIND && change->found)
        *change->found = find(range.start);
    else if (change->kind == MAPPING_PROTECT)
        for (struct range part; (part = find_change(range)).end; range.start = part.end)
            put(part, range.caller);
    else if (change->kind == MAPPING_PUT && found != FOUND_NOTHING)
        put(range, range.caller);
    else if (!range_tree_remove(&tree, range.start, range.end, range.serial))
        mappings_losses.calls++;
}

// The tree is up to date only once the queue has been drained.
static bool take_lock(void) {
    if (!mutex_try_lock(&lock) && (is_stuck || !mutex_lock(&lock, clock_now() + TIMEOUT))) {
        is_stuck = true;
        mappings_losses.calls++;
        return false;
    }
    return true;
}

static void release_lock(void) {
    if (unlikely(is_stuck))
        is_stuck = false;
    mutex_unlock(&lock);
}

// A sample lies in a new mapping only after a change, so most samples need not look.
void mappings_note_block(uintptr_t address) {
    static _Atomic uint64_t noted_serial;
    uint64_t serial = last_serial;
    if (likely(noted_serial == serial) || !self_may_record())
        return;
    struct local_outside outside = local_enter();
    if (mapping_queue_is_empty() && mutex_try_lock(&lock)) {
        noted_serial = serial;
        const struct range *range = range_tree_next(&tree, address);
        if (range && range->start <= address && range->row) {
            mappings_add_allocator_call(range->caller);
            if (range->row != &unsampled)
                mappings_add_allocator_call(mappings_row_caller(range->row));
        }
        release_lock();
    }
    local_leave(outside);
}

struct hooked_call {
    struct mapping_change *change;
    uint64_t one_in; // 0 if it gets no stack
    bool was_in_shim, is_done;
};

// Takes a stack if the change needs one, and makes the change. Most calls of mprotect need none: a
// JIT's only flip pages between writable and executable.
static void record_call(void *argument) {
    struct hooked_call *call = argument;
    struct mapping_change *change = call->change;
    uintptr_t caller = change->range.caller;
    bool needs_row = call->one_in && change->range.row;
    if (needs_row)
        own_heaps_examine(caller);
    if (needs_row && change->kind == MAPPING_PROTECT && take_lock()) {
        mapping_queue_drain(apply);
        struct range part = find_change(change->range);
        release_lock();
        needs_row = part.end;
        caller = is_allocator(part.caller) ? part.caller : caller;
    }
    struct counters_row *row = NULL;
    if (needs_row)
        change->range.row = row = row_of(caller, call->was_in_shim, call->one_in);
    if (take_lock()) {
        mapping_queue_drain(apply);
        apply(change);
        release_lock();
    }
    release_row(row);
    call->is_done = true;
}

// Growing the tables takes more stack than the thread may have left. But the tree must have the
// change even if the thread has no spare stack.
static void apply_now(struct mapping_change *change, uint64_t one_in) {
    struct budget_timer timer = budget_start();
    struct local_outside outside = local_enter();
    struct hooked_call call = {change, one_in, outside.in_shim, false};
    spare_stack_call(record_call, &call);
    if (!call.is_done)
        record_call(&call);
    local_leave(outside);
    budget_stop(timer, one_in && !outside.in_shim ? BUDGET_OTHERS : BUDGET_NONE);
}

// A change that the budget drops is queued, with no stack. So the tree stays exact.
static void submit(struct mapping_change *change) {
    size_t size = change->range.row ? change->range.end - change->range.start : 0;
    uint64_t one_in = 1;
    if (budget_governs(false) && !local.in_shim && (local.thread || !change->found))
        one_in =
            size == 0 && !mapping_queue_is_empty()
                ? 0
                : budget_draw(BUDGET_OTHERS, change->range.caller, size, size / WORTH_BYTES + 1);
    if (one_in || !mapping_queue_add(change))
        apply_now(change, one_in);
}

static struct range range_of(uintptr_t start, size_t size, bool is_accessible, uintptr_t caller) {
    size_t page = pages_size();
    return (struct range){start, (start + size + page - 1) & -page, ++last_serial, caller,
                          is_accessible ? &unsampled : NULL};
}

void mappings_map(uintptr_t start, size_t size, int protection, int flags, uintptr_t caller) {
    if (flags & MAP_ANONYMOUS)
        submit(&(struct mapping_change){
            MAPPING_PUT, .range = range_of(start, size, protection != PROT_NONE, caller)});
    else if (flags & MAP_FIXED)
        mappings_unmap(start, size, last_serial);
}

uint64_t mappings_serial(void) {
    return last_serial;
}

void mappings_unmap(uintptr_t start, size_t size, uint64_t serial) {
    if (serial == 0)
        return;
    struct range range = range_of(start, size, false, 0);
    range.serial = serial;
    submit(&(struct mapping_change){MAPPING_REMOVE, .range = range});
}

void mappings_protect(uintptr_t start, size_t size, int protection, uintptr_t caller) {
    if (last_serial != 0)
        submit(&(struct mapping_change){
            MAPPING_PROTECT, .range = range_of(start, size, protection != PROT_NONE, caller)});
}

// A queued change may outlive its thread, and a thread's record does. Without one it is not queued.
static int *found_by_this_thread(void) {
    static THREAD_LOCAL int found;
    return local.thread ? &local.thread->remapped : &found;
}

void mappings_before_remap(uintptr_t start) {
    submit(&(struct mapping_change){MAPPING_FIND, {.start = start}, found_by_this_thread()});
}

void mappings_remap(uintptr_t start, size_t size, uintptr_t caller) {
    submit(&(struct mapping_change){MAPPING_PUT, range_of(start, size, true, caller),
                                    found_by_this_thread()});
}

void mappings_after_fork(void) {
    if (mutex_reset(&lock)) {
        tree.root = tree.unused = NULL;
        mapping_queue_reset();
        for (uint32_t id = 0; (id = counters_next(&mappings_counters, id));) {
            struct counters_row *row = counters_get(&mappings_counters, id);
            row->values[MAPPINGS_OBJECTS] = row->values[MAPPINGS_BYTES] = 0;
        }
        mappings_losses.inheritance = true;
    }
    is_stuck = false;
}

// If a host thread has the lock, it has just done this itself.
void mappings_catch_up(void) {
    if (!mapping_queue_is_empty() && mutex_try_lock(&lock)) {
        mapping_queue_drain(apply);
        release_lock();
    }
}

bool mappings_each(void (*visit)(const struct range *range, void *context), void *context) {
    struct range batch[BATCH];
    uintptr_t address = 0;
    mappings_catch_up();
    for (size_t count = BATCH; count == BATCH; task_pace()) {
        for (int64_t deadline = clock_now() + TIMEOUT; !mutex_try_lock(&lock);) {
            if (clock_now() > deadline)
                return false;
            task_pause(clock_now() + 100 * MICROSECOND);
        }
        count = 0;
        for (const struct range *range; count < BATCH && (range = range_tree_next(&tree, address));
             address = range->end)
            batch[count++] = *range;
        release_lock();
        for (size_t i = 0; i < count; i++)
            visit(&batch[i], context);
    }
    return true;
}
