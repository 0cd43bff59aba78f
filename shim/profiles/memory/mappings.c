#include "shim/profiles/memory/mappings.h"

#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/base/mutex.h"
#include "shim/process/self.h"
#include "shim/stack/capture.h"

#include <sys/auxv.h>
#include <sys/mman.h>

// Longer than a holder is kept from running by a cgroup's CPU quota.
#define TIMEOUT (250 * MILLISECOND)
// The server copies this many ranges at a time, which keeps the lock for a few microseconds.
enum { BATCH = 32 };

// A row's label. Its owner is worked out from this later, since an allocator may map memory before
// we know which module it is in.
enum { LABEL_CALLER, LABEL_IN_SHIM };

struct counters mappings_counters = COUNTERS_TABLE();
struct mappings_losses mappings_losses;

// Each range holds its row.
static void charge(const struct range *range, int sign) {
    if (!range->row)
        return;
    if (sign > 0)
        counters_hold(range->row);
    counters_add(range->row, MAPPINGS_OBJECTS, sign);
    counters_add(range->row, MAPPINGS_BYTES, sign * (int64_t)(range->end - range->start));
    if (sign < 0)
        counters_release(range->row);
}

static struct mutex lock;
static struct range_tree tree = RANGE_TREE(charge);
static _Atomic uint64_t last_serial;

// Set when a wait has timed out, after which nobody waits until the lock is next released. It never
// is in the child of a fork that ran no handlers, if another thread held it.
static _Atomic bool is_stuck;

static bool take_lock(void) {
    if (mutex_try_lock(&lock) || (!is_stuck && mutex_lock(&lock, clock_now() + TIMEOUT)))
        return true;
    is_stuck = true;
    mappings_losses.calls++;
    return false;
}

static void release_lock(void) {
    if (unlikely(is_stuck))
        is_stuck = false;
    mutex_unlock(&lock);
}

static void finish_change(bool is_whole) {
    release_lock();
    if (!is_whole)
        mappings_losses.calls++;
}

const struct module *mappings_allocator(void) {
    static _Atomic(const struct module *) allocator;
    static _Atomic bool is_known;
    if (!is_known && self_is_active()) {
        const struct module *module = modules_find(self.allocator);
        allocator = module == modules_find((uintptr_t)getauxval) ? NULL : module;
        is_known = true;
    }
    return allocator;
}

static _Atomic uintptr_t allocator_calls[8];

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

enum mappings_owner mappings_row_owner(const struct counters_row *row) {
    if (is_allocator(row->label.words[LABEL_CALLER]))
        return MAPPINGS_OF_ALLOCATOR;
    return row->label.words[LABEL_IN_SHIM] ? MAPPINGS_OF_SHIM : MAPPINGS_OF_HOST;
}

enum mappings_owner mappings_range_owner(const struct range *range) {
    if (is_allocator(range->caller))
        return MAPPINGS_OF_ALLOCATOR;
    return range->row ? mappings_row_owner(range->row) : MAPPINGS_OF_HOST;
}

// Only the host's own are shown, so only they need a stack. The caller holds the row.
static struct counters_row *row_of(uintptr_t caller, bool was_in_shim) {
    stack_id stack =
        was_in_shim || is_allocator(caller) ? capture_made_up(FRAME_ALLOCATOR) : capture_here(0);
    struct counters_label label = {{[LABEL_CALLER] = caller, [LABEL_IN_SHIM] = was_in_shim}};
    struct counters_row *row = counters_row(&mappings_counters, stack, label);
    stacks_release(stack);
    return row;
}

static void release_row(struct counters_row *row) {
    if (row)
        counters_release(row);
}

static uintptr_t end_of(uintptr_t start, size_t size) {
    size_t page = pages_size();
    return (start + size + page - 1) & -page;
}

static void add(uintptr_t start, size_t size, bool is_accessible, uintptr_t caller) {
    struct local_outside outside = local_enter();
    struct counters_row *row = is_accessible ? row_of(caller, outside.in_shim) : NULL;
    struct range range = {start, end_of(start, size), ++last_serial, caller, row};
    if (take_lock())
        finish_change(range_tree_put(&tree, range));
    release_row(row);
    local_leave(outside);
}

void mappings_map(uintptr_t start, size_t size, int protection, int flags, uintptr_t caller) {
    if (flags & MAP_ANONYMOUS)
        add(start, size, protection != PROT_NONE, caller);
    else if (flags & MAP_FIXED)
        mappings_unmap(start, size, last_serial);
}

uint64_t mappings_serial(void) {
    return last_serial;
}

void mappings_unmap(uintptr_t start, size_t size, uint64_t serial) {
    if (serial == 0)
        return;
    struct local_outside outside = local_enter();
    if (take_lock())
        finish_change(range_tree_remove(&tree, start, end_of(start, size), serial));
    local_leave(outside);
}

// The first recorded part of these addresses whose accessibility is to change, or a range of no
// size.
static struct range find_change(uintptr_t start, uintptr_t end, bool is_accessible) {
    for (const struct range *range;
         start < end && (range = range_tree_next(&tree, start)) && range->start < end;
         start = range->end) {
        if ((range->row != NULL) != is_accessible) {
            struct range part = *range;
            part.start = part.start > start ? part.start : start;
            part.end = part.end < end ? part.end : end;
            return part;
        }
    }
    return (struct range){0};
}

// The lock is let go for the unwinding, which most calls don't need: a JIT's only flip pages
// between writable and executable.
static void protect(uintptr_t start, uintptr_t end, bool is_accessible, uintptr_t caller,
                    bool was_in_shim) {
    if (!take_lock())
        return;
    struct range part = find_change(start, end, is_accessible);
    struct counters_row *row = NULL;
    if (part.end && is_accessible) {
        release_lock();
        row = row_of(is_allocator(part.caller) ? part.caller : caller, was_in_shim);
        if (!take_lock())
            return release_row(row);
        part = find_change(start, end, is_accessible);
    }
    bool is_whole = true;
    for (; part.end; part = find_change(part.end, end, is_accessible)) {
        part.row = row;
        is_whole &= range_tree_put(&tree, part);
    }
    finish_change(is_whole);
    release_row(row);
}

void mappings_protect(uintptr_t start, size_t size, int protection, uintptr_t caller) {
    if (last_serial == 0)
        return;
    struct local_outside outside = local_enter();
    protect(start, end_of(start, size), protection != PROT_NONE, caller, outside.in_shim);
    local_leave(outside);
}

struct range mappings_find(uintptr_t address) {
    struct range found = {0};
    struct local_outside outside = local_enter();
    if (take_lock()) {
        const struct range *range = range_tree_next(&tree, address);
        if (range && range->start <= address)
            found = *range;
        release_lock();
    }
    local_leave(outside);
    return found;
}

void mappings_remap(struct range old, uintptr_t start, size_t size, uintptr_t caller) {
    if (old.end)
        add(start, size, old.row != NULL, caller);
    else
        mappings_unmap(start, size, last_serial);
}

void mappings_after_fork(void) {
    if (mutex_reset(&lock)) {
        tree.root = tree.unused = NULL;
        for (uint32_t id = 0; (id = counters_next(&mappings_counters, id));) {
            struct counters_row *row = counters_get(&mappings_counters, id);
            row->values[MAPPINGS_OBJECTS] = row->values[MAPPINGS_BYTES] = 0;
        }
        mappings_losses.inheritance = true;
    }
    is_stuck = false;
}

bool mappings_each(void (*visit)(const struct range *range, void *context), void *context) {
    struct range batch[BATCH];
    uintptr_t address = 0;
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
