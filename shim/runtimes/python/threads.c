// A thread's state in the interpreter, and its name there.
#include "shim/runtimes/python/objects.h"

// The lists may change while they are read, so a search must end somewhere.
enum { MAX_STATES = 1 << 14 };

uintptr_t python_threads_innermost_frame(struct peek *peek, uintptr_t state) {
    const struct python_layout *layout = python.layout;
    if (layout->state_frame)
        return peek_word(peek, state + layout->state_frame);
    return peek_word(peek, peek_word(peek, state + layout->state_c_frame) + layout->c_frame_frame);
}

// A thread has a state for each interpreter that it has entered. Those without frames are idle.
static bool is_state_of(struct peek *peek, uintptr_t state, const struct thread *thread) {
    return state &&
           peek_word(peek, state + python.layout->state_thread) == (uintptr_t)thread->handle &&
           python_threads_innermost_frame(peek, state);
}

static uintptr_t search(struct peek *peek, const struct thread *thread) {
    const struct python_layout *layout = python.layout;
    int left = MAX_STATES;
    for (uintptr_t interpreter =
             peek_word(peek, python.runtime.start + layout->runtime_interpreters);
         interpreter && left-- > 0;
         interpreter = peek_word(peek, interpreter + layout->interpreter_next))
        for (uintptr_t state = peek_word(peek, interpreter + python.interpreter_threads);
             state && left-- > 0; state = peek_word(peek, state + layout->state_next))
            if (is_state_of(peek, state, thread))
                return state;
    return 0;
}

uintptr_t python_threads_find_state(struct runtime_walk *walk) {
    struct thread *thread = walk->thread;
    // At shutdown the interpreter frees the states and code of threads that are still running.
    if (!walk->is_other_thread)
        return python.is_finalizing() ? 0 : (uintptr_t)python.this_thread_state();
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
