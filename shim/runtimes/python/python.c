// Finds CPython in a module, and checks that it is laid out as we expect.
#include "shim/runtimes/python/python.h"

#include "shim/base/caveats.h"
#include "shim/process/loader.h"
#include "shim/runtimes/python/cache.h"
#include "shim/runtimes/python/disassembly.h"
#include "shim/runtimes/python/duty_cycle.h"
#include "shim/runtimes/python/greenlets.h"
#include "shim/runtimes/python/heap.h"
#include "shim/runtimes/python/objects.h"
#include "shim/runtimes/python/threads.h"
#include "shim/support/path.h"

#include <string.h>

static const struct python_layout layouts[] = {
#include "shim/runtimes/python/layouts.inc"
};

static const char EVALUATOR[] = "_PyEval_EvalFrameDefault";

static const char UNKNOWN_VERSION[] = "Stacks have no Python frames: this Python is not a release "
                                      "of CPython from 3.9 to 3.15.";
static const char UNKNOWN_LAYOUT[] = "Stacks have no Python frames: this build of Python is not "
                                     "laid out as its version usually is.";
static const char SECOND_PYTHON[] = "This process has loaded a second Python, whose frames are not "
                                    "shown.";

struct python python;

struct export python_find_variable(const struct exports *exports, const char *name) {
    const struct module *program = modules_find(loader_executable_header());
    struct export own = exports_find(exports, name), copy = {0};
    if (program && program != exports->module) {
        struct exports programs = exports_of(program);
        if (!exports_find(&programs, EVALUATOR).address)
            copy = exports_find(&programs, name);
    }
    return copy.address ? copy : own;
}

// 0 for a version that is older than 3.9, or is not yet a release candidate.
static int find_minor(const struct exports *exports) {
    enum { CANDIDATE = 0xc };
    uint32_t version;
    if (peek_copy(exports_find(exports, "Py_Version").address, &version, sizeof version))
        return version >> 24 == 3 && (version >> 4 & 15) >= CANDIDATE ? (uint8_t)(version >> 16)
                                                                      : 0;
    return exports_find(exports, "Py_NewRef").address         ? 10
           : exports_find(exports, "PyFrame_GetBack").address ? 9
                                                              : 0;
}

static const struct python_layout *find_layout(const struct exports *exports) {
    int minor = find_minor(exports);
    bool is_free_threaded = exports_find(exports, "_Py_DecRefShared").address;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].minor == minor && layouts[i].is_free_threaded == is_free_threaded)
            return &layouts[i];
    return NULL;
}

static bool passes_checks(struct peek *peek, const struct python *found) {
    const struct python_layout *layout = found->layout;
    for (size_t i = 0; i < COUNT_OF(layout->checks) && layout->checks[i].offset; i++)
        if (peek_word(peek, found->runtime.start + layout->checks[i].offset) !=
            (uintptr_t)layout->checks[i].value)
            return false;
    return found->this_thread_state && found->is_finalizing && found->is_initialized &&
           found->runtime.start && found->string_type &&
           peek_word(peek, found->code_type + layout->type_basic_size) ==
               (uintptr_t)layout->code_size;
}

// For the fields of a layout that may differ between patch releases.
static int find_offset(struct peek *peek, const struct python *found, int offset) {
    return found->layout->minor >= 13 ? (int)peek_word(peek, found->runtime.start + offset)
                                      : offset;
}

// Another thread may have attached to this same module a moment ago.
static bool has_other_python(const struct module *module) {
    return python.module_id && python.code.start && python.code.start != module->code_start &&
           modules_confirm(python.module_id, python.code.start) &&
           modules_get(python.module_id)->serial == python.module_serial;
}

static bool refuse(const char *caveat) {
    caveats_add(CAVEAT_EVERY_PROFILE, caveat);
    return false;
}

SIGNAL_SAFE static bool attach(const struct exports *exports,
                               runtime_function_finder *find_function) {
    const struct module *module = exports->module;
    struct export evaluator = exports_find(exports, EVALUATOR);
    if (has_other_python(module))
        return refuse(SECOND_PYTHON);
    struct export runtime = python_find_variable(exports, "_PyRuntime");
    uintptr_t is_finalizing = exports_find(exports, "Py_IsFinalizing").address;
    is_finalizing =
        is_finalizing ? is_finalizing : exports_find(exports, "_Py_IsFinalizing").address;
    const char *name = path_base_name(module->path);
    struct python found = {
        find_layout(exports),
        module->id,
        module->serial,
        .code = {module->code_start, module->code_limit - module->code_start},
        .runtime = {runtime.address, runtime.size},
        .evaluator = {{evaluator.address, evaluator.size}},
        .shares_module = strncmp(name, "python", strlen("python")) != 0 &&
                         strncmp(name, "libpython", strlen("libpython")) != 0,
        .code_type = python_find_variable(exports, "PyCode_Type").address,
        .string_type = python_find_variable(exports, "PyUnicode_Type").address,
        .this_thread_state =
            (void *(*)(void))exports_find(exports, "PyGILState_GetThisThreadState").address,
        .is_finalizing = (int (*)(void))is_finalizing,
        .is_initialized = (int (*)(void))exports_find(exports, "Py_IsInitialized").address,
    };
    struct peek peek = {0};
    if (!found.layout || !passes_checks(&peek, &found))
        return refuse(found.layout ? UNKNOWN_LAYOUT : UNKNOWN_VERSION);
    const struct python_layout *layout = found.layout;
    found.interpreter_threads = find_offset(&peek, &found, layout->interpreter_threads);
    found.interpreter_modules = find_offset(&peek, &found, layout->interpreter_modules);
    found.state_size = find_offset(&peek, &found, layout->state_size);
    found.interpreter_collecting = find_offset(&peek, &found, layout->interpreter_collector) +
                                   find_offset(&peek, &found, layout->collector_collecting);
    struct python_disassembler with = {module, find_function};
    struct export collect = exports_find(exports, "PyGC_Collect");
    python_disassembly_find_collector(with, (struct runtime_range){collect.address, collect.size},
                                      &found.collector);
    // A whole search takes most of a millisecond, and 3.9 alone must know every evaluator's frame.
    // Later, the cold part matters only if it is large and calls the JIT. Then a branch comes
    // early.
    found.evaluator[1] = python_disassembly_cold_part(with, found.evaluator[0],
                                                      layout->minor == 9 ? SIZE_MAX : 2 * KIB);
    python = found;
    python_cache_start();
    // The only condition variables in _PyRuntime are the GIL's.
    runtime_gil_conditions = found.runtime;
    return true;
}

const struct runtime_reader python_reader = {
    .marker = EVALUATOR,
    .companion = "PyInit__greenlet",
    .attach = attach,
    .owns = python_jit_owns,
    .begin = python_frames_begin,
    .step = python_jit_step,
    .add_frames = python_frames_add,
    .finish = python_frames_finish,
};

// numpy counts as standard: its callers choose the sizes of its arrays.
static bool is_library(const char *path, const char *module_name) {
    if (module_name && strncmp(module_name, "libpython3", strlen("libpython3")) == 0)
        return true;
    if (strstr(path, "-packages/"))
        return strstr(path, "-packages/numpy/");
    return strstr(path, "/lib/python3") || strstr(path, "/lib64/python3") ||
           strncmp(path, "<frozen", strlen("<frozen")) == 0;
}

// With -X perf: `py::work:/app/main.py`.
static bool split_perf_map_name(struct function_description *function) {
    static const char prefix[] = "py::";
    char *text = function->text;
    char *colon =
        strncmp(text, prefix, strlen(prefix)) == 0 ? strchr(text + strlen(prefix), ':') : NULL;
    if (!colon)
        return false;
    *colon = '\0';
    function->name = text;
    function->file = colon + 1;
    return true;
}

SERVER_ONLY static void find_coroutines(struct coroutine_search *search) {
    python_asyncio_find(search);
    python_greenlets_find(search);
}

// A library may import trio and never run it. Twisted's reactor is imported only to be run.
SERVER_ONLY static void add_coroutine_caveats(struct coroutine_caveats *caveats) {
    python_greenlets_add_caveat(caveats);
    uintptr_t interpreter = 0; // the main one comes last
    for (struct python_states states = {0}; python_threads_next_state(&caveats->peek, &states);)
        interpreter = states.interpreter;
    if (python_objects_find_module(&caveats->peek, interpreter, "trio"))
        coroutine_caveats_add(caveats,
                              "If this program runs trio, its waiting tasks are not shown.");
    if (python_objects_find_module(&caveats->peek, interpreter, "twisted.internet.reactor"))
        coroutine_caveats_add(caveats, "Code that waits for one of Twisted's Deferreds, outside an "
                                       "asyncio task, is not shown.");
}

// From 3.12, os.fork warns of a second thread. From 3.15, -W error makes that an exception.
HOOK_SAFE static bool counts_threads(uintptr_t caller) {
    return runtime_range_has(python.code, caller);
}

const struct runtime python_runtime = {
    .note_mapping = python_heap_note_mapping,
    .note_code = python_jit_note_code,
    .counts_threads = counts_threads,
    .run_duty_cycle = python_duty_cycle_run,
    .stop_duty_cycle = python_duty_cycle_stop,
    .gil_holder = python_threads_gil_holder,
    .find_coroutines = find_coroutines,
    .add_coroutine_caveats = add_coroutine_caveats,
    .caveat = python_frames_caveat,
    .is_library = is_library,
    .split_perf_map_name = split_perf_map_name,
};
