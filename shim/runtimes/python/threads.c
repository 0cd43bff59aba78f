#include "shim/runtimes/python/threads.h"

#include "shim/runtimes/python/objects.h"

// The lists may change while they are read, so a search must end somewhere.
enum { MAX_STATES = 1 << 14 };

static uintptr_t next_interpreter(struct peek *peek, uintptr_t interpreter) {
    return peek_word(peek, interpreter
                               ? interpreter + python.layout->interpreter_next
                               : python.runtime.start + python.layout->runtime_interpreters);
}

bool python_threads_next_state(struct peek *peek, struct python_states *states) {
    if (states->state)
        states->state = peek_word(peek, states->state + python.layout->state_next);
    states->is_first = !states->state;
    while (states->passed++ < MAX_STATES && !states->state &&
           (states->interpreter = next_interpreter(peek, states->interpreter)))
        states->state = peek_word(peek, states->interpreter + python.interpreter_threads);
    return states->state && states->passed <= MAX_STATES;
}

bool python_threads_has_subinterpreters(struct peek *peek) {
    uintptr_t newest = next_interpreter(peek, 0);
    return newest && next_interpreter(peek, newest);
}

bool python_threads_was_made_by(struct peek *peek, uintptr_t state, const struct thread *thread) {
    return peek_word(peek, state + python.layout->state_thread) == (uintptr_t)thread->handle;
}

uintptr_t python_threads_innermost_frame(struct peek *peek, uintptr_t state) {
    const struct python_layout *layout = python.layout;
    if (layout->state_frame)
        return python_objects_frame_at(peek, state + layout->state_frame);
    return peek_word(peek, peek_word(peek, state + layout->state_c_frame) + layout->c_frame_frame);
}

// A state without frames is idle.
static bool is_state_of(struct peek *peek, uintptr_t state, const struct thread *thread) {
    return state && python_threads_was_made_by(peek, state, thread) &&
           python_threads_innermost_frame(peek, state);
}

static uintptr_t search(struct peek *peek, const struct thread *thread) {
    for (struct python_states states = {0}; python_threads_next_state(peek, &states);)
        if (is_state_of(peek, states.state, thread))
            return states.state;
    return 0;
}

uintptr_t python_threads_find_state(struct runtime_walk *walk) {
    struct thread *thread = walk->thread;
    if (!walk->is_other_thread)
        return (uintptr_t)python.this_thread_state();
    if (thread->handle && !is_state_of(&walk->peek, thread->runtime_state, thread))
        thread->runtime_state = search(&walk->peek, thread);
    walk->peek.has_failed = false;
    return thread->runtime_state;
}

void python_threads_copy_name(struct runtime_walk *walk, uintptr_t outermost) {
    const struct python_layout *layout = python.layout;
    struct peek *peek = &walk->peek;
    uintptr_t code = python_objects_reference(peek, outermost + layout->frame_code);
    if (!host_text_is(peek, python_objects_string_at(peek, code + layout->code_name),
                      layout->minor >= 11 ? "Thread._bootstrap" : "_bootstrap"))
        return;
    uintptr_t self = python_objects_reference(peek, outermost + layout->frame_locals);
    struct function named = {
        .name = python_objects_string_at(peek, python_objects_find_attribute(peek, self, "_name"))};
    frame name = named.name.length ? functions_intern(peek, &named) : 0;
    if (name & FRAME_INTERPRETED)
        walk->thread->runtime_name = name;
}

uintptr_t python_threads_gil_holder(uintptr_t condition) {
    if (!runtime_range_has(python.runtime, condition))
        return 0;
    struct peek peek = {0};
    uintptr_t state = peek_word(&peek, condition + python.layout->gil_holder);
    return peek_word(&peek, state + python.layout->state_thread);
}
