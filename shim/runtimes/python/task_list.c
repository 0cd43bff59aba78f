// Tasks are in a weak set. From 3.14 only those written in Python are, and the others are in a
// linked list for each thread. The host changes both while we read them.
#include "shim/runtimes/python/task_list.h"

#include "shim/base/io/task.h"
#include "shim/process/self.h"
#include "shim/runtimes/python/threads.h"
#include "shim/support/sort.h"

enum { WORD = sizeof(uintptr_t), SET_ENTRY_SIZE = 2 * WORD };

// A link is a pointer to the next and one to the previous. It is this far into a task's body.
enum { LINK_PREVIOUS = WORD, TASK_LINK = 17 * WORD };

// The first bounds the memory, at 8 MiB.
enum { MAX_TASKS = 1 << 20, MAX_SLOTS = 8 * MAX_TASKS, MAX_ATTEMPTS = 6, MAX_RETREATS = 1 << 16 };
enum { STEPS_BETWEEN_PACES = 1 << 13 };

struct lister {
    struct coroutine_search *search;
    struct python_types *types;
    struct python_task_list list;
    size_t steps;
};

static void pace(struct lister *lister) {
    if (++lister->steps % STEPS_BETWEEN_PACES == 0)
        coroutine_search_pace(lister->search);
}

static bool add_task(struct lister *lister, uintptr_t address, size_t weight) {
    struct python_task_list *list = &lister->list;
    if (list->count == MAX_TASKS ||
        !allocator_reserve(&lister->search->arena->allocator, &list->tasks, &list->capacity,
                           list->count + 1, sizeof *list->tasks)) {
        lister->search->is_partial = true;
        return false;
    }
    list->tasks[list->count++] = (struct python_listed_task){address, weight};
    return true;
}

// A sample is every Nth, from a start that moves on with each look.
static size_t stride_for(const struct coroutine_search *search, size_t count) {
    size_t stride = search->sample_size ? count / search->sample_size : 1;
    return stride < 1 ? 1 : stride > UINT16_MAX ? UINT16_MAX : stride;
}

// A forked child inherits its parent's. Before 3.12 that is told by the pid beside it, and since
// then asyncio clears it.
static uintptr_t running_loop_of(struct python_types *types, uintptr_t state) {
    const struct python_layout *layout = python.layout;
    struct peek *peek = types->peek;
    uintptr_t loop;
    if (layout->state_dict) {
        uintptr_t dict = peek_word(peek, state + layout->state_dict);
        loop = python_objects_at(
            peek, python_objects_find_item(peek, dict, "__asyncio_running_event_loop__"));
    } else {
        loop = peek_word(peek, state + python.state_size + layout->state_running_loop);
    }
    if (python_types_is(types, loop, PYTHON_LOOP_HOLDER)) {
        uintptr_t body = python_objects_body(loop);
        loop = PEEK(pid_t, peek, body + WORD) == self.id ? peek_word(peek, body) : 0;
    }
    return python_types_is(types, loop, PYTHON_NONE) ? 0 : loop;
}

static void list_loops(struct lister *lister) {
    struct peek *peek = lister->types->peek;
    struct python_task_list *list = &lister->list;
    for (struct python_states states = {0}; python_threads_next_state(peek, &states);) {
        peek->has_failed = false;
        uintptr_t loop = running_loop_of(lister->types, states.state);
        if (loop &&
            allocator_reserve(&lister->search->arena->allocator, &list->loops, &list->loop_capacity,
                              list->loop_count + 1, sizeof *list->loops))
            list->loops[list->loop_count++] = (struct python_loop){
                loop, peek_word(peek, states.state + python.layout->state_thread)};
    }
}

// A search of sys.modules is too slow for each look, so a look uses the last answer for as long as
// the same loop is running.
static uintptr_t find_set(struct lister *lister, uintptr_t interpreter) {
    static struct { uintptr_t interpreter, loop, set; } last;
    struct peek *peek = lister->types->peek;
    uintptr_t loop = lister->list.loop_count ? lister->list.loops[0].loop : 0;
    peek->has_failed = false;
    if (!lister->search->sample_size || last.interpreter != interpreter || last.loop != loop ||
        !last.set) {
        const char *name = python.layout->minor >= 12 ? "_scheduled_tasks" : "_all_tasks";
        uintptr_t module = python_objects_find_module(peek, interpreter, "asyncio.tasks");
        uintptr_t weak_set = python_objects_attribute(peek, module, name);
        last.interpreter = interpreter;
        last.loop = loop;
        last.set = python_objects_attribute(peek, weak_set, "data");
        lister->search->is_partial |= module && !last.set;
    }
    return python_types_is(lister->types, last.set, PYTHON_SET) ? last.set : 0;
}

struct set_header {
    uintptr_t table, mask, used;
};

static struct set_header read_header(struct peek *peek, uintptr_t set) {
    const struct python_layout *layout = python.layout;
    return (struct set_header){peek_word(peek, set + layout->set_table),
                               peek_word(peek, set + layout->set_mask),
                               peek_word(peek, set + layout->set_used)};
}

// False if the set was being moved to a new table, so that tasks may have been missed. The new one
// is filled after it is put in place, which only a count of its entries can show.
static bool read_set(struct lister *lister, uintptr_t set) {
    struct peek *peek = lister->types->peek;
    peek->has_failed = false;
    struct set_header before = read_header(peek, set);
    size_t stride = stride_for(lister->search, before.used), found = 0;
    for (size_t slot = lister->search->turn % stride; slot <= before.mask && slot < MAX_SLOTS;
         slot += stride) {
        pace(lister);
        if (peek->has_failed || peek_word(peek, set + python.layout->set_table) != before.table)
            return false;
        uintptr_t entry = before.table + slot * SET_ENTRY_SIZE, reference = peek_word(peek, entry);
        if (!reference || peek_word(peek, entry + WORD) == UINTPTR_MAX) // unused, or deleted
            continue;
        found++;
        if (!add_task(lister, peek_word(peek, python_objects_body(reference)), stride))
            return true;
    }
    struct set_header after = read_header(peek, set);
    size_t least = before.used < after.used ? before.used : after.used;
    size_t slack = before.used == after.used ? 1 : 1 + least / 32;
    return after.table == before.table && after.mask == before.mask &&
           (stride > 1 || found + slack >= least);
}

static void list_set(struct lister *lister, uintptr_t set) {
    size_t start = lister->list.count;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        lister->list.count = start;
        if (read_set(lister, set))
            return;
        // The host may be waiting for a processor in the middle of the move.
        if (!lister->search->sample_size && task_current()) {
            peek_close(&lister->search->peek);
            task_pause(clock_now() + (MILLISECOND << attempt));
            peek_open(&lister->search->peek);
        }
    }
    lister->search->is_partial = true;
}

// The host may be stopped halfway through adding a link between the two, or removing the newer.
static bool are_neighbours(struct peek *peek, uintptr_t older, uintptr_t newer) {
    uintptr_t next = peek_word(peek, older);
    return next &&
           (next == newer || peek_word(peek, next) == newer || next == peek_word(peek, newer));
}

// From the newest to the oldest, so that new tasks can't keep the walk going. A task that has been
// unlinked meanwhile no longer points to the one that we came from, and the walk goes back a step.
static void list_linked(struct lister *lister, uintptr_t head) {
    struct peek *peek = lister->types->peek;
    struct python_task_list *list = &lister->list;
    uintptr_t offset = python_objects_body(TASK_LINK);
    size_t start = list->count;
    for (int retreats = 0; retreats < MAX_RETREATS; pace(lister)) {
        size_t depth = list->count - start;
        uintptr_t link = depth ? list->tasks[list->count - 1].address + offset : head;
        uintptr_t came_from = depth > 1 ? list->tasks[list->count - 2].address + offset : head;
        uintptr_t older = peek_word(peek, link + LINK_PREVIOUS);
        if (!older || (depth && !are_neighbours(peek, link, came_from))) {
            if (!depth) // the thread is ending
                return;
            list->count--;
            retreats++;
        } else if (older == head || !add_task(lister, older - offset, 1)) {
            return;
        }
    }
    lister->search->is_partial = true;
}

// The interpreter has a list for the tasks of threads that have ended. Its offset is not published,
// so this takes the nearest thing to the expected place that is the head of a list.
static void list_orphans(struct lister *lister, uintptr_t interpreter) {
    static const int8_t shifts[] = {0, -1, 1, -2, 2, -3, 3};
    static size_t first;
    struct peek *peek = lister->types->peek;
    for (size_t i = 0; i < COUNT_OF(shifts); i++) {
        size_t at = (first + i) % COUNT_OF(shifts);
        uintptr_t head = interpreter + python.interpreter_modules +
                         python.layout->interpreter_tasks + (intptr_t)shifts[at] * WORD;
        uintptr_t oldest = peek_word(peek, head);
        if (oldest && peek_word(peek, oldest + LINK_PREVIOUS) == head) {
            first = at;
            return list_linked(lister, head);
        }
    }
}

// Keeps one of each N in a row, counted from the oldest, whose places change least between looks.
// Its place differs from row to row, since tasks are often created in a pattern.
static void thin(struct lister *lister) {
    struct python_task_list *list = &lister->list;
    size_t stride = stride_for(lister->search, list->count), kept = 0;
    for (size_t row = (list->count + stride - 1) / stride; row-- > 0;) {
        size_t rank = row * stride + (lister->search->turn + hash_word(0, row) / 2) % stride;
        if (rank < list->count)
            list->tasks[kept++] =
                (struct python_listed_task){list->tasks[list->count - 1 - rank].address, stride};
    }
    list->count = kept;
}

static int by_address(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER((uintptr_t)((const struct python_listed_task *)left)->address,
                      (uintptr_t)((const struct python_listed_task *)right)->address);
}

// A task that ends may give its address to a new one, which is then met too.
static void drop_repeats(struct lister *lister) {
    struct python_task_list *list = &lister->list;
    peek_close(&lister->search->peek);
    sort(&lister->search->arena->allocator, list->tasks, list->count, sizeof *list->tasks,
         by_address, NULL);
    peek_open(&lister->search->peek);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!kept || list->tasks[i].address != list->tasks[kept - 1].address)
            list->tasks[kept++] = list->tasks[i];
    list->count = kept;
}

struct python_task_list python_task_list_take(struct coroutine_search *search,
                                              struct python_types *types) {
    const struct python_layout *layout = python.layout;
    struct lister lister = {.search = search, .types = types};
    list_loops(&lister);
    if (search->sample_size && !lister.list.loop_count)
        return lister.list;
    struct python_states states = {0};
    while (layout->state_tasks && python_threads_next_state(types->peek, &states)) {
        if (states.is_first)
            list_orphans(&lister, states.interpreter);
        list_linked(&lister, states.state + python.state_size + layout->state_tasks);
    }
    thin(&lister);
    for (states = (struct python_states){0}; python_threads_next_state(types->peek, &states);) {
        uintptr_t set = states.is_first ? find_set(&lister, states.interpreter) : 0;
        if (set)
            list_set(&lister, set);
    }
    if (!search->sample_size)
        drop_repeats(&lister);
    return lister.list;
}
