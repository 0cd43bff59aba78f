// Nothing lists a process's greenlets. But from version 2 each has a C++ object, here called its
// state, which comes from Python's allocator and starts with a pointer to a virtual table in
// greenlet's module. So we look for that pointer in the blocks of about that size.
//
// A state has these words, of which those in brackets depend on the version:
//   the virtual table, [its greenlet], the exception being handled, the arguments of a switch,
//   the native stack, the context, the top frame, [more of the thread's state], [its greenlet],
//   its thread's main greenlet
// In a main greenlet's state, the last of those is followed by greenlet's record of the thread.
#include "shim/runtimes/python/greenlets.h"

#include "shim/process/threads/threads.h"
#include "shim/runtimes/python/blocks.h"
#include "shim/runtimes/python/cache.h"
#include "shim/runtimes/python/objects.h"

#include <limits.h>
#include <string.h>

#define WORD sizeof(uintptr_t)

// The size of a state's block, in any version.
enum { SMALLEST_STATE = 144, LARGEST_STATE = 320 };

// From the start of the native stack's record.
enum { STACK_START = 0, STACK_STOP = WORD, STACK_SAVED = 3 * WORD, TOP_FRAME = 6 * WORD };

// Under -X dev a block starts with two words: its size, and then a letter and these bytes.
#define DEBUG_GUARD UINT64_C(0xfdfdfdfdfdfdfd)

// Py_TPFLAGS_READY.
enum { IS_READY = 1 << 12 };

enum { ATTEMPTS = 4, MAX_FRAMES = 1 << 15, FRAMES_PER_PACE = 4096, MAX_TABLE_BYTES = 1 << 20 };

struct scan {
    struct python_blocks_scan blocks;
    struct runtime_range module;
    uintptr_t type;
    bool has_misfits; // some block started as a state does, and went on otherwise
    size_t frames_read;
};

static const char UNKNOWN_VERSION[] =
    "Parked greenlets are not shown: this greenlet is not laid out as versions 2 and 3 are.";
static const char OTHER_ALLOCATOR[] =
    "Parked greenlets are not shown: they are found in Python's own allocator, which is not in "
    "use. Unset PYTHONMALLOC to see them.";
static const char PERHAPS_HIDDEN[] =
    "No parked greenlets were found. In a free-threaded Python, older releases of greenlet keep "
    "them where they can't be found.";

// Why the latest search could not be made, or NULL.
static const char *obstacle;

// The python_blocks_bit of a main greenlet's state, and of any other's, once one has been seen.
static uint64_t main_size, other_size;

static uintptr_t find_type(void) {
    return exports_find_anywhere("PyGreenlet_Type");
}

static bool is_state(const struct scan *scan, uintptr_t state) {
    return runtime_range_has(scan->module, peek_word(&scan->blocks.search->peek, state));
}

// A greenlet is an object's header, its weak references, its dictionary and its state.
static uintptr_t state_of(struct peek *peek, uintptr_t greenlet) {
    return peek_word(peek, greenlet + python.layout->object_size + 2 * WORD);
}

// The second word is the greenlet or a pointer to the exception, whose record grew smaller in 3.11.
static uintptr_t stack_of(struct peek *peek, uintptr_t state) {
    uintptr_t second = peek_word(peek, state + WORD);
    size_t exception_words = python.layout->minor >= 11 ? 3 : 5, argument_words = 2;
    bool has_greenlet = second && state_of(peek, second) == state;
    return state + (1 + has_greenlet + exception_words + argument_words) * WORD;
}

// Version 2 keeps a greenlet just before the main one.
static uintptr_t greenlet_of(struct peek *peek, uintptr_t state, uintptr_t main_field) {
    const uintptr_t fields[] = {state + WORD, main_field, main_field - WORD};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (state_of(peek, peek_word(peek, fields[i])) == state)
            return peek_word(peek, fields[i]);
    return 0;
}

// The field of a state that has its thread's main greenlet, or 0. The words before it are skipped
// by trial, since each release of greenlet or of Python changes them. Trying a number costs a
// fault, so later searches start near the first result: a main greenlet's is one word earlier at
// most.
static uintptr_t find_main_field(const struct scan *scan, uintptr_t state) {
    static size_t skipped;
    struct peek *peek = &scan->blocks.search->peek;
    uintptr_t first = stack_of(peek, state) + TOP_FRAME + WORD;
    for (uintptr_t field = first + skipped; field < state + LARGEST_STATE; field += WORD) {
        uintptr_t object = peek_word(peek, field);
        if (object && object % WORD == 0 && python_objects_type_of(peek, object) == scan->type &&
            peek_word(peek, stack_of(peek, state_of(peek, object)) + STACK_STOP) == UINTPTR_MAX) {
            if (!skipped && field > first && greenlet_of(peek, state, field))
                skipped = field - first - WORD;
            return field;
        }
    }
    return 0;
}

// The greenlets of a thread that has ended are dead, though they keep their frames.
static bool has_live_thread(const struct scan *scan, uintptr_t main_field) {
    struct peek *peek = &scan->blocks.search->peek;
    uintptr_t field = find_main_field(scan, state_of(peek, peek_word(peek, main_field)));
    return field && peek_word(peek, field + WORD);
}

// A greenlet runs on its thread's own stack.
static uintptr_t thread_of(uintptr_t stack_start) {
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread->state >= THREAD_STARTED && stack_start >= thread->stack.low &&
            stack_start < thread->stack.high)
            return (uintptr_t)thread->handle;
    return 0;
}

// A greenlet has a top frame only while it is parked. If it runs only compiled code, such as a
// method of gevent's queue, it has none, and is known by the saved copy of its native stack.
static bool is_parked_at(struct peek *peek, uintptr_t stack, uintptr_t top) {
    return (top || peek_word(peek, stack + STACK_SAVED)) &&
           peek_word(peek, stack + TOP_FRAME) == top;
}

// Fills the ring, and returns a hash of what it read, or 0 if the greenlet was seen to move. From
// 3.12 greenlet links a parked one's frames past the entry frames, which are on the native stack.
static uint64_t read_frames(struct scan *scan, uintptr_t stack, uintptr_t top) {
    const struct python_layout *layout = python.layout;
    struct coroutine_search *search = scan->blocks.search;
    struct peek *peek = &search->peek;
    coroutine_search_clear_ring(search);
    peek->has_failed = false;
    int32_t table_bytes = MAX_TABLE_BYTES;
    uint64_t hash = 1;
    // From 3.11 a frame object is a header, f_back, and a pointer to the frame's record.
    uintptr_t record =
        top && layout->minor >= 11 ? peek_word(peek, top + layout->object_size + WORD) : top;
    for (int depth = 0; record && depth < MAX_FRAMES; depth++, scan->frames_read++) {
        uintptr_t code = python_objects_reference(peek, record + layout->frame_code);
        struct python_lines_query query = {code, python_cache_identify(peek, code), &table_bytes};
        if (python_objects_is_entry_frame(peek, record) ||
            python_objects_type_of(peek, code) != python.code_type ||
            !is_parked_at(peek, stack, top))
            return 0;
        frame of = python_frames_name(peek, record, query, true);
        if (of)
            frame_ring_put(&search->ring, of);
        hash = hash_word(hash_word(hash, record), of);
        record = peek_word(peek, record + layout->frame_previous);
    }
    if (record)
        frame_ring_put(&search->ring, FRAME_SKIPPED);
    return !peek->has_failed && is_parked_at(peek, stack, top) ? hash : 0;
}

// It may run and park again between two of our reads, so its frames count only if they are the same
// twice. False if it is to be tried again.
static bool visit_if_parked(struct scan *scan, uintptr_t state, const struct coroutine *greenlet) {
    struct coroutine_search *search = scan->blocks.search;
    struct peek *peek = &search->peek;
    uintptr_t stack = stack_of(peek, state), top = peek_word(peek, stack + TOP_FRAME);
    if (!is_state(scan, state) || (!top && !is_parked_at(peek, stack, top)))
        return true;
    uint64_t hash = read_frames(scan, stack, top);
    if (!hash || hash != read_frames(scan, stack, top) || state_of(peek, greenlet->id) != state)
        return false;
    search->visit(search, greenlet);
    return true;
}

static uint64_t wanted_sizes(void) {
    return main_size && other_size
               ? main_size | other_size
               : 2 * python_blocks_bit(LARGEST_STATE) - python_blocks_bit(SMALLEST_STATE);
}

static void visit_state(struct scan *scan, uintptr_t state, uint32_t size) {
    struct coroutine_search *search = scan->blocks.search;
    struct peek *peek = &search->peek;
    uintptr_t stack = stack_of(peek, state), start = peek_word(peek, stack + STACK_START);
    if (start <= 1) // it is dead, or has not started, or has never been left
        return;
    uintptr_t main_field = find_main_field(scan, state);
    struct coroutine greenlet = {.id = main_field ? greenlet_of(peek, state, main_field) : 0,
                                 .thread = thread_of(start)};
    scan->has_misfits |= !greenlet.id;
    if (!greenlet.id)
        return;
    bool is_main = peek_word(peek, stack + STACK_STOP) == UINTPTR_MAX;
    stpncpy(greenlet.name, is_main ? "main greenlet" : "greenlet", sizeof greenlet.name - 1);
    *(is_main ? &main_size : &other_size) |= python_blocks_bit(size);
    scan->blocks.sizes = wanted_sizes();
    if (!has_live_thread(scan, main_field))
        return;
    if (!greenlet.thread) { // a fork has left it behind
        search->stopped += is_parked_at(peek, stack, peek_word(peek, stack + TOP_FRAME));
        return;
    }
    int attempts = 0;
    while (attempts < ATTEMPTS && !visit_if_parked(scan, state, &greenlet))
        attempts++;
    search->unreadable += attempts == ATTEMPTS;
    coroutine_search_clear_ring(search);
}

SERVER_ONLY static void visit_block(struct python_blocks_scan *blocks, uintptr_t block,
                                    uint32_t size) {
    struct scan *scan = (struct scan *)blocks;
    bool has_header = peek_word(&blocks->search->peek, block + WORD) >> CHAR_BIT == DEBUG_GUARD;
    uintptr_t state = block + (has_header ? 2 * WORD : 0);
    if (likely(!is_state(scan, state)))
        return;
    visit_state(scan, state, size);
    if (scan->frames_read >= FRAMES_PER_PACE) {
        scan->frames_read = 0;
        coroutine_search_pace(blocks->search);
    }
}

void python_greenlets_find(struct coroutine_search *search) {
    const struct python_layout *layout = python.layout;
    struct peek *peek = &search->peek;
    uintptr_t type = search->sample_size ? 0 : find_type();
    if (!type || !(peek_word(peek, type + layout->type_flags) & IS_READY))
        return;
    peek_close(peek);
    const struct module *module = modules_look_up(search->arena, type);
    peek_open(peek);
    search->is_partial |= !module;
    if (!module)
        return;
    struct scan scan = {.blocks = {search, wanted_sizes(), visit_block},
                        .module = {module->header, module->end - module->header},
                        .type = type};
    if (peek_word(peek, type + layout->type_basic_size) !=
        (uintptr_t)layout->object_size + 3 * WORD)
        obstacle = UNKNOWN_VERSION;
    else if (!python_blocks_scan(&scan.blocks, type))
        obstacle = OTHER_ALLOCATOR;
    else if (main_size || other_size)
        obstacle = NULL;
    else
        obstacle = scan.has_misfits           ? UNKNOWN_VERSION
                   : layout->is_free_threaded ? PERHAPS_HIDDEN
                                              : NULL;
}

void python_greenlets_add_caveat(struct coroutine_caveats *caveats) {
    if (!caveats->is_sample)
        coroutine_caveats_add(caveats, obstacle);
    else if (find_type())
        coroutine_caveats_add(caveats, "Parked greenlets are not in this profile. The goroutine "
                                       "profile shows where each one waits.");
}
