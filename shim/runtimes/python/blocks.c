#include "shim/runtimes/python/blocks.h"

#include "shim/runtimes/python/heap.h"

#define READ(peek, type, address, field)                                                           \
    peek_number(peek, (address) + offsetof(struct type, field), sizeof((struct type){0}).field)

// About a millisecond of cache misses.
enum { READS_PER_PACE = 8192 };

struct heap {
    struct python_blocks_scan *scan;
    struct peek *peek;
    uintptr_t known; // the pool or the segment of the object that we were given
    uintptr_t pool_size;
    size_t reads;
    bool is_late; // the search has passed its deadline
};

static void pace(struct heap *heap, size_t reads) {
    heap->reads += reads;
    if (heap->reads >= READS_PER_PACE) {
        heap->reads = 0;
        coroutine_search_pace(heap->scan->search);
        heap->is_late = coroutine_search_is_late(heap->scan->search);
    }
}

static bool is_wanted(const struct heap *heap, uint32_t size) {
    return !heap->is_late && heap->scan->sizes & python_blocks_bit(size);
}

static void visit_blocks(struct heap *heap, uintptr_t first, uintptr_t end, uint32_t size) {
    size_t count = 0;
    for (uintptr_t block = first; block + size <= end; block += size, count++)
        heap->scan->visit(heap->scan, block, size);
    pace(heap, count);
}

// Each allocator reaches its arenas through a static variable, which we know by its value. This
// returns its address, or 0. In 3.12 it is part of _PyRuntime. Otherwise it starts as zero, and so
// lies near the module's end.
static uintptr_t find_variable(struct heap *heap, bool (*fits)(const struct heap *, uintptr_t)) {
    static uintptr_t found;
    if (found && fits(heap, peek_word(heap->peek, found)))
        return found;
    const struct module *module = modules_get(python.module_id);
    struct runtime_range range = python.runtime;
    if (python.layout->minor != 12 && module)
        range = (struct runtime_range){module->code_limit, module->end - module->code_limit};
    for (uintptr_t at = (range.start + range.size) & -sizeof at; (at -= sizeof at) >= range.start;
         pace(heap, 1)) {
        uintptr_t value = peek_word(heap->peek, at);
        if (value && value % sizeof value == 0 && fits(heap, value))
            return found = at;
    }
    return 0;
}

// pymalloc's pool_header and arena_object, which are the same from 3.9 to 3.15.

struct pymalloc_pool {
    uintptr_t used, free_block, next, previous;
    uint32_t arena_index, size_index, next_offset, last_offset;
};

struct pymalloc_arena {
    uintptr_t start;    // or 0 if the entry is unused
    uintptr_t pool_end; // no pool has been made beyond this
    uint32_t free_pools, pools;
    uintptr_t free_pool, next, previous;
};

enum { SMALL_POOL = 4 * KIB, LARGE_POOL = 16 * KIB, LARGEST_ARENA = 2 * MIB, MAX_ARENAS = 1 << 20 };

// The length of the table of arenas is not exported. It ends where this many entries in a row fail
// a check, which a single one does while its arena is being made.
enum { MISFITS_AT_END = 4 };

static uint32_t block_size(struct peek *peek, uintptr_t pool) {
    return ((uint32_t)READ(peek, pymalloc_pool, pool, size_index) + 1) * PYTHON_BLOCKS_STEP;
}

static bool is_pool(const struct heap *heap, uintptr_t pool) {
    uint32_t size = block_size(heap->peek, pool);
    return python_blocks_bit(size) > 1 &&
           READ(heap->peek, pymalloc_pool, pool, last_offset) + size == heap->pool_size;
}

SERVER_ONLY static bool is_pymalloc_table(const struct heap *heap, uintptr_t table) {
    struct peek *peek = heap->peek;
    uintptr_t index = READ(peek, pymalloc_pool, heap->known, arena_index);
    uintptr_t arena = table + index * sizeof(struct pymalloc_arena);
    uintptr_t start = READ(peek, pymalloc_arena, arena, start);
    if (heap->known - start >= LARGEST_ARENA)
        return false;
    uintptr_t end = READ(peek, pymalloc_arena, arena, pool_end);
    uintptr_t size = READ(peek, pymalloc_arena, arena, pools) * heap->pool_size;
    return heap->known < end && end % heap->pool_size == 0 && size <= LARGEST_ARENA &&
           end - start < size + heap->pool_size;
}

// False if the entry fails a check.
static bool scan_pymalloc_arena(struct heap *heap, uintptr_t table, uint32_t index) {
    const size_t entry_size = sizeof(struct pymalloc_arena);
    struct peek *peek = heap->peek;
    uintptr_t arena = table + index * entry_size, start = READ(peek, pymalloc_arena, arena, start);
    if (!start) { // unused entries are linked to each other
        uintptr_t next = READ(peek, pymalloc_arena, arena, next) - table;
        return next % entry_size == 0 && next / entry_size < MAX_ARENAS;
    }
    uintptr_t end = READ(peek, pymalloc_arena, arena, pool_end);
    uintptr_t pool = (start + heap->pool_size - 1) & -heap->pool_size;
    if (end - start > LARGEST_ARENA || !is_pool(heap, pool) ||
        READ(peek, pymalloc_pool, pool, arena_index) != index)
        return false;
    for (; pool < end; pool += heap->pool_size, pace(heap, 1)) {
        uint32_t size = block_size(peek, pool);
        if (!is_wanted(heap, size) || !(uint32_t)READ(peek, pymalloc_pool, pool, used))
            continue;
        uintptr_t used = READ(peek, pymalloc_pool, pool, next_offset);
        visit_blocks(heap, pool + sizeof(struct pymalloc_pool),
                     pool + (used < heap->pool_size ? used : heap->pool_size), size);
    }
    return true;
}

// The table moves as it grows, so it is looked up again for each arena.
static bool scan_pymalloc(struct heap *heap, uintptr_t object, uintptr_t pool_size) {
    heap->pool_size = pool_size;
    heap->known = object & -pool_size;
    if (!is_pool(heap, heap->known) || !find_variable(heap, is_pymalloc_table))
        return false;
    uint32_t misfits = 0;
    for (uint32_t index = 0; misfits < MISFITS_AT_END && index < MAX_ARENAS; index++) {
        uintptr_t table = peek_word(heap->peek, find_variable(heap, is_pymalloc_table));
        if (!table || heap->is_late)
            break;
        misfits = scan_pymalloc_arena(heap, table, index) ? 0 : misfits + 1;
        pace(heap, 1);
    }
    heap->scan->search->is_partial |= misfits < MISFITS_AT_END;
    return true;
}

// The starts of mi_arena_t, mi_segment_t and mi_page_t, in the mimalloc 2.1 that CPython includes.
// An arena is divided into segments, and a segment into slices. A pool of small blocks is one
// slice.

struct mimalloc_arena {
    uintptr_t id, origin[3], start, segments;
};

struct mimalloc_segment {
    uintptr_t index; // in its arena
    uint32_t arena_id;
    uintptr_t unread[25];
    uintptr_t cookie; // its address XOR a secret
    uintptr_t unread_too[5];
};

struct mimalloc_slice {
    uint32_t count, offset;
    uint16_t flags, capacity;
    uintptr_t free_block;
    uint32_t used, block_size;
};

enum { SEGMENT_SIZE = 32 * MIB, SLICE_SIZE = 64 * KIB, MAX_SEGMENTS = 1 << 16 };
enum { MAX_MIMALLOC_ARENAS = 112 };

static uintptr_t slice_of(uintptr_t address) {
    size_t record_size = python.layout->is_free_threaded ? 96 : 80;
    return (address & -(uintptr_t)SEGMENT_SIZE) + sizeof(struct mimalloc_segment) +
           address % SEGMENT_SIZE / SLICE_SIZE * record_size;
}

static uintptr_t secret_of(struct peek *peek, uintptr_t segment) {
    return READ(peek, mimalloc_segment, segment, cookie) ^ segment;
}

SERVER_ONLY static bool is_known_mimalloc_arena(const struct heap *heap, uintptr_t arena) {
    struct peek *peek = heap->peek;
    return READ(peek, mimalloc_arena, arena, start) ==
               heap->known - READ(peek, mimalloc_segment, heap->known, index) * SEGMENT_SIZE &&
           (uint32_t)READ(peek, mimalloc_arena, arena, id) ==
               READ(peek, mimalloc_segment, heap->known, arena_id);
}

// A pool leaves the place of its first block empty.
static void scan_segment(struct heap *heap, uintptr_t segment) {
    struct peek *peek = heap->peek;
    for (uintptr_t pool = segment; pool < segment + SEGMENT_SIZE; pool += SLICE_SIZE) {
        uintptr_t slice = slice_of(pool);
        uint32_t size = (uint32_t)READ(peek, mimalloc_slice, slice, block_size);
        uintptr_t used = (READ(peek, mimalloc_slice, slice, capacity) + 1) * size;
        if (is_wanted(heap, size) && READ(peek, mimalloc_slice, slice, count) == 1)
            visit_blocks(heap, pool + size, pool + (used < SLICE_SIZE ? used : SLICE_SIZE), size);
        pace(heap, 1);
    }
}

// An arena's id is one more than its place in an array of pointers.
static bool scan_mimalloc(struct heap *heap, uintptr_t object) {
    struct peek *peek = heap->peek;
    heap->known = object & -(uintptr_t)SEGMENT_SIZE;
    uintptr_t index = READ(peek, mimalloc_segment, heap->known, arena_id) - 1;
    uint32_t size = (uint32_t)READ(peek, mimalloc_slice, slice_of(object), block_size);
    if (python.layout->minor < 13 || index >= MAX_MIMALLOC_ARENAS || python_blocks_bit(size) <= 1)
        return false;
    uintptr_t variable = find_variable(heap, is_known_mimalloc_arena);
    for (size_t i = 0; variable && i < MAX_MIMALLOC_ARENAS; i++) {
        uintptr_t arena = peek_word(peek, variable + (i - index) * sizeof arena);
        uintptr_t segment = READ(peek, mimalloc_arena, arena, start);
        for (uintptr_t left = READ(peek, mimalloc_arena, arena, segments) % MAX_SEGMENTS; left > 0;
             left--, segment += SEGMENT_SIZE, pace(heap, 1))
            if (secret_of(peek, segment) == secret_of(peek, heap->known))
                scan_segment(heap, segment);
    }
    return variable != 0;
}

// The blocks that the heap profile has sampled, and so moved out of pymalloc's pools. They are
// listed first and read afterwards, since the recorder yields, which it must not while a peek is
// open.

struct moved {
    struct heap *heap;
    struct runtime_range *blocks;
    size_t count, capacity;
};

SERVER_ONLY static void note_moved(uintptr_t address, size_t size, void *context) {
    struct moved *moved = context;
    struct coroutine_search *search = moved->heap->scan->search;
    size = (size + PYTHON_BLOCKS_STEP - 1) & -(size_t)PYTHON_BLOCKS_STEP;
    if (size > PYTHON_BLOCKS_LARGEST || !is_wanted(moved->heap, (uint32_t)size))
        return;
    if (allocator_reserve(&search->arena->allocator, &moved->blocks, &moved->capacity,
                          moved->count + 1, sizeof *moved->blocks))
        moved->blocks[moved->count++] = (struct runtime_range){address, size};
    else
        search->is_partial = true;
}

static void scan_moved(struct heap *heap, const struct runtime_heap_recorder *recorder) {
    struct moved moved = {.heap = heap};
    peek_close(heap->peek);
    if (!recorder->each(note_moved, &moved))
        heap->scan->search->is_partial = true;
    peek_open(heap->peek);
    for (size_t i = 0; i < moved.count && !heap->is_late; i++, pace(heap, 1))
        heap->scan->visit(heap->scan, moved.blocks[i].start, (uint32_t)moved.blocks[i].size);
}

// A type's dictionary, bases and resolution order live as long as it does. One is enough to lead to
// the allocator, unless it has been moved.
bool python_blocks_scan(struct python_blocks_scan *scan, uintptr_t type) {
    static const int words_after_dict_offset[] = {-3, 6, 7}; // tp_dict, tp_bases and tp_mro
    struct heap heap = {.scan = scan, .peek = &scan->search->peek};
    bool has_scanned = false;
    for (size_t i = 0; i < COUNT_OF(words_after_dict_offset) && !has_scanned; i++) {
        uintptr_t object = peek_word(heap.peek, type + python.layout->type_dict_offset +
                                                    words_after_dict_offset[i] * sizeof type);
        has_scanned = scan_pymalloc(&heap, object, SMALL_POOL) ||
                      scan_pymalloc(&heap, object, LARGE_POOL) || scan_mimalloc(&heap, object);
    }
    const struct runtime_heap_recorder *recorder = python_heap_holder_of_moved();
    if (recorder) {
        scan_moved(&heap, recorder);
        scan->search->is_partial |= !has_scanned;
    }
    return has_scanned || recorder;
}
