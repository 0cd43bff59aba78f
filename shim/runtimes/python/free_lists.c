// There are three ways to turn a list off. None leaves a state that the interpreter, or compiled
// code that uses its lists, could take for a list with something on it.
//
// - A linked list gets a count that lets nothing onto it. From 3.14 all lists are linked.
// - An array can't look both empty and full. So we wrap its type's deallocator, and give the dying
//   object a copy of its type. The interpreter then frees it, as it does one of a subclass.
// - What is put on any other list, we take off again and free.
#include "shim/runtimes/python/free_lists.h"

#include "shim/process/self.h"
#include "shim/runtimes/python/objects.h"

#include <string.h>

#define AT(type, address) (*(type *)(address))

typedef void deallocator(void *object);

enum { LONGEST_LIST = 2000, KEYS_LIST_LENGTH = 80, LONGEST_TUPLE = 20 };

// What is added to the count of a linked list that is off. From 3.14 the count has a value for
// that.
enum { OVER_ANY_LIMIT = 10000, DISABLED = -1 };

// How far a patch release may move the lists, and how often we look for them.
enum { SEARCH_DISTANCE = 2048, MAX_SEARCHES = 1000 };

enum { TYPE_IS_READY = 1 << 12, DICT_WATCHERS = 0xff };

enum { LIST, DICT, SLICE, CONTEXT, TUPLE, FLOAT, TYPES };

static struct wrapped_type {
    uintptr_t type;
    size_t size;
    deallocator *real;
    uint64_t kinds; // a bit for each that needs the wrapper
    _Alignas(max_align_t) char copy[512];
} types[TYPES];

// The other types that have a list, from 3.14.
static const char *const later_types[] = {
    "PyLong_Type",  "PyComplex_Type",   "PyMethod_Type",   "PyCFunction_Type", "PyCMethod_Type",
    "PyRange_Type", "PyRangeIter_Type", "PyListIter_Type", "PyTupleIter_Type"};

static struct state {
    uintptr_t reused_types[TYPES + COUNT_OF(later_types)];
    void *(*current_thread)(void);
    void *(*new_float)(double value);
    deallocator *release, *free_keys, *free_collected;
    size_t padding;
    int searches;
    _Atomic int found_at; // the true `float_list` of the layout, once it has been checked
    _Atomic bool has_types, has_keys_list;
    _Atomic uint64_t off_kinds, off_rows;
    _Atomic uint64_t stuck_kinds; // a sample of each has been of a type that can have no wrapper
    uint64_t linked_lists[PYTHON_KINDS]; // a bit for each row of the layout's
} state;

struct python_free_lists python_free_lists;

// Rises each time that a kind is turned on.
static _Atomic unsigned generation;

// The state that has the calling thread's lists, or 0.
static uintptr_t find_owner(void) {
    uintptr_t thread = (uintptr_t)state.current_thread();
    return !thread || python.layout->is_free_threaded
               ? thread
               : AT(uintptr_t, thread + python.layout->state_interpreter);
}

// The place that the layout counts from, or 0.
static uintptr_t find_lists(void) {
    uintptr_t owner = state.found_at ? find_owner() : 0;
    return owner ? owner + state.found_at : 0;
}

static uintptr_t *type_of(void *object) {
    return (uintptr_t *)((uintptr_t)object + python.layout->object_type);
}

// Returns true if that changed it.
static bool switch_linked_list(uintptr_t lists, struct python_linked_list row, bool is_off) {
    if (python.layout->minor < 14) {
        int *count = (int *)(lists + row.count);
        if (*count < 0 || is_off == (*count >= OVER_ANY_LIMIT))
            return false;
        *count += is_off ? OVER_ANY_LIMIT : -OVER_ANY_LIMIT;
        return true;
    }
    intptr_t *count = (intptr_t *)(lists + row.count);
    if (is_off == (*count == DISABLED))
        return false;
    void **next = AT(void **, lists + row.head);
    AT(void *, lists + row.head) = NULL;
    *count = is_off ? DISABLED : 0;
    for (void **block; (block = next);) {
        next = *block;
        if (row.head == python.layout->keys_list)
            state.free_keys(block);
        else
            AT(deallocator *, *type_of(block) + python.layout->type_free)(block);
    }
    return true;
}

static bool switch_linked_lists(uint64_t rows, bool is_off) {
    bool has_changed = false;
    for (uintptr_t lists = find_lists(); lists && rows; rows &= rows - 1)
        has_changed |=
            switch_linked_list(lists, python.layout->linked_lists[__builtin_ctzll(rows)], is_off);
    return has_changed;
}

static void empty_keys_list(uintptr_t lists) {
    if (!lists || !state.has_keys_list)
        return;
    void **keys = (void **)(lists + python.layout->keys_list);
    for (int *count = (int *)(lists + python.layout->keys_list_count); *count > 0;)
        state.free_keys(keys[--*count]);
}

static _Atomic(deallocator *) *deallocator_of(uintptr_t type) {
    return (void *)(type + python.layout->type_deallocate);
}

// A deallocator guards against deep recursion only if it is that of the object's type. So the copy
// has the real one, and any other type that is found to have the wrapper loses it: a subclass that
// has inherited it, or dict if a watcher might see the copy.
//
// The wrappers must end in a jump. Python 3.13 nests 10,000 deallocators before it guards, and a
// frame of ours in each would overflow a stack that is enough without us.
static void free_by_copy(int index, void *object, deallocator *wrapper, bool may_be_seen) {
    struct wrapped_type *wrapped = &types[index];
    uintptr_t *type = type_of(object);
    if (*type == wrapped->type && !may_be_seen)
        __atomic_store_n(type, (uintptr_t)wrapped->copy, __ATOMIC_RELAXED);
    else if (*deallocator_of(*type) == wrapper)
        *deallocator_of(*type) = wrapped->real;
    wrapped->real(object);
}

static void free_list(void *list) {
    free_by_copy(LIST, list, free_list, false);
}

static void free_tuple(void *tuple) {
    free_by_copy(TUPLE, tuple, free_tuple, false);
}

static void free_float(void *number) {
    free_by_copy(FLOAT, number, free_float, false);
}

static void free_dict(void *dict) {
    const uintptr_t *keys = (uintptr_t *)((uintptr_t)dict + python.layout->dict_keys);
    uintptr_t version = keys[-1];
    free_by_copy(DICT, dict, free_dict, python.layout->minor >= 12 && version & DICT_WATCHERS);
}

static void switch_wrappers(void);

// The copy's tp_free, which runs after a dict has dropped its keys. The list of keys is trusted
// once those have been seen to arrive on top of it.
static void free_dict_block(void *dict) {
    const struct python_layout *layout = python.layout;
    uintptr_t lists = find_lists(), keys = AT(uintptr_t, (uintptr_t)dict + layout->dict_keys);
    if (lists && !state.has_keys_list) {
        unsigned top = AT(unsigned, lists + layout->keys_list_count) - 1;
        if (top < KEYS_LIST_LENGTH && ((uintptr_t *)(lists + layout->keys_list))[top] == keys) {
            state.has_keys_list = true;
            switch_wrappers();
        }
    }
    empty_keys_list(lists);
    state.free_collected(dict);
}

static void free_slice(void *slice) {
    types[SLICE].real(slice);
    uintptr_t lists = find_lists();
    if (lists && AT(void *, lists + python.layout->slice_list) == slice) {
        AT(void *, lists + python.layout->slice_list) = NULL;
        state.free_collected(slice);
    }
}

static void free_context(void *context) {
    types[CONTEXT].real(context);
    uintptr_t lists = find_lists();
    if (lists && AT(void *, lists + python.layout->context_list) == context &&
        AT(int, lists + python.layout->context_list_count) == 1) {
        AT(void *, lists + python.layout->context_list) = NULL;
        AT(int, lists + python.layout->context_list_count) = 0;
        state.free_collected(context);
    }
}

static const struct {
    const char *name;
    deallocator *wrapper;
    int first_minor, last_minor;
} wrappers[TYPES] = {
    [LIST] = {"PyList_Type", free_list, 9, 13},
    [DICT] = {"PyDict_Type", free_dict, 9, 13},
    [SLICE] = {"PySlice_Type", free_slice, 10, 13},
    [CONTEXT] = {"PyContext_Type", free_context, 10, 13},
    [TUPLE] = {"PyTuple_Type", free_tuple, 9, 9},
    [FLOAT] = {"PyFloat_Type", free_float, 9, 9},
};

// A deallocator that another tool has installed is left alone.
static void switch_wrappers(void) {
    for (int i = 0; i < TYPES; i++) {
        bool is_in = types[i].kinds & state.off_kinds ||
                     (i == DICT && state.found_at && !state.has_keys_list);
        deallocator *from = is_in ? types[i].real : wrappers[i].wrapper;
        if (types[i].kinds && *deallocator_of(types[i].type) == from)
            atomic_compare_exchange_strong(deallocator_of(types[i].type), &from,
                                           is_in ? wrappers[i].wrapper : types[i].real);
    }
}

static unsigned add_size(size_t size, size_t like) {
    return python_free_lists.kinds[size + state.padding] =
               (uint8_t)((like + state.padding + sizeof size - 1) / sizeof size);
}

static size_t block_size_of(int index) {
    return AT(size_t, types[index].type + python.layout->type_basic_size) +
           (index == FLOAT ? 0 : python.layout->collector_header_size);
}

// False if the types are not ready yet.
static bool learn_types(void) {
    const struct python_layout *layout = python.layout;
    for (int i = 0; i < TYPES; i++)
        if (!(AT(unsigned long, types[i].type + layout->type_flags) & TYPE_IS_READY))
            return false;
    for (int i = 0; i < TYPES; i++) {
        if (layout->minor < wrappers[i].first_minor || layout->minor > wrappers[i].last_minor ||
            !runtime_range_has(python.code, (uintptr_t)*deallocator_of(types[i].type)))
            continue;
        types[i].real = *deallocator_of(types[i].type);
        memcpy(types[i].copy, (void *)types[i].type, types[i].size);
        for (size_t length = i == TUPLE; length < (i == TUPLE ? LONGEST_TUPLE : 1); length++) {
            size_t size = block_size_of(i) + length * sizeof(void *);
            types[i].kinds |= UINT64_C(1) << add_size(size, size);
        }
    }
    AT(deallocator *, types[DICT].copy + layout->type_free) = free_dict_block;
    for (size_t i = 0; i < COUNT_OF(layout->linked_lists) && layout->linked_lists[i].size; i++) {
        size_t size = (size_t)layout->linked_lists[i].size;
        state.linked_lists[add_size(size, size)] |= UINT64_C(1) << i;
    }
    // A tuple may have the size of the keys, and then its list goes with the dicts too.
    unsigned was = python_free_lists_kind(layout->keys_block_size + state.padding);
    unsigned dicts = add_size(layout->keys_block_size, block_size_of(DICT));
    state.linked_lists[dicts] |= state.linked_lists[was];
    state.linked_lists[was] = 0;
    types[TUPLE].kinds |= (types[TUPLE].kinds >> was & 1) << dicts;
    python_free_lists.dict_size = types[DICT].kinds ? block_size_of(DICT) + state.padding : 0;
    return true;
}

// From 3.14 we free what is on a list, so its head must be an object if the layout says so.
static bool is_plausible(struct peek *peek, uintptr_t lists, struct python_linked_list row) {
    const struct python_layout *layout = python.layout;
    uint32_t count = PEEK(uint32_t, peek, lists + row.count);
    uintptr_t head = peek_word(peek, lists + row.head);
    if (!head || !count || count > LONGEST_LIST)
        return !head && !count;
    return layout->minor < 14 || row.head == layout->keys_list ||
           peek_word(peek, python_objects_type_of(peek, head) + layout->type_flags) & TYPE_IS_READY;
}

// Zeros would pass for empty lists, so there must also be a dead pair on top of the list for pairs.
static bool are_lists_at(struct peek *peek, uintptr_t lists) {
    const struct python_linked_list *rows = python.layout->linked_lists;
    for (size_t i = 0; i < COUNT_OF(python.layout->linked_lists) && rows[i].size; i++)
        if (!is_plausible(peek, lists, rows[i]))
            return false;
    uintptr_t pair = peek_word(peek, lists + rows[2].head);
    return pair && python_objects_type_of(peek, pair) == types[TUPLE].type &&
           peek_word(peek, python_objects_body(pair)) == 2;
}

// Makes a float, drops it, and looks for where it went.
static void search(uintptr_t owner) {
    void *number = state.new_float(0);
    state.release(number);
    struct peek peek = {0};
    peek_open(&peek);
    for (int step = 0; number && step < SEARCH_DISTANCE && !state.found_at; step += sizeof owner) {
        for (int sign = -1; sign <= 1; sign += 2) {
            int at = python.layout->float_list + sign * step;
            if (at > 0 && peek_word(&peek, owner + at) == (uintptr_t)number &&
                are_lists_at(&peek, owner + at) && !peek.has_failed)
                state.found_at = at;
        }
    }
    peek_close(&peek);
}

void python_free_lists_start(const struct exports *exports, size_t padding) {
    bool is_same_copy = types[LIST].type == python_find_variable(exports, "PyList_Type").address;
    state.off_kinds = 0;
    state.found_at = 0;
    if (is_same_copy)
        switch_wrappers();
    int minor = python.layout->minor;
#define FIND(field, name) .field = (__typeof__(state.field))exports_find(exports, name).address
    struct state found = {
        FIND(current_thread,
             minor >= 13 ? "PyThreadState_GetUnchecked" : "_PyThreadState_UncheckedGet"),
        FIND(new_float, "PyFloat_FromDouble"),
        FIND(release, "Py_DecRef"),
        FIND(free_keys, minor >= 13 ? "PyMem_Free" : "PyObject_Free"),
        FIND(free_collected, "PyObject_GC_Del"),
        .padding = padding,
    };
    bool has_all = found.new_float && found.release && found.free_keys && found.free_collected;
    for (int i = 0; i < TYPES; i++) {
        struct export type = python_find_variable(exports, wrappers[i].name);
        types[i].type = found.reused_types[i] = type.address;
        types[i].size = type.size;
        types[i].kinds = 0;
        has_all &= type.size && type.size <= sizeof types[i].copy;
    }
    for (size_t i = 0; minor >= 14 && i < COUNT_OF(later_types); i++)
        found.reused_types[TYPES + i] = python_find_variable(exports, later_types[i]).address;
    state = has_all ? found : (struct state){0};
    python_free_lists = (struct python_free_lists){0};
}

bool python_free_lists_catch_up(void) {
    static THREAD_LOCAL unsigned seen_generation;
    if (!state.has_types) {
        state.has_types = state.current_thread && find_owner() && learn_types();
        return false;
    }
    if (!state.found_at && python.layout->float_list && state.searches < MAX_SEARCHES &&
        self_may_record() && find_owner()) {
        state.searches++;
        search(find_owner());
        switch_wrappers();
    }
    // The interpreter turns its lists off for good as it shuts down.
    if (seen_generation != generation && !python.is_finalizing()) {
        seen_generation = generation;
        for (unsigned kind = 1; kind < PYTHON_KINDS; kind++)
            if (!(state.off_kinds >> kind & 1))
                switch_linked_lists(state.linked_lists[kind], false);
    }
    return true;
}

void python_free_lists_switch(unsigned kind, bool is_off) {
    uint64_t bit = UINT64_C(1) << kind;
    if (is_off == ((state.off_kinds & bit) != 0) || python.is_finalizing())
        return;
    if (is_off) {
        state.off_kinds |= bit;
        state.off_rows |= state.linked_lists[kind];
    } else {
        state.off_kinds &= ~bit;
        state.off_rows &= ~state.linked_lists[kind];
    }
    for (size_t size = 0; size < HEAP_TALLIED_SIZES; size++)
        if (python_free_lists.kinds[size] == kind)
            python_free_lists.are_off[size] = is_off;
    switch_wrappers();
    generation += !is_off;
    switch_linked_lists(state.linked_lists[kind], is_off);
}

bool python_free_lists_keep_off(void) {
    return switch_linked_lists(state.off_rows, true);
}

// A dict that grows or is cleared drops its keys without dying. Taking them off the list as the
// next dict is made comes in time, since a dict is made before its keys.
void python_free_lists_note_dict(void) {
    empty_keys_list(find_lists());
    if (*deallocator_of(types[DICT].type) == types[DICT].real)
        switch_wrappers();
}

// Two of the debug hooks' three words come first, and then the collector's header if there is one.
bool python_free_lists_may_take(const void *block, size_t size) {
    if (size == python.layout->keys_block_size + state.padding)
        return true;
    uintptr_t start = (uintptr_t)block + state.padding * 2 / 3;
    struct peek peek = {0};
    peek_open(&peek);
    uintptr_t plain = python_objects_type_of(&peek, start);
    uintptr_t collected =
        python_objects_type_of(&peek, start + python.layout->collector_header_size);
    peek_close(&peek);
    for (int i = SLICE; i <= CONTEXT && python.layout->minor < wrappers[i].first_minor; i++)
        if (collected == types[i].type)
            state.stuck_kinds |= UINT64_C(1) << python_free_lists_kind(size);
    for (size_t i = 0; i < COUNT_OF(state.reused_types) && state.reused_types[i]; i++)
        if (plain == state.reused_types[i] || collected == state.reused_types[i])
            return true;
    return false;
}

bool python_free_lists_is_stuck_on(size_t size) {
    unsigned kind = python_free_lists_kind(size);
    if (!kind || !python_free_lists_are_off(size))
        return false;
    if (python.layout->minor < 14 && size == python.layout->keys_block_size + state.padding)
        return !state.has_keys_list;
    return state.stuck_kinds >> kind & 1 || (state.linked_lists[kind] && !state.found_at);
}
