// Finds node's V8 in a module, and names its frames. Each has a frame pointer, and below that
// either a marker of its kind or a context and a function.
#include "shim/base/caveats.h"
#include "shim/runtimes/node/v8.h"

#include <stdlib.h>
#include <string.h>

// Those of node 18 to 26.
enum { OLDEST_V8 = 10, NEWEST_V8 = 14 };

// A function's type is one of this many, from the first.
enum { FUNCTION_TYPES = 32 };

// No kind of frame has a larger number.
enum { MAX_MARKER = 64 };

// How many times one walk may pass from one stack to another.
enum { MAX_SWITCHES = 16 };

static const char GET_VERSION[] = "_ZN2v82V810GetVersionEv";

static const char UNKNOWN_VERSION[] = "Stacks have no JavaScript frames: this is not a release of "
                                      "node from 18 to 26.";
static const char UNKNOWN_LAYOUT[] =
    "Stacks have no JavaScript frames: this build of V8 compresses "
    "its pointers, or does not describe its heap for debuggers.";

// The constants' names, after `v8dbg_`. Some end in a type that varies between versions, for which
// `*` stands.
static const struct constant {
    const char *name;
    int *value;
    bool is_optional;
} constants[] = {
    {"TaggedSize", &v8.word_size, false},
    {"off_fp_function", &v8.frame_function, false},
    {"off_fp_context", &v8.frame_marker, false},
    {"frametype_WasmFrame", &v8.wasm_marker, true},
    {"frametype_IrregexpFrame", &v8.regexp_marker, true},
    {"class_Map__instance_type__*", &v8.map_type, false},
    {"class_FixedArrayBase__length__SMI", &v8.array_length, false},
    {"class_FixedArray__data__*", &v8.array_items, false},
    {"FirstNonstringType", &v8.first_non_string, false},
    {"class_String__length__*", &v8.string_length, false},
    {"class_SeqOneByteString__chars__*", &v8.string_characters, false},
    {"class_ConsString__first__*", &v8.string_inner, false},
    {"class_SlicedString__offset__*", &v8.slice_offset, false},
    {"type_JSFunction__JS_FUNCTION_TYPE", &v8.function_type, false},
    {"class_JSFunction__shared__*", &v8.function_shared, false},
    {"type_SharedFunctionInfo__*", &v8.shared_type, false},
    {"class_SharedFunctionInfo__name_or_scope_info__*", &v8.shared_name, false},
    {"class_SharedFunctionInfo__script_*", &v8.shared_script, false},
    {"type_DebugInfo__*", &v8.debug_info_type, false},
    {"type_ScopeInfo__*", &v8.scope_type, false},
    {"scopeinfo_idx_ncontextlocals", &v8.scope_local_count, false},
    {"scopeinfo_idx_first_vars", &v8.scope_first_variable, false},
    {"type_Script__*", &v8.script_type, false},
    {"class_Script__name__*", &v8.script_name, false},
    {"class_Script__source__*", &v8.script_source, false},
    {"type_Code__*", &v8.code_type, false},
    {"type_BytecodeArray__*", &v8.bytecode_type, false},
    {"type_InstructionStream__*", &v8.stream_type, true},
    {"class_InstructionStream__instruction_start__*", &v8.stream_start, true},
    {"class_Code__instruction_start__*", &v8.code_start, true},
    {"class_Code__wrapper__*", &v8.code_wrapper, true},
    {"DeoptimizationDataInliningPositionsIndex", &v8.inlining_sites, true},
    {"DeoptimizationDataLiteralArrayIndex", &v8.literals, true},
    {"type_JSRegExp__*", &v8.regexp_type, false},
    {"class_JSRegExp__source__*", &v8.regexp_source, true},
    {"type_IrRegExpData__*", &v8.regexp_data_type, true},
    {"class_RegExpData__source__*", &v8.regexp_data_source, true},
    {"type_WasmInstanceObject__*", &v8.wasm_instance_type, true},
    {"type_WasmModuleObject__*", &v8.wasm_module_type, true},
    {"class_Script__line_ends__*", &v8.script_lines, true},
};

static void read_constant(const char *name, uintptr_t address) {
    for (const struct constant *constant = constants; constant < constants + COUNT_OF(constants);
         constant++) {
        size_t length = 0;
        while (name[length] && name[length] == constant->name[length])
            length++;
        if (constant->name[length] == '*' || constant->name[length] == name[length])
            peek_copy(address, constant->value, sizeof *constant->value);
    }
}

// Where a WasmCode has the size of its instructions and its function's index, from each version on.
static const struct {
    int major, minor, size, index;
} wasm_codes[] = {{10, 0, 32, 48}, {11, 0, 24, 44}, {12, 9, 24, 48}, {13, 0, 32, 56}};

// node 18 does not publish two of the indexes, and has those of node 20. No version publishes where
// a Code has its deoptimization data and its table of positions. They are its first two fields if
// it has a `wrapper`, and otherwise its second and third.
static bool read_constants(const struct exports *exports, int major, int minor) {
    const struct module *module = exports->module;
    v8 = (struct v8){
        major, {module->header, module->end - module->header}, .inlining_sites = 7, .literals = 2};
    for (size_t i = 0; i < COUNT_OF(wasm_codes); i++) {
        if (major > wasm_codes[i].major ||
            (major == wasm_codes[i].major && minor >= wasm_codes[i].minor)) {
            v8.wasm_code_size = wasm_codes[i].size;
            v8.wasm_code_index = wasm_codes[i].index;
        }
    }
    exports_each(exports, "v8dbg_", sizeof(int), read_constant);
    v8.code_deoptimization = (v8.code_wrapper ? 1 : 2) * v8.word_size;
    v8.code_positions = v8.code_deoptimization + v8.word_size;
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (!constants[i].is_optional && *constants[i].value == 0)
            return false;
    return v8.word_size == sizeof(uintptr_t);
}

// It reads every export of the module, of which node has tens of thousands.
SERVER_ONLY static bool attach_slowly(const struct exports *exports) {
    // We read only the first V8 that is met, whose module may have more than one record.
    static uintptr_t attached;
    uintptr_t marker = exports_find(exports, GET_VERSION).address;
    if (attached || !marker)
        return attached && attached == marker;
    const char *(*get_version)(void) = (const char *(*)(void))marker; // it returns a constant
    char *rest;
    int major = (int)strtol(get_version(), &rest, 10);
    int minor = *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0;
    bool is_known = major >= OLDEST_V8 && major <= NEWEST_V8;
    if (is_known && read_constants(exports, major, minor))
        attached = marker;
    else
        caveats_add(CAVEAT_EVERY_PROFILE, is_known ? UNKNOWN_LAYOUT : UNKNOWN_VERSION);
    v8_heap_attach(exports, attached);
    return attached;
}

// V8 does not publish where its code lies. So it takes all that no other runtime has claimed, and
// add_frames leaves alone a frame that is not laid out as V8's are.
static bool owns(uintptr_t address) {
    (void)address;
    return true;
}

// How many frames the ring has, without the run of V8's native frames that it ends in.
static size_t depth_without_v8(const struct frame_ring *ring) {
    size_t depth = ring->next;
    while (depth > 0 && !ring->has_wrapped && frame_module_id(ring->frames[depth - 1]) &&
           runtime_range_has(v8.module, frame_address(ring->frames[depth - 1])))
        depth--;
    return depth;
}

// The collector and a regular expression go right under the JavaScript that has set them off,
// without V8's frames in between. Call the first after adding either, and the second at the caller.
// An object's stack loses them too, since they change as its function is compiled.
static bool await_caller(struct runtime_walk *walk) {
    ((struct v8_walk *)walk->state)->joined = walk->ring.next;
    return true;
}

static void join_caller(struct runtime_walk *walk) {
    size_t joined = ((struct v8_walk *)walk->state)->joined;
    if ((joined || v8_heap_is_taking_sample) && joined == depth_without_v8(&walk->ring))
        walk->ring.next = joined;
}

// One frame stands for all that the collector has called in V8.
static bool add_collector(struct runtime_walk *walk) {
    struct frame_ring *ring = &walk->ring;
    ring->next = depth_without_v8(ring);
    if (ring->next == 0 || ring->frames[ring->next - 1] != FRAME_COLLECTOR)
        frame_ring_put(ring, FRAME_COLLECTOR);
    return await_caller(walk);
}

static bool is_marker(uintptr_t word) {
    return word > 0 && !v8_is_object(word) && word / 2 < MAX_MARKER;
}

// Stubs, such as those for entry and exit, tell the reader nothing and are left out. WebAssembly
// that we can't name keeps its address, which a perf map may name.
static bool add_marked(struct runtime_walk *walk, const struct native_frame *native,
                       uintptr_t marker) {
    if (marker / 2 == (uintptr_t)v8.wasm_marker)
        return v8_wasm_add(walk, native) || native->has_module;
    if (marker > 0 && marker / 2 == (uintptr_t)v8.regexp_marker)
        return v8_regexp_add(walk, native->fp, true) && await_caller(walk);
    return native->has_module || is_marker(marker);
}

// In a stub that has no frame, the frame pointer is still its caller's, so the caller is named.
static bool add_frames(struct runtime_walk *walk, const struct native_frame *native) {
    struct peek *peek = &walk->peek;
    if (!native->is_generated)
        return native->is_collector && add_collector(walk);
    join_caller(walk);
    uintptr_t marker = peek_word(peek, native->fp + v8.frame_marker);
    // A function that is still writing its frame is left out, since the slots hold what another
    // left.
    if (native->is_interrupted && native->fp - native->sp < (uintptr_t)-v8.frame_function)
        return true;
    if (!v8_is_object(marker))
        return !peek->has_failed && add_marked(walk, native, marker);
    struct v8_object function = v8_object_at(peek, native->fp + v8.frame_function);
    uintptr_t shared =
        (unsigned)(function.type - v8.function_type) < FUNCTION_TYPES
            ? v8_typed_at(peek, function.address + v8.function_shared, v8.shared_type)
            : 0;
    if (!shared) // node 18 does not mark a regular expression's frame
        return !v8.regexp_marker && v8_regexp_add(walk, native->fp, false) && await_caller(walk);
    if (!native->has_module)
        v8_inlining_add(walk, shared, native->address);
    return v8_functions_add(walk, shared);
}

// WebAssembly that can be suspended runs on a stack of its own. The unwinder does not believe a
// frame pointer that leads so far away, so we follow those that lead to a marked frame.
static bool step(struct runtime_walk *walk, const struct native_frame *native,
                 struct registers *registers) {
    struct peek *peek = &walk->peek;
    size_t *switches = &((struct v8_walk *)walk->state)->switches;
    if (likely(native->fp - native->sp < MIB) || *switches >= MAX_SWITCHES)
        return false;
    uintptr_t marker = peek_word(peek, native->fp + v8.frame_marker);
    struct registers caller = {.ip = peek_word(peek, native->fp + sizeof marker),
                               .sp = native->fp + 2 * sizeof marker,
                               .fp = peek_word(peek, native->fp)};
    if (!is_marker(marker) || !caller.ip || peek->has_failed)
        return false;
    ++*switches;
    *registers = caller;
    return true;
}

const struct runtime_reader node_reader = {.marker = GET_VERSION,
                                           .runs_only_generated_code = true,
                                           .owns = owns,
                                           .is_collector = v8_collector_has,
                                           .step = step,
                                           .add_frames = add_frames};

static bool is_library(const char *path, const char *module_name) {
    if (!module_name)
        return strncmp(path, "node:", strlen("node:")) == 0;
    return strcmp(module_name, "node") == 0 || strcmp(module_name, "nodejs") == 0 ||
           strncmp(module_name, "libnode.", strlen("libnode.")) == 0;
}

SERVER_ONLY static void add_coroutine_caveats(struct coroutine_caveats *caveats) {
    coroutine_caveats_add(caveats, "JavaScript that waits for a promise or a callback is not "
                                   "shown: only its thread is, in the event loop.");
}

const struct runtime node_runtime = {
    .attach_slowly = attach_slowly,
    .job = v8_lines_job,
    .note_mapping = v8_heap_note_mapping,
    .add_coroutine_caveats = add_coroutine_caveats,
    .is_library = is_library,
    .split_perf_map_name = v8_split_perf_map_name,
};
