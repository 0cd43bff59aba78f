// Replaces each native frame of the evaluator with the Python frames that it is running.
//
// Each call of the evaluator runs a group of frames: one before 3.11, and any number since. From
// 3.10 it also keeps a record on the native stack, whose address says which native frame is its.
#include "shim/base/caveats.h"
#include "shim/runtimes/python/cache.h"
#include "shim/runtimes/python/heap.h"
#include "shim/runtimes/python/objects.h"
#include "shim/runtimes/python/threads.h"

// A walk passes this many frames at most, and reads this many bytes of line tables. Each of the two
// takes about 0.1 ms.
enum { MAX_FRAMES = 1 << 15, MAX_TABLE_BYTES = 1 << 16 };

// Now and then a signal catches a frame that is half made, so a few walks fail anyway. Profiles get
// a caveat once more than one in NOTABLE_SHARE has, and at least NOTABLE_COUNT.
enum { NOTABLE_SHARE = 20, NOTABLE_COUNT = 10 };

static _Atomic uint64_t walks, failures;

// How far a walk has come through the thread's Python frames.
struct cursor {
    uintptr_t frame; // the next to add, or 0
    uintptr_t last_added;
    uintptr_t c_frame; // 3.10 and 3.11: the _PyCFrame of the evaluator that runs `frame`
    uintptr_t anchor;  // an address in that evaluator's native frame
    uintptr_t rank;    // of the state that `frame` is in: see open_next_state
    uint32_t left;     // how many more frames may be read
    int32_t table_bytes_left;
    uint32_t skipped_groups; // before 3.12: the evaluators to pass before the one that runs `frame`
    bool has_frames;         // the thread had some as the walk began
    bool has_looked_ahead;
    bool may_be_collecting; // some thread of its interpreter is, and the walk has yet to show that
};
_Static_assert(sizeof(struct cursor) <= sizeof(struct runtime_state), "it must fit a walk");

static ALWAYS_INLINE uintptr_t previous_of(struct peek *peek, uintptr_t record) {
    return peek_word(peek, record + python.layout->frame_previous);
}

static ALWAYS_INLINE bool ends_group(struct peek *peek, uintptr_t record) {
    const struct python_layout *layout = python.layout;
    return layout->frame_owner
               ? python_objects_is_entry_frame(peek, record)
               : !layout->frame_is_entry || PEEK(uint8_t, peek, record + layout->frame_is_entry);
}

// An address on the native stack, in the frame of the evaluator that runs the cursor's group. 0 if
// no evaluator does, so that the group is added at once. It passes at most `*left` frames, and
// takes them off.
static uintptr_t find_anchor(struct peek *peek, const struct cursor *cursor, uint32_t *left) {
    const struct python_layout *layout = python.layout;
    if (!layout->frame_owner) // the last record is in the thread's state, not on the stack
        return cursor->c_frame && peek_word(peek, cursor->c_frame + layout->c_frame_previous)
                   ? cursor->c_frame
                   : 0;
    uintptr_t record = cursor->frame;
    for (; record && !python_objects_is_entry_frame(peek, record); *left -= *left > 0)
        record = *left ? previous_of(peek, record) : 0;
    return record;
}

// 0 if the function is to be left out, or `peek` has failed. It is cached unless `key` is 0.
static __attribute__((noinline)) frame find_function(struct peek *peek, uintptr_t record,
                                                     uintptr_t code, uint64_t key) {
    const struct python_layout *layout = python.layout;
    struct function function = {.name = python_objects_string_at(peek, code + layout->code_name),
                                .file = python_objects_string_at(peek, code + layout->code_file),
                                .position = PEEK(uint32_t, peek, code + layout->code_first_line)};
    function.module = python_modules_find(peek, record, function.name);
    // From 3.13 the interpreter calls __init__ through a frame of its own, which tracebacks omit.
    bool is_omitted = function.position == 0 && host_text_is(peek, function.name, "__init__");
    frame of = is_omitted ? 0 : functions_intern(peek, &function);
    if (key && !peek->has_failed && of != FRAME_TABLE_FULL)
        python_cache_keep(key, of);
    return of;
}

static ALWAYS_INLINE frame name_frame(struct peek *peek, uintptr_t record,
                                      struct python_lines_query query, bool is_alive) {
    uint64_t key = python_cache_key(query.identity, PYTHON_FUNCTION, functions_sweeps());
    frame of;
    if (unlikely(!python_cache_find(key, &of)))
        of = find_function(peek, record, query.code, is_alive ? key : 0);
    return of ? functions_at_line(of, python_lines_find(peek, record, query)) : 0;
}

frame python_frames_name(struct peek *peek, uintptr_t record, struct python_lines_query query,
                         bool is_alive) {
    return name_frame(peek, record, query, is_alive);
}

// False if the frame fails a check.
static bool add_frame(struct runtime_walk *walk, uintptr_t record) {
    struct cursor *cursor = walk->state;
    struct peek *peek = &walk->peek;
    uintptr_t code = python_objects_reference(peek, record + python.layout->frame_code);
    if (python_objects_type_of(peek, code) != python.code_type)
        return false;
    struct python_lines_query query = {code, python_cache_identify(peek, code),
                                       &cursor->table_bytes_left};
    // Outside a hook, a walk may meet a frame that is half made, whose code is already dead.
    frame of = name_frame(peek, record, query, walk->is_in_hook);
    if (!of)
        return !peek->has_failed;
    frame_ring_put(&walk->ring, of);
    cursor->last_added = record;
    return true;
}

// Once the inner half of the ring is full, only the outermost frames will stay in it. This moves
// the cursor to those, without naming the ones between, and returns how many groups it has left. It
// keeps twice as many as fit, since every second one may be omitted.
static __attribute__((noinline)) uint32_t skip_middle(struct runtime_walk *walk) {
    struct cursor *cursor = walk->state;
    struct peek *peek = &walk->peek;
    struct position {
        uintptr_t frame;
        uint32_t left, groups;
    } at = {cursor->frame, cursor->left, 0}, recent = at, chosen = at;
    for (size_t since_recent = 0; at.frame && at.left; at.left--) {
        if (!python_objects_is_entry_frame(peek, at.frame) &&
            since_recent++ == walk->ring.capacity) {
            chosen = recent;
            recent = at;
            since_recent = 1;
        }
        at.groups += ends_group(peek, at.frame);
        at.frame = previous_of(peek, at.frame);
    }
    if (chosen.left != cursor->left)
        frame_ring_put(&walk->ring, FRAME_TOO_DEEP);
    cursor->frame = chosen.frame;
    cursor->left = chosen.left;
    cursor->has_looked_ahead = true;
    return chosen.groups;
}

static void give_up(struct runtime_walk *walk, frame reason) {
    frame_ring_put(&walk->ring, reason);
    *(struct cursor *)walk->state = (struct cursor){.has_frames = true};
    failures += reason == FRAME_LOST;
}

static void move_to_next_evaluator(struct peek *peek, struct cursor *cursor) {
    if (cursor->c_frame)
        cursor->c_frame = peek_word(peek, cursor->c_frame + python.layout->c_frame_previous);
    cursor->anchor = find_anchor(peek, cursor, &(uint32_t){cursor->left});
}

static void add_group(struct runtime_walk *walk) {
    struct cursor *cursor = walk->state;
    struct peek *peek = &walk->peek;
    bool is_last = cursor->skipped_groups > 0;
    cursor->skipped_groups -= is_last;
    while (cursor->frame && !is_last) {
        uint32_t groups;
        if (unlikely(!cursor->has_looked_ahead && walk->ring.next >= walk->ring.capacity / 2) &&
            (groups = skip_middle(walk))) {
            cursor->skipped_groups = python.layout->frame_owner ? 0 : groups - 1;
            break;
        }
        uintptr_t record = cursor->frame;
        peek->has_failed = false;
        if (cursor->left-- == 0)
            return give_up(walk, FRAME_SKIPPED);
        if (!python_objects_is_entry_frame(peek, record) && !add_frame(walk, record))
            return give_up(walk, FRAME_LOST);
        is_last = ends_group(peek, record);
        cursor->frame = is_last
                            ? python_objects_frame_at(peek, record + python.layout->frame_previous)
                            : previous_of(peek, record);
    }
    move_to_next_evaluator(peek, cursor);
}

// As a generator yields, 3.12 unlinks its frame while that is still the current one. The callers
// are then found through the record of the evaluator before.
static uintptr_t skip_unlinked(struct peek *peek, uintptr_t state, uintptr_t record) {
    const struct python_layout *layout = python.layout;
    if (layout->minor != 12 || !record || previous_of(peek, record) ||
        python_objects_is_entry_frame(peek, record))
        return record;
    uintptr_t c_frame = peek_word(peek, state + layout->state_c_frame);
    c_frame = peek_word(peek, c_frame + layout->c_frame_previous);
    return peek_word(peek, c_frame + layout->c_frame_frame);
}

static void open_state(struct peek *peek, struct cursor *cursor, uintptr_t state, uint32_t *left) {
    const struct python_layout *layout = python.layout;
    cursor->frame = skip_unlinked(peek, state, python_threads_innermost_frame(peek, state));
    if (layout->state_c_frame && !layout->frame_owner)
        cursor->c_frame = peek_word(peek, state + layout->state_c_frame);
    cursor->anchor = find_anchor(peek, cursor, left);
    cursor->has_frames |= cursor->frame != 0;
    uintptr_t interpreter = peek_word(peek, state + layout->state_interpreter);
    cursor->may_be_collecting = PEEK(int, peek, interpreter + python.interpreter_collecting);
}

// With subinterpreters, one stack may have frames of several states, and a thread may borrow the
// first state of an interpreter that another has made. So the states are ranked by where their
// anchors lie in the thread's stack, and this opens the next, if there is one. 3.9 has no anchors,
// and there the newer interpreter is taken for the inner one.
static __attribute__((noinline)) void open_next_state(struct runtime_walk *walk) {
    enum { WORK_FOR_EACH_STATE = 5 };
    struct cursor *cursor = walk->state, before = *cursor;
    struct peek *peek = &walk->peek;
    const struct thread *thread = walk->thread;
    bool has_anchors = python.layout->minor > 9;
    struct python_states states = {0};
    uint32_t left = MAX_FRAMES; // for all the states, some of which other threads run
    while (thread && python_threads_next_state(peek, &states)) {
        if (!python_threads_was_made_by(peek, states.state, thread) &&
            !(has_anchors && states.is_first))
            continue;
        struct cursor next = before;
        open_state(peek, &next, states.state, &left);
        next.rank = has_anchors ? next.anchor : (uintptr_t)states.passed;
        if (next.frame && next.rank > before.rank && (!cursor->frame || next.rank < cursor->rank) &&
            (!has_anchors || (next.rank >= thread->stack.low && next.rank < thread->stack.high)))
            *cursor = next;
    }
    walk->work_left -= states.passed * WORK_FOR_EACH_STATE + (int)(MAX_FRAMES - left);
    cursor->rank = cursor->frame ? cursor->rank : 0;
}

void python_frames_begin(struct runtime_walk *walk) {
    struct cursor *cursor = walk->state;
    // At shutdown the interpreter frees the states and code of threads that are still running.
    if (!walk->is_other_thread && python.is_finalizing())
        return;
    if (walk->is_in_hook && unlikely(python_heap_is_sample_in_doubt))
        frame_ring_put(&walk->ring, FRAME_MAYBE_REUSED);
    cursor->left = MAX_FRAMES;
    cursor->table_bytes_left = MAX_TABLE_BYTES;
    if (unlikely(python_threads_has_subinterpreters(&walk->peek)))
        open_next_state(walk);
    uintptr_t state = cursor->frame ? 0 : python_threads_find_state(walk);
    if (state)
        open_state(&walk->peek, cursor, state, &(uint32_t){MAX_FRAMES});
    atomic_fetch_add_explicit(&walks, cursor->has_frames, memory_order_relaxed);
}

// Only the thread that collects has one of the collector's functions in its stack. A hook's stack
// gets the frame only above a finalizer: as a leaf, it would take the charge for a block or a wait.
static bool add_collector(struct runtime_walk *walk, uintptr_t address) {
    struct cursor *cursor = walk->state;
    if (python.collector.count == 0)
        caveats_add(CAVEAT_EVERY_PROFILE,
                    "In this build of Python, the garbage collector's time is shown as "
                    "that of the function that set it off.");
    for (size_t i = 0; i < python.collector.count; i++) {
        if (runtime_range_has(python.collector.parts[i], address)) {
            cursor->may_be_collecting = false;
            if (!walk->is_in_hook || cursor->last_added)
                frame_ring_put(&walk->ring, FRAME_COLLECTOR);
            return true;
        }
    }
    return false;
}

// A greenlet has frames of its own, so once those are used up, greenlet's library is where it was
// started. The native stack beyond that is stale, or another greenlet's.
static bool add_greenlet(struct runtime_walk *walk) {
    struct cursor *cursor = walk->state;
    walk->has_ended = !cursor->frame;
    return walk->has_ended && cursor->has_frames;
}

bool python_frames_add(struct runtime_walk *walk, const struct native_frame *native) {
    struct cursor *cursor = walk->state;
    if (unlikely(!runtime_range_has(python.code, native->address)))
        return native->has_module ? add_greenlet(walk) : cursor->has_frames;
    if (unlikely(cursor->may_be_collecting) && add_collector(walk, native->address))
        return true;
    bool is_evaluator = python_is_evaluator(native->address), has_added = false;
    if (unlikely(is_evaluator && !cursor->frame && cursor->rank))
        open_next_state(walk);
    if (python.layout->minor == 9) {
        // 3.9 has no anchors, so each evaluator takes the next Python frame. One that is just
        // starting has none yet and takes its caller's, which leaves the outermost with none.
        has_added = is_evaluator && cursor->has_frames;
        if (is_evaluator)
            add_group(walk);
    } else {
        for (; cursor->frame && cursor->anchor < native->caller_sp; has_added = true)
            add_group(walk);
    }
    // An evaluator that got no frames is starting or ending, if a signal has interrupted it.
    // Otherwise we have not found its frames, and its native frame stays.
    if (is_evaluator)
        return has_added || (native->is_interrupted && cursor->has_frames);
    return has_added || (cursor->has_frames && !python.shares_module);
}

void python_frames_finish(struct runtime_walk *walk) {
    struct cursor *cursor = walk->state;
    for (; cursor->frame; add_group(walk))
        cursor->skipped_groups = 0;
    if (cursor->last_added && walk->thread && walk->needs_name)
        python_threads_copy_name(walk, cursor->last_added);
}

const char *python_frames_caveat(void) {
    return failures >= NOTABLE_COUNT && failures > walks / NOTABLE_SHARE
               ? "Many stacks lack Python frames, and have [callers unknown] instead: this "
                 "interpreter's frames are not laid out as those of its version usually are."
               : NULL;
}
