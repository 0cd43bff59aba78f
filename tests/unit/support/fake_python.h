// Objects laid out as one version of CPython lays them out, for its readers to read.
#pragma once

#include "shim/runtimes/python/cache.h"
#include "shim/runtimes/python/objects.h"

#include <string.h>

static const struct python_layout fake_python_layouts[] = {
#include "shim/runtimes/python/layouts.inc"
};

static char fake_python_heap[1 << 19] __attribute__((aligned(16)));
static size_t fake_python_used;

static inline uintptr_t fake_python_allocate(size_t size) {
    char *object = memset(fake_python_heap + fake_python_used, 0, size);
    fake_python_used += (size + 15) & -(size_t)16;
    return (uintptr_t)object;
}

#define FAKE_PYTHON_SET(type, object, field, value)                                                \
    memcpy((char *)(object) + python.layout->field, &(type){(type)(value)}, sizeof(type))

typedef void fake_python_deallocator(uintptr_t object);

static inline void fake_python_deallocate(uintptr_t object) {
    FAKE_PYTHON_SET(uintptr_t, object, object_type, 0);
}

static inline fake_python_deallocator **fake_python_deallocator_of_code(void) {
    return (void *)(python.code_type + python.layout->type_basic_size + 2 * sizeof(size_t));
}

// Forgets all earlier objects.
static inline void fake_python_start(const struct python_layout *layout) {
    enum { TYPE_SIZE = 1024 };
    fake_python_used = 0;
    python = (struct python){.layout = layout,
                             .module_serial = python.module_serial + 1,
                             .code = {(uintptr_t)fake_python_deallocate, 1}};
    python.runtime.start = fake_python_allocate(TYPE_SIZE);
    python.code_type = fake_python_allocate(TYPE_SIZE);
    python.string_type = fake_python_allocate(TYPE_SIZE);
    *fake_python_deallocator_of_code() = fake_python_deallocate;
    python_cache_start();
}

static inline uintptr_t fake_python_string(const void *units, size_t length, unsigned width,
                                           bool is_ascii) {
    const struct python_layout *layout = python.layout;
    size_t header = (size_t)(is_ascii ? layout->string_ascii_data : layout->string_compact_data);
    uintptr_t string = fake_python_allocate(header + length * width);
    FAKE_PYTHON_SET(uintptr_t, string, object_type, python.string_type);
    FAKE_PYTHON_SET(size_t, string, string_length, length);
    FAKE_PYTHON_SET(uint32_t, string, string_state,
                    width << layout->string_kind_shift | 1U << layout->string_compact_shift |
                        (unsigned)is_ascii << layout->string_ascii_shift);
    memcpy((char *)string + header, units, length * width);
    return string;
}

static inline uintptr_t fake_python_ascii(const char *text) {
    return fake_python_string(text, strlen(text), 1, true);
}

static inline uintptr_t fake_python_code(uintptr_t name, int first_line, const void *table,
                                         size_t table_size) {
    const struct python_layout *layout = python.layout;
    uintptr_t bytes = fake_python_allocate((size_t)layout->bytes_data + table_size);
    FAKE_PYTHON_SET(size_t, bytes, object_size, table_size);
    memcpy((char *)bytes + layout->bytes_data, table, table_size);
    uintptr_t code = fake_python_allocate((size_t)layout->code_size);
    FAKE_PYTHON_SET(uintptr_t, code, object_type, python.code_type);
    FAKE_PYTHON_SET(uintptr_t, code, code_name, name);
    FAKE_PYTHON_SET(uintptr_t, code, code_file, fake_python_ascii("app.py"));
    FAKE_PYTHON_SET(int32_t, code, code_first_line, first_line);
    FAKE_PYTHON_SET(uintptr_t, code, code_lines, bytes);
    if (layout->code_bytecodes) {
        uintptr_t copies = fake_python_allocate((size_t)layout->bytecodes_entries + sizeof code);
        FAKE_PYTHON_SET(uintptr_t, copies, bytecodes_entries, code + layout->code_instructions);
        FAKE_PYTHON_SET(uintptr_t, code, code_bytecodes, copies);
    }
    return code;
}

// A frame that has reached the instruction `offset` bytes into its code.
static inline uintptr_t fake_python_frame(uintptr_t code, int offset, uintptr_t previous) {
    const struct python_layout *layout = python.layout;
    uintptr_t record = fake_python_allocate((size_t)layout->frame_locals + sizeof code);
    FAKE_PYTHON_SET(uintptr_t, record, frame_code, code);
    FAKE_PYTHON_SET(uintptr_t, record, frame_previous, previous);
    if (layout->code_instructions)
        FAKE_PYTHON_SET(uintptr_t, record, frame_instruction,
                        code + layout->code_instructions + offset);
    else
        FAKE_PYTHON_SET(int32_t, record, frame_instruction,
                        layout->minor == 10 ? offset / 2 : offset);
    return record;
}

// The line of a frame of `code`, after reading at most `allowance` bytes of its table.
static inline int64_t fake_python_line(struct peek *peek, uintptr_t record, uintptr_t code,
                                       int32_t allowance) {
    struct python_lines_query query = {code, python_cache_identify(peek, code), &allowance};
    return python_lines_find(peek, record, query);
}
