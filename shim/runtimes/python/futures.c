// Nothing records that a task waits for others before 3.14, so it is worked out from callbacks. A
// future wakes a task through a callback that is bound to the task. `gather`, `wait`, `wait_for`,
// `shield` and task groups each put a future of their own in between, and give the children a
// callback that has captured it.
#include "shim/runtimes/python/futures.h"

enum { WORD = sizeof(uintptr_t), SET_ENTRY_SIZE = 2 * WORD };

// The first fields of a future in C, and of a functools.partial.
enum { FUTURE_LOOP = 0, FUTURE_FIRST_CALLBACK = WORD, FUTURE_CALLBACKS = 3 * WORD };
enum { PARTIAL_ARGUMENTS = WORD };

enum { MAX_CALLBACKS = 8, MAX_CAPTURES = 12, MAX_NESTING = 8, MAX_VISITS = 32, MAX_PROBES = 256 };

uintptr_t python_futures_task_field(struct python_types *types, uintptr_t task,
                                    enum python_task_field field) {
    static const char *const names[] = {"_fut_waiter", "_coro", "_name"};
    struct python_type type = python_types_of(types, task);
    return !(type.kinds & PYTHON_TASK) ? 0
           : type.kinds & PYTHON_IN_C
               ? task + type.task_fields + (uintptr_t)field * WORD
               : python_objects_find_attribute(types->peek, task, names[field]);
}

uintptr_t python_futures_task_get(struct python_types *types, uintptr_t task,
                                  enum python_task_field field) {
    uintptr_t value = python_objects_at(types->peek, python_futures_task_field(types, task, field));
    return python_types_is(types, value, PYTHON_NONE) ? 0 : value;
}

uintptr_t python_futures_loop(struct python_types *types, uintptr_t future) {
    return python_types_is(types, future, PYTHON_IN_C)
               ? peek_word(types->peek, python_objects_body(future) + FUTURE_LOOP)
               : python_objects_attribute(types->peek, future, "_loop");
}

// Fields that point to objects. Some may be empty.
struct items {
    uintptr_t first, count, step;
};

static struct items items_of(struct python_types *types, uintptr_t container) {
    const struct python_layout *layout = python.layout;
    struct peek *peek = types->peek;
    uint32_t kinds = python_types_of(types, container).kinds;
    if (kinds & PYTHON_SET)
        return (struct items){peek_word(peek, container + layout->set_table),
                              peek_word(peek, container + layout->set_mask) + 1, SET_ENTRY_SIZE};
    if (!(kinds & (PYTHON_LIST | PYTHON_TUPLE)))
        return (struct items){0};
    return (struct items){kinds & PYTHON_LIST ? peek_word(peek, container + layout->list_items)
                                              : container + layout->tuple_items,
                          peek_word(peek, container + layout->object_size), WORD};
}

static uintptr_t unwrap(struct python_types *types, uintptr_t object) {
    return python_types_is(types, object, PYTHON_WRAPPER)
               ? peek_word(types->peek, python_objects_body(object))
               : object;
}

static uintptr_t item_at(struct python_types *types, struct items items, uintptr_t index) {
    return index < items.count ? peek_word(types->peek, items.first + index * items.step) : 0;
}

// 0 after the last. A future that is done has none.
static uintptr_t callback_at(struct python_types *types, uintptr_t future, uintptr_t index) {
    struct peek *peek = types->peek;
    uintptr_t list;
    if (index >= MAX_CALLBACKS)
        return 0;
    if (python_types_is(types, future, PYTHON_IN_C)) {
        uintptr_t first = peek_word(peek, python_objects_body(future) + FUTURE_FIRST_CALLBACK);
        if (first && index-- == 0)
            return first;
        list = peek_word(peek, python_objects_body(future) + FUTURE_CALLBACKS);
    } else {
        list = python_objects_attribute(peek, future, "_callbacks");
    }
    uintptr_t with_context = item_at(types, items_of(types, list), index);
    return item_at(types, items_of(types, with_context), 0);
}

// What a callback is bound to, or has in its closure.
static struct items captures_of(struct python_types *types, uintptr_t callback) {
    const struct python_layout *layout = python.layout;
    uint32_t kinds = python_types_of(types, callback).kinds;
    uintptr_t body = python_objects_body(callback);
    if (kinds & (PYTHON_BUILTIN | PYTHON_METHOD | PYTHON_WRAPPER))
        return (struct items){kinds & PYTHON_BUILTIN  ? callback + layout->builtin_self
                              : kinds & PYTHON_METHOD ? callback + layout->method_self
                                                      : body,
                              1, WORD};
    if (!(kinds & (PYTHON_PARTIAL | PYTHON_PLAIN_FUNCTION)))
        return (struct items){0};
    uintptr_t field =
        kinds & PYTHON_PARTIAL ? body + PARTIAL_ARGUMENTS : callback + layout->function_closure;
    struct items items = items_of(types, peek_word(types->peek, field));
    items.count = items.count < MAX_CAPTURES ? items.count : MAX_CAPTURES;
    return items;
}

// A breadth-first search, from a future to those that its end may end.
struct search {
    uintptr_t futures[MAX_VISITS];
    size_t count;
};

static void add_future(struct python_types *types, struct search *search, uintptr_t object) {
    if (python_types_is(types, object, PYTHON_TASK_GROUP))
        object = python_objects_attribute(types->peek, object, "_on_completed_fut");
    for (size_t i = 0; i < search->count; i++)
        if (search->futures[i] == object)
            return;
    if (search->count < MAX_VISITS && python_types_is(types, object, PYTHON_FUTURE))
        search->futures[search->count++] = object;
}

// Any task that waits for `start`, or only `wanted` unless that is 0.
static uintptr_t find_waiting_task(struct python_types *types, uintptr_t start, uintptr_t wanted) {
    struct search search = {{start}, 1};
    for (size_t at = 0; at < search.count; at++) {
        uintptr_t future = search.futures[at], callback;
        for (uintptr_t i = 0; (callback = callback_at(types, future, i)); i++) {
            struct items captures = captures_of(types, callback);
            for (uintptr_t j = 0; j < captures.count; j++) {
                uintptr_t object = unwrap(types, item_at(types, captures, j));
                if (!python_types_is(types, object, PYTHON_TASK))
                    add_future(types, &search, object);
                else if ((!wanted || object == wanted) &&
                         python_futures_task_get(types, object, PYTHON_TASK_WAITER) == future)
                    return object;
            }
        }
    }
    return 0;
}

uintptr_t python_futures_parent(struct python_types *types, uintptr_t task) {
    return find_waiting_task(types, task, 0);
}

// The first callback with this name, or 0. A function of Cython's starts as a builtin does, with
// the PyMethodDef that has its name.
static uintptr_t find_callback(struct python_types *types, uintptr_t future, uint32_t kind,
                               const char *name) {
    struct peek *peek = types->peek;
    uintptr_t callback;
    for (uintptr_t i = 0; (callback = callback_at(types, future, i)); i++) {
        if (!python_types_is(types, callback, kind))
            continue;
        uintptr_t field = callback + python.layout->function_name;
        if (kind == PYTHON_PLAIN_FUNCTION
                ? host_text_is(peek, python_objects_string_at(peek, field), name)
                : python_types_is_named(peek, peek_word(peek, python_objects_body(callback)), name))
            break;
    }
    return callback;
}

// The second is uvloop's.
bool python_futures_is_main(struct python_types *types, uintptr_t task) {
    return find_callback(types, task, PYTHON_PLAIN_FUNCTION, "_run_until_complete_cb") ||
           find_callback(types, task, PYTHON_COMPILED_FUNCTION, "done_cb");
}

static bool is_awaited_future(struct python_types *types, uintptr_t object) {
    return python_types_is(types, object, PYTHON_FUTURE) && callback_at(types, object, 0);
}

// Tries items at random, so that the work does not grow with their number.
static uintptr_t pick_future(struct python_types *types, uintptr_t container, uint64_t *seed) {
    struct items items = items_of(types, container);
    for (uint64_t probe = 0; items.count && probe < MAX_PROBES; probe++) {
        *seed = hash_word(*seed, probe + 1);
        uintptr_t item = item_at(types, items, *seed % items.count);
        if (is_awaited_future(types, item))
            return item;
    }
    return 0;
}

// The future that `shield` protects, if it made this one; or 0.
static uintptr_t find_shielded(struct python_types *types, uintptr_t future) {
    struct items captures = captures_of(
        types, find_callback(types, future, PYTHON_PLAIN_FUNCTION, "_outer_done_callback"));
    // They are in the order of their names, and `inner` comes last.
    uintptr_t inner = unwrap(types, item_at(types, captures, captures.count - 1));
    return is_awaited_future(types, inner) ? inner : 0;
}

// `wait`, `wait_for` and a task group's exit have what they wait for as their first argument. Any
// other function may have anything there, so the child must lead back to the task.
static uintptr_t pick_from_argument(struct python_types *types, uintptr_t task, uintptr_t argument,
                                    uint64_t *seed) {
    uintptr_t child = unwrap(types, argument);
    if (python_types_is(types, child, PYTHON_TASK_GROUP))
        child = python_objects_attribute(types->peek, child, "_tasks");
    if (python_types_is(types, child, PYTHON_SET))
        child = pick_future(types, child, seed);
    return is_awaited_future(types, child) && find_waiting_task(types, child, task) ? child : 0;
}

uintptr_t python_futures_pick_child(struct python_types *types, uintptr_t task,
                                    uintptr_t first_argument, uint64_t seed) {
    uintptr_t future = python_futures_task_get(types, task, PYTHON_TASK_WAITER);
    for (int depth = 0; depth < MAX_NESTING && is_awaited_future(types, future); depth++) {
        if (python_types_is(types, future, PYTHON_TASK))
            return future;
        if (python_types_is(types, future, PYTHON_GATHERING)) {
            future = pick_future(types, python_objects_attribute(types->peek, future, "_children"),
                                 &seed);
            continue;
        }
        future = find_shielded(types, future);
        if (!future && depth == 0)
            future = pick_from_argument(types, task, first_argument, &seed);
    }
    return 0;
}
