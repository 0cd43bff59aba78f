// A running loop among fake_python's objects, with one task that awaits another.
#pragma once

#include "shim/runtimes/python/python.h"
#include "tests/unit/support/fake_python.h"

static inline void fake_asyncio_put(uintptr_t field, uintptr_t value) {
    memcpy((void *)field, &value, sizeof value);
}

static inline uintptr_t fake_asyncio_type(const char *name, uintptr_t base) {
    const struct python_layout *layout = python.layout;
    uintptr_t type = fake_python_allocate((size_t)layout->type_dict_offset + sizeof type);
    FAKE_PYTHON_SET(const char *, type, type_name, name);
    FAKE_PYTHON_SET(uintptr_t, type, type_base, base);
    FAKE_PYTHON_SET(uintptr_t, type, type_deallocate, python.code.start);
    FAKE_PYTHON_SET(uintptr_t, type, type_basic_size, python_objects_body(96));
    FAKE_PYTHON_SET(uintptr_t, type, type_dict_offset, python_objects_body(0));
    return type;
}

// `first` is its first field.
static inline uintptr_t fake_asyncio_object(const char *name, uintptr_t base, uintptr_t first) {
    uintptr_t object = fake_python_allocate(256);
    FAKE_PYTHON_SET(uintptr_t, object, object_type, fake_asyncio_type(name, base));
    fake_asyncio_put(python_objects_body(object), first);
    return object;
}

static inline uintptr_t fake_asyncio_dict(const char *key, uintptr_t value) {
    const struct python_layout *layout = python.layout;
    uintptr_t dict = fake_python_allocate(64), keys = fake_python_allocate(96);
    FAKE_PYTHON_SET(uintptr_t, dict, dict_keys, keys);
    FAKE_PYTHON_SET(uintptr_t, keys, keys_count, 1);
    if (layout->keys_size)
        FAKE_PYTHON_SET(uintptr_t, keys, keys_size, 8);
    else
        FAKE_PYTHON_SET(uint8_t, keys, keys_index_size, 3);
    fake_asyncio_put(keys + layout->keys_indexes + 16, fake_python_ascii(key));
    fake_asyncio_put(keys + layout->keys_indexes + 24, value);
    return dict;
}

// One that has not started.
static inline uintptr_t fake_asyncio_coroutine(const char *name) {
    const struct python_layout *layout = python.layout;
    uintptr_t code = fake_python_code(fake_python_ascii(name), 1, "", 0);
    uintptr_t record = fake_python_frame(code, -2, 0),
              coroutine = fake_asyncio_object("coroutine", 0, 0);
    if (layout->minor == 9)
        FAKE_PYTHON_SET(uintptr_t, record, frame_stack_top, record);
    else
        FAKE_PYTHON_SET(int8_t, layout->minor == 10 ? record : coroutine, generator_state,
                        layout->suspended_state - 1);
    if (layout->minor >= 11)
        memcpy((char *)coroutine + layout->generator_frame, (void *)record, layout->frame_locals);
    else
        FAKE_PYTHON_SET(uintptr_t, coroutine, generator_frame, record);
    return coroutine;
}

static inline uintptr_t fake_asyncio_task(const char *name, uintptr_t loop, uintptr_t waiter) {
    uintptr_t task =
        fake_asyncio_object("_asyncio.Task", fake_asyncio_type("_asyncio.Future", 0), loop);
    uintptr_t fields = python_objects_body(task) + (python.layout->minor >= 13 ? 104 : 96);
    fake_asyncio_put(fields, waiter);
    fake_asyncio_put(fields + 8, fake_asyncio_coroutine(name));
    fake_asyncio_put(fields + 16, fake_python_ascii(name));
    if (waiter)
        fake_asyncio_put(python_objects_body(waiter) + 8,
                         fake_asyncio_object("TaskWakeupMethWrapper", 0, task));
    return task;
}

// Call it after fake_python_start. From 3.14 the parent is in the thread's list, not in the set.
static inline void fake_asyncio_start(void) {
    const struct python_layout *layout = python.layout;
    uintptr_t loop = fake_asyncio_object("Loop", 0, 0),
              child = fake_asyncio_task("TheChild", loop, 0);
    uintptr_t parent = fake_asyncio_task("TheParent", loop, child);
    uintptr_t set = fake_asyncio_object("set", 0, 0), table = fake_python_allocate(64);
    FAKE_PYTHON_SET(uintptr_t, set, set_table, table);
    FAKE_PYTHON_SET(uintptr_t, set, set_mask, 3);
    FAKE_PYTHON_SET(uintptr_t, set, set_used, layout->state_tasks ? 1 : 2);
    fake_asyncio_put(table, fake_asyncio_object("weakref", 0, child));
    uintptr_t state = fake_python_allocate(512);
    if (layout->state_tasks) {
        uintptr_t head = state + 256 + layout->state_tasks,
                  link = python_objects_body(parent) + 136;
        memcpy((void *)head, (uintptr_t[]){link, link}, 16);
        memcpy((void *)link, (uintptr_t[]){head, head}, 16);
    } else {
        fake_asyncio_put(table + 32, fake_asyncio_object("weakref", 0, parent));
    }
    if (layout->state_dict)
        FAKE_PYTHON_SET(uintptr_t, state, state_dict,
                        fake_asyncio_dict("__asyncio_running_event_loop__", loop));
    else
        FAKE_PYTHON_SET(uintptr_t, state + 256, state_running_loop, loop);
    FAKE_PYTHON_SET(uintptr_t, state, state_thread, 1);
    uintptr_t weak_set = fake_asyncio_object("WeakSet", 0, fake_asyncio_dict("data", set));
    uintptr_t module = fake_asyncio_object(
        "module", 0,
        fake_asyncio_dict(layout->minor >= 12 ? "_scheduled_tasks" : "_all_tasks", weak_set));
    uintptr_t interpreter = fake_python_allocate((size_t)layout->interpreter_next +
                                                 (size_t)layout->interpreter_tasks + 64);
    python.state_size = 256;
    python.interpreter_threads = 8;
    python.interpreter_modules = 16;
    fake_asyncio_put(interpreter + 8, state);
    fake_asyncio_put(interpreter + 16, fake_asyncio_dict("asyncio.tasks", module));
    FAKE_PYTHON_SET(uintptr_t, python.runtime.start, runtime_interpreters, interpreter);
}
