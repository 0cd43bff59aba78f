// Objects laid out as V8 lays them out, for its readers to read. Each is given as a tagged pointer.
#pragma once

#include "shim/runtimes/node/v8.h"

#include <string.h>

enum { FAKE_V8_TWO_BYTE = 0, FAKE_V8_ONE_BYTE = 8, FAKE_V8_ARRAY = 200, FAKE_V8_MAP };

// Aligned, so that all maps are on one of V8's pages.
static uintptr_t fake_v8_heap[1 << 10] __attribute__((aligned(8 << 10)));
static size_t fake_v8_used;

static inline uintptr_t *fake_v8_words(uintptr_t object) {
    return (uintptr_t *)(object - 1);
}

static inline uintptr_t fake_v8_integer(int32_t number) {
    return (uintptr_t)number << 32;
}

// An object with a map of its own, and `size` bytes after the pointer to that.
static inline uintptr_t fake_v8_object(int type, const void *fields, size_t size) {
    uintptr_t *map = fake_v8_heap + fake_v8_used, *object = map + 4;
    fake_v8_used += 4 + (sizeof *object + size + 31) / 32 * 4; // each starts at a multiple of 32
    map[0] = (uintptr_t)fake_v8_heap + 1;
    map[1] = (uintptr_t)type << 32;
    object[0] = (uintptr_t)map + 1;
    memcpy(object + 1, fields, size);
    return (uintptr_t)object + 1;
}

#define FAKE_V8_OBJECT(type, ...)                                                                  \
    fake_v8_object(type, (uintptr_t[]){__VA_ARGS__}, sizeof((uintptr_t[]){__VA_ARGS__}))

// Forgets all earlier objects. The first map is the map of all maps.
static inline void fake_v8_start(int major) {
    // clang-format off
    v8 = (struct v8){
        major, .map_type = 12, .array_length = 8, .array_items = 16,
        .first_non_string = 128, .string_length = 12, .string_characters = 16, .string_inner = 16,
        .slice_offset = 24,
        .shared_type = 130, .shared_name = 8, .shared_script = 16, .debug_info_type = 131,
        .scope_type = 132, .scope_local_count = 2, .scope_first_variable = major >= 13 ? 5 : 3,
        .script_type = 133, .script_source = 8, .script_name = 16,
        .code_type = 134, .stream_type = 135, .stream_start = 32, .bytecode_type = 136,
        .code_deoptimization = 8, .code_positions = 16, .literals = 0, .inlining_sites = 2};
    // clang-format on
    memset(fake_v8_heap, 0, sizeof fake_v8_heap);
    fake_v8_used = 0;
    FAKE_V8_OBJECT(FAKE_V8_MAP, 0);
}

// A sequential string or an array of bytes. Either has its length in the top half of a word.
static inline uintptr_t fake_v8_bytes(int type, int32_t length, const void *bytes, size_t size) {
    uintptr_t fields[32] = {fake_v8_integer(length)};
    memcpy(fields + 1, bytes, size);
    return fake_v8_object(type, fields, sizeof *fields + size);
}

static inline uintptr_t fake_v8_string(const char *text) {
    return fake_v8_bytes(FAKE_V8_ONE_BYTE, (int32_t)strlen(text), text, strlen(text));
}

// The SharedFunctionInfo of a function with no variables, in a script that starts at line 11.
static inline uintptr_t fake_v8_function(const char *name, const char *inferred, int position) {
    uintptr_t script =
        FAKE_V8_OBJECT(v8.script_type, fake_v8_string("one\ntwo\nthree\nfour\nfive\n"),
                       fake_v8_string("app.js"), fake_v8_integer(10), 0);
    uintptr_t own = fake_v8_string(name), other = fake_v8_string(inferred);
    uintptr_t start = fake_v8_integer(position);
    uintptr_t scope = v8.major >= 13
                          ? FAKE_V8_OBJECT(v8.scope_type, 0, 0, 0, start, 0, own, 0, other)
                          : FAKE_V8_OBJECT(v8.scope_type, 0, 0, 0, own, 0, other, start);
    return FAKE_V8_OBJECT(v8.shared_type, scope, script);
}

// Where the instructions of optimized code start. From offset 10 they are those of `middle`, which
// is inlined into `outer`. From 20 they are those of `inner` within that, and from 30 of `outer`.
static inline uintptr_t fake_v8_code(uintptr_t outer, uintptr_t middle, uintptr_t inner) {
    // A position has its site's number plus 1 from bit 31. The steps are +1, +1 and -2 sites.
    uint8_t step = v8.major >= 14 ? 10 << 2 : 10 << 1;
    const uint8_t positions[] = {step, 0x80, 0x80, 0x80, 0x80, 0x10, step, 0x80, 0x80,
                                 0x80, 0x80, 0x10, step, 0xff, 0xff, 0xff, 0xff, 0x1f};
    const uint64_t sites[] = {0, 0, UINT64_C(1) << 31, 1};
    uintptr_t literals = FAKE_V8_OBJECT(FAKE_V8_ARRAY, fake_v8_integer(2), middle, inner);
    uintptr_t data =
        FAKE_V8_OBJECT(FAKE_V8_ARRAY, fake_v8_integer(3), literals, outer,
                       fake_v8_bytes(FAKE_V8_ARRAY, sizeof sites, sites, sizeof sites));
    uintptr_t code =
        FAKE_V8_OBJECT(v8.code_type, data,
                       fake_v8_bytes(FAKE_V8_ARRAY, sizeof positions, positions, sizeof positions));
    return FAKE_V8_OBJECT(v8.stream_type, code, 0, 0, 0, 0, 0, 0, 0, 0) - 1 + v8.stream_start;
}
