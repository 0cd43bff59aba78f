// Suspended asyncio tasks. A task's stack is its own await chain, under those of the tasks that
// wait for it.
//
// A sample must count the time of a request once, however many tasks it waits for. So it passes
// over a task that has a parent, and from one that has none it goes down to a child at random. A
// loop's main task is the program and not a request, so each of its children counts in full.
#include "shim/runtimes/python/awaits.h"
#include "shim/runtimes/python/futures.h"
#include "shim/runtimes/python/task_list.h"

#include <stdio.h>
#include <string.h>

enum { MAX_GENERATIONS = 64, MAX_READINGS = 5, FRAMES_BETWEEN_PACES = 1 << 12 };

struct reader {
    struct coroutine_search *search;
    struct python_types types;
    struct python_task_list list;
    size_t frames_read;
};

// What one reading of a task found. Its frames are in the ring, outermost first.
struct reading {
    enum { SHOWN, PASSED_OVER, STOPPED, CHANGED } outcome;
    struct coroutine coroutine;
    struct python_chain chain;
};

// A task and those that wait for it, from the task upward.
struct ancestry {
    uintptr_t tasks[MAX_GENERATIONS];
    size_t count;
    bool is_cut, is_cycle; // the second: it waits for itself
};

static void find_ancestry(struct python_types *types, uintptr_t task, struct ancestry *ancestry) {
    ancestry->count = 0;
    ancestry->is_cut = ancestry->is_cycle = false;
    for (; task; task = python_futures_parent(types, task)) {
        for (size_t i = 0; i < ancestry->count; i++) {
            if (ancestry->tasks[i] == task) {
                ancestry->is_cycle = i == 0;
                return;
            }
        }
        if ((ancestry->is_cut = ancestry->count == MAX_GENERATIONS))
            return;
        ancestry->tasks[ancestry->count++] = task;
    }
}

// One that is running is on its thread's stack. Where its coroutine can't say, its waiter does.
static bool is_suspended(struct python_types *types, uintptr_t task) {
    uintptr_t coroutine = python_futures_task_get(types, task, PYTHON_TASK_COROUTINE);
    enum python_progress progress = python_awaits_progress(types, coroutine);
    return progress == PYTHON_OPAQUE ? python_futures_task_get(types, task, PYTHON_TASK_WAITER) != 0
                                     : progress == PYTHON_SUSPENDED;
}

static bool add_chain(struct python_types *types, uintptr_t task, struct python_chain *chain) {
    uintptr_t coroutine = python_futures_task_get(types, task, PYTHON_TASK_COROUTINE);
    return coroutine && python_awaits_follow(types, coroutine, chain);
}

// Goes on from a task whose chain has just been added.
static void descend(struct python_types *types, uintptr_t task, uint64_t seed,
                    struct reading *reading) {
    struct python_chain *chain = &reading->chain;
    bool is_main = python_futures_is_main(types, task);
    for (uint64_t depth = 1; depth < MAX_GENERATIONS && reading->outcome == SHOWN; depth++) {
        task =
            python_futures_pick_child(types, task, chain->first_argument, hash_word(seed, depth));
        if (!task)
            return;
        if (is_main || !is_suspended(types, task))
            reading->outcome = PASSED_OVER;
        else if (!add_chain(types, task, chain))
            reading->outcome = CHANGED;
    }
}

// From 3.12 a task with no name of its own has only its number, in digits of 30 bits.
// False if it has neither, since it is still being made.
static bool read_name(struct python_types *types, uintptr_t task, struct coroutine *coroutine) {
    enum { TAG_BITS = 3, DIGIT_BITS = 30 };
    static const char numbered[] = "Task-";
    struct peek *peek = types->peek;
    uintptr_t field = python_futures_task_field(types, task, PYTHON_TASK_NAME);
    uintptr_t name = python_objects_at(peek, field), body = python_objects_body(name);
    char *end = coroutine->name;
    if (python_types_is(types, name, PYTHON_INTEGER)) {
        uint64_t digits = peek_word(peek, body + sizeof body);
        uint64_t high = peek_word(peek, body) >> TAG_BITS > 1 ? digits >> 32 : 0;
        coroutine->serial = high << DIGIT_BITS | (uint32_t)digits;
        snprintf(end, sizeof coroutine->name, "%s%lu", numbered, coroutine->serial);
    } else if (name) {
        struct host_text text = python_objects_string_at(peek, field);
        while (text.length && end + 4 < coroutine->name + sizeof coroutine->name)
            end += host_text_take(peek, &text, end);
        if (strncmp(coroutine->name, numbered, strlen(numbered)) == 0)
            for (end = coroutine->name + strlen(numbered); *end >= '0' && *end <= '9'; end++)
                coroutine->serial = coroutine->serial * 10 + (uint64_t)(*end - '0');
    }
    return name || !field;
}

// The pthread_t that is running a task's loop, or 0.
static uintptr_t thread_of(struct python_types *types, const struct python_task_list *list,
                           uintptr_t task) {
    uintptr_t loop = python_futures_loop(types, task);
    for (size_t i = 0; i < list->loop_count; i++)
        if (list->loops[i].loop == loop)
            return list->loops[i].thread;
    return 0;
}

static struct reading read_once(struct reader *reader, uintptr_t task, uint64_t seed) {
    struct coroutine_search *search = reader->search;
    struct python_types *types = &reader->types;
    struct reading reading = {.outcome = PASSED_OVER, .chain.ring = &search->ring};
    coroutine_search_clear_ring(search);
    search->peek.has_failed = false;
    if (!is_suspended(types, task))
        return reading;
    struct coroutine *coroutine = &reading.coroutine;
    coroutine->id = task;
    coroutine->thread = thread_of(types, &reader->list, task);
    if (!coroutine->thread)
        return (struct reading){.outcome = STOPPED};
    if (!search->sample_size) {
        uintptr_t waiter = python_futures_task_get(types, task, PYTHON_TASK_WAITER);
        coroutine->awaited = python_types_is(types, waiter, PYTHON_TASK) ? waiter : 0;
        if (!read_name(types, task, coroutine))
            return reading;
    }
    struct ancestry ancestry;
    find_ancestry(types, task, &ancestry);
    coroutine->parent = ancestry.count > 1 ? ancestry.tasks[1] : 0;
    bool goes_down = search->sample_size && !ancestry.is_cycle;
    if (goes_down && coroutine->parent && !python_futures_is_main(types, coroutine->parent))
        return reading;
    if (ancestry.is_cut)
        frame_ring_put(&search->ring, FRAME_SKIPPED);
    reading.outcome = SHOWN;
    for (size_t i = ancestry.count; i-- > 0 && reading.outcome == SHOWN;)
        if (!add_chain(types, ancestry.tasks[i], &reading.chain))
            reading.outcome = CHANGED;
    if (goes_down && reading.outcome == SHOWN)
        descend(types, task, seed, &reading);
    if (search->peek.has_failed)
        reading.outcome = CHANGED;
    reader->frames_read += search->ring.has_wrapped ? FRAMES_BETWEEN_PACES : search->ring.next;
    return reading;
}

static bool agree(const struct reading *first, const struct reading *second) {
    return first->outcome != CHANGED && first->outcome == second->outcome &&
           first->chain.hash == second->chain.hash &&
           first->coroutine.thread == second->coroutine.thread &&
           strcmp(first->coroutine.name, second->coroutine.name) == 0;
}

// The host may resume a task while we read it, so a stack counts only once two readings agree.
static struct reading read_task(struct reader *reader, uintptr_t task) {
    uint64_t seed = local_random();
    struct reading last = {.outcome = CHANGED};
    for (int count = 0; count < MAX_READINGS; count++) {
        struct reading next = read_once(reader, task, seed);
        if (next.outcome == PASSED_OVER || agree(&next, &last))
            return next;
        last = next;
    }
    return (struct reading){.outcome = CHANGED};
}

static void visit_task(struct reader *reader, struct python_listed_task listed) {
    struct coroutine_search *search = reader->search;
    struct reading reading = read_task(reader, listed.address);
    search->unreadable += reading.outcome == CHANGED ? listed.weight : 0;
    search->stopped += reading.outcome == STOPPED ? listed.weight : 0;
    if (reading.outcome != SHOWN)
        return coroutine_search_clear_ring(search);
    reading.coroutine.weight = listed.weight;
    frame_ring_reverse(&search->ring);
    search->visit(search, &reading.coroutine);
}

void python_asyncio_find(struct coroutine_search *search) {
    struct reader reader = {.search = search, .types.peek = &search->peek};
    reader.list = python_task_list_take(search, &reader.types);
    for (size_t i = 0; i < reader.list.count; i++) {
        visit_task(&reader, reader.list.tasks[i]);
        if (++reader.frames_read >= FRAMES_BETWEEN_PACES) {
            coroutine_search_pace(search);
            if (coroutine_search_is_late(search))
                return;
            reader.types = (struct python_types){.peek = &search->peek};
            reader.frames_read = 0;
        }
    }
}
