// Any bytes as Python's line tables and strings, as a WebAssembly module, and as damage to sound
// objects of Python and V8, such as a sample finds when it races with a collector. Each reader must
// end, and give UTF-8.
#include "tests/unit/support/fake_asyncio.h"
#include "tests/unit/support/fake_v8.h"
#include "tests/unit/support/fake_walk.h"

#include <assert.h>
#include <locale.h>

enum { LONGEST_INPUT = 4096 };

// Each three bytes are an offset and the byte to put there.
static void damage(void *heap, size_t heap_size, const uint8_t *bytes, size_t size) {
    for (size_t at = 0; at + 3 <= size; at += 3)
        ((uint8_t *)heap)[(size_t)(bytes[at] << 8 | bytes[at + 1]) % heap_size] = bytes[at + 2];
}

static void assert_utf8(const char *text) {
    assert(mbstowcs(NULL, text, 0) != (size_t)-1);
}

static void read_python(uint8_t choice, const uint8_t *bytes, size_t size) {
    fake_python_start(&fake_python_layouts[choice % COUNT_OF(fake_python_layouts)]);
    unsigned width = 1U << size % 3;
    uintptr_t name = fake_python_string(bytes, size / width, width, false);
    uintptr_t code = fake_python_code(name, 1, bytes, size);
    uintptr_t record = fake_python_frame(code, (int)size * 2, 0);
    for (int pass = 0; pass < 2; pass++) {
        struct runtime_walk walk = fake_walk_start();
        fake_python_line(&walk.peek, record, code, LONGEST_INPUT);
        walk.peek.has_failed = false;
        struct host_text text =
            python_objects_string_at(&walk.peek, code + python.layout->code_name);
        assert_utf8(fake_walk_name(&walk.peek, text));
        python_objects_find_attribute(&walk.peek, code, "_name");
        fake_walk_finish(&walk);
        damage(fake_python_heap, fake_python_used, bytes, size);
    }
}

static size_t tasks_seen, task_frames_seen;

static void check_task(struct coroutine_search *search, const struct coroutine *coroutine) {
    assert_utf8(coroutine->name);
    tasks_seen++;
    task_frames_seen += frame_ring_finish(&search->ring);
    coroutine_search_clear_ring(search);
}

static void find_tasks(uint32_t sample_size) {
    struct runtime_walk walk = fake_walk_start();
    fake_walk_finish(&walk);
    struct arena arena;
    arena_start(&arena);
    struct coroutine_search search = {sample_size, .arena = &arena, .ring = walk.ring,
                                      .visit = check_task};
    tasks_seen = task_frames_seen = 0;
    peek_open(&search.peek);
    python_asyncio_find(&search);
    peek_close(&search.peek);
    arena_release(&arena);
}

static void read_asyncio(uint8_t choice, const uint8_t *bytes, size_t size) {
    fake_python_start(&fake_python_layouts[choice % COUNT_OF(fake_python_layouts)]);
    size_t start = fake_python_used;
    fake_asyncio_start();
    find_tasks(0);
    assert(tasks_seen == 2 && task_frames_seen == 3);
    damage(fake_python_heap + start, fake_python_used - start, bytes, size);
    find_tasks(0);
    find_tasks(1);
}

static void read_v8(uint8_t choice, const uint8_t *bytes, size_t size) {
    fake_v8_start(11 + choice % 4);
    uintptr_t outer = fake_v8_function("outer", "", 0), middle = fake_v8_function("", "middle", 4);
    uintptr_t start = fake_v8_code(outer, middle, fake_v8_function("", "", 20));
    damage(fake_v8_heap, fake_v8_used * sizeof *fake_v8_heap, bytes, size);
    struct runtime_walk walk = fake_walk_start();
    v8_inlining_add(&walk, outer - 1, start + choice / 4);
    v8_functions_add(&walk, outer - 1);
    assert_utf8(fake_walk_finish(&walk));
}

static void read_wasm(uint8_t choice, const uint8_t *bytes, size_t size) {
    struct runtime_walk walk = fake_walk_start();
    walk.work_left = LONGEST_INPUT;
    struct peek_bytes module = {(uintptr_t)bytes, (uintptr_t)bytes + size};
    struct host_text name;
    if (v8_wasm_names_find(&walk, module, size, choice, &name) && name.length)
        assert(name.address >= module.at && name.address + name.length <= module.end);
    fake_walk_finish(&walk);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size == 0 || size > LONGEST_INPUT)
        return 0;
    if (MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    read_python(bytes[0], bytes + 1, size - 1);
    read_asyncio(bytes[0], bytes + 1, size - 1);
    read_v8(bytes[0], bytes + 1, size - 1);
    read_wasm(bytes[0], bytes + 1, size - 1);
    functions_reclaim(0);
    return 0;
}
