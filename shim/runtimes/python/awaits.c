#include "shim/runtimes/python/awaits.h"

#include "shim/runtimes/python/cache.h"

enum { WORD = sizeof(uintptr_t), MAX_LINKS = 1 << 12, MAX_TABLE_BYTES = 1 << 16 };

// The fields of a generator of Cython's that lie around its code object.
enum {
    COMPILED_NAME = -2 * WORD,
    COMPILED_MODULE = -WORD,
    COMPILED_RESUME_LABEL = 2 * WORD,
    COMPILED_IS_RUNNING = COMPILED_RESUME_LABEL + sizeof(int32_t),
};

// 0 once it has finished, before 3.11.
static uintptr_t frame_of(struct peek *peek, uintptr_t generator) {
    uintptr_t field = generator + python.layout->generator_frame;
    return python.layout->minor >= 11 ? field : peek_word(peek, field);
}

static int state_of(struct peek *peek, uintptr_t generator, uintptr_t record) {
    const struct python_layout *layout = python.layout;
    return PEEK(int8_t, peek, (layout->minor == 10 ? record : generator) + layout->generator_state);
}

static enum python_progress progress_of_generator(struct peek *peek, uintptr_t generator) {
    const struct python_layout *layout = python.layout;
    uintptr_t record = frame_of(peek, generator);
    if (!record)
        return PYTHON_FINISHED;
    int state = state_of(peek, generator, record);
    if (layout->minor == 9 && state == 0)
        return peek_word(peek, record + layout->frame_stack_top) ? PYTHON_SUSPENDED
                                                                 : PYTHON_RUNNING;
    return state < layout->running_state    ? PYTHON_SUSPENDED
           : state == layout->running_state ? PYTHON_RUNNING
                                            : PYTHON_FINISHED;
}

enum python_progress python_awaits_progress(struct python_types *types, uintptr_t coroutine) {
    struct peek *peek = types->peek;
    struct python_type type = python_types_of(types, coroutine);
    if (type.kinds & PYTHON_GENERATOR)
        return progress_of_generator(peek, coroutine);
    if (!(type.kinds & PYTHON_COMPILED))
        return coroutine ? PYTHON_OPAQUE : PYTHON_FINISHED;
    uintptr_t code_field = coroutine + type.code;
    return PEEK(uint8_t, peek, code_field + COMPILED_IS_RUNNING)         ? PYTHON_RUNNING
           : PEEK(int32_t, peek, code_field + COMPILED_RESUME_LABEL) < 0 ? PYTHON_FINISHED
                                                                         : PYTHON_SUSPENDED;
}

// True of a frame that is suspended in `await` or `yield from`, and not in a plain `yield`.
static bool is_delegating(struct peek *peek, uintptr_t generator, uintptr_t record,
                          uintptr_t code) {
    enum { INSTRUCTION_SIZE = 2, YIELD_FROM = 72, RESUME_AFTER_YIELD_FROM = 2 };
    const struct python_layout *layout = python.layout;
    if (layout->minor <= 10) {
        intptr_t last = PEEK(int32_t, peek, record + layout->frame_instruction);
        uintptr_t first = peek_word(peek, code + layout->code_bytes) + layout->bytes_data;
        uintptr_t at = first + last * (layout->minor == 10 ? INSTRUCTION_SIZE : 1);
        return last >= 0 && PEEK(uint8_t, peek, at + INSTRUCTION_SIZE) == YIELD_FROM;
    }
    int state = state_of(peek, generator, record);
    if (layout->minor >= 13)
        return state > layout->suspended_state;
    uintptr_t next = peek_word(peek, record + layout->frame_instruction) + INSTRUCTION_SIZE;
    return state == layout->suspended_state &&
           PEEK(uint8_t, peek, next + 1) >= RESUME_AFTER_YIELD_FROM;
}

// What a frame delegates to is on top of its value stack, or from 3.15 just under the top.
static uintptr_t delegate_of(struct peek *peek, uintptr_t record) {
    const struct python_layout *layout = python.layout;
    uintptr_t field = record + layout->frame_stack_top, top;
    if (layout->minor == 9 || layout->minor >= 14)
        top = peek_word(peek, field);
    else
        top = (layout->minor == 10 ? peek_word(peek, record + layout->frame_stack)
                                   : record + layout->frame_locals) +
              (intptr_t)PEEK(int32_t, peek, field) * WORD;
    return top ? python_objects_reference(peek, top - (layout->minor >= 15 ? 2 * WORD : WORD)) : 0;
}

static void add(struct python_chain *chain, frame of) {
    if (of)
        frame_ring_put(chain->ring, of);
    chain->hash = hash_word(chain->hash, of);
}

// These two add a generator's frame, and return what it awaits, or 0.
static uintptr_t add_interpreted(struct peek *peek, uintptr_t generator, bool is_coroutine,
                                 struct python_chain *chain) {
    const struct python_layout *layout = python.layout;
    uintptr_t record = frame_of(peek, generator), field = record + layout->frame_code;
    uintptr_t code = record ? python_objects_reference(peek, field) : 0;
    if (!code || python_objects_type_of(peek, code) != python.code_type) {
        peek->has_failed = true;
        return 0;
    }
    int32_t allowance = MAX_TABLE_BYTES;
    struct python_lines_query query = {code, python_cache_identify(peek, code), &allowance};
    bool is_alive = progress_of_generator(peek, generator) == PYTHON_SUSPENDED &&
                    python_objects_reference(peek, field) == code;
    add(chain, python_frames_name(peek, record, query, is_alive));
    if (is_coroutine)
        chain->first_argument = python_objects_first_argument(peek, record, code);
    if (!is_delegating(peek, generator, record, code))
        return 0;
    uintptr_t delegate = delegate_of(peek, record);
    peek->has_failed |= !delegate;
    return delegate;
}

// It keeps no line, and some builds give it no code object either.
static uintptr_t add_compiled(struct peek *peek, uintptr_t generator, struct python_type type,
                              struct python_chain *chain) {
    const struct python_layout *layout = python.layout;
    uintptr_t field = generator + type.code, code = peek_word(peek, field);
    bool has_code = code && python_objects_type_of(peek, code) == python.code_type;
    struct function function = {
        .name = python_objects_string_at(peek, field + COMPILED_NAME),
        .file = python_objects_string_at(peek, has_code ? code + layout->code_file
                                                        : field + COMPILED_MODULE),
        .position = has_code ? PEEK(uint32_t, peek, code + layout->code_first_line) : 0};
    frame of = peek->has_failed ? 0 : functions_intern(peek, &function);
    add(chain, of ? functions_at_line(of, 0) : 0);
    return peek_word(peek, generator + type.awaited);
}

bool python_awaits_follow(struct python_types *types, uintptr_t coroutine,
                          struct python_chain *chain) {
    struct peek *peek = types->peek;
    chain->first_argument = 0;
    uintptr_t link = coroutine;
    for (int count = 0; link && !peek->has_failed; count++) {
        struct python_type type = python_types_of(types, link);
        chain->hash = hash_word(chain->hash, link);
        if (type.kinds & (PYTHON_FUTURE_ITERATOR | PYTHON_FUTURE))
            break;
        // A frame that is being resumed gets None on its stack before it is marked as running.
        if (type.kinds & PYTHON_NONE)
            return false;
        if (count == MAX_LINKS ||
            !(type.kinds & (PYTHON_WRAPPER | PYTHON_GENERATOR | PYTHON_COMPILED))) {
            add(chain, FRAME_AWAITABLE);
            break;
        }
        if (type.kinds & PYTHON_WRAPPER)
            link = peek_word(peek, python_objects_body(link));
        else if (python_awaits_progress(types, link) != PYTHON_SUSPENDED)
            return false;
        else if (type.kinds & PYTHON_COMPILED)
            link = add_compiled(peek, link, type, chain);
        else
            link = add_interpreted(peek, link, type.kinds & PYTHON_COROUTINE, chain);
    }
    return !peek->has_failed && python_awaits_progress(types, coroutine) != PYTHON_RUNNING;
}
