// The frame of a WebAssembly function.
//
// Such a frame holds its instance, which leads through the module's object to a NativeModule. That
// is a C++ object with the module's bytes and a WasmCode for each piece of compiled code. V8
// publishes few of these offsets, so a field is searched for by what it must point to.
#include "shim/base/argument.h"
#include "shim/base/instruction.h"
#include "shim/runtimes/node/v8.h"
#include "shim/support/hash.h"

#include <string.h>

enum { WORD = sizeof(uintptr_t), LONGEST_SEARCHED = 96 * WORD };

// How many times the C++ fields are searched for before we give up on this build.
enum { MAX_SEARCHES = 64 };

// From the module's object to a Foreign, then to the NativeModule's owner, then to its shared_ptr.
enum { MODULE_FOREIGN = 3 * WORD, FOREIGN_ADDRESS = WORD, OWNER_POINTER = 3 * WORD };

// In libstdc++'s map, and in each of its nodes.
enum { MAP_HEADER = WORD, MAP_ROOT = 2 * WORD, MAP_SIZE = 6 * WORD, MAP_MAX_DEPTH = 48 };
enum { NODE_PARENT = WORD, NODE_LEFT = 2 * WORD, NODE_RIGHT = 3 * WORD };
enum { NODE_KEY = 4 * WORD, NODE_VALUE = 5 * WORD };

// A WasmCode starts with its NativeModule. See struct v8 for its other fields.
enum { CODE_START = WORD };

// V8 allows no more functions in a module.
enum { MAX_FUNCTIONS = 1000000 };

// How many items of the vector one search may read, and the work that each is.
enum { MAX_SCANNED = 4096, WORK_OF_A_CODE = 4 };

#define MAGIC UINT64_C(0x16d736100) // "\0asm", and version 1

// Where each field was last found, or 0. The last two are in a NativeModule.
static _Atomic unsigned instance_field, module_field, script_field, bytes_field, codes_field;
static _Atomic unsigned searches;

// What was found for an address. V8 frees and replaces code, so an entry counts only while the
// WasmCode and its module are the same. One that is half written fails its check too.
static SPARSE struct found { _Atomic uint64_t code, function, check; } found_lately[1 << 10];

struct module_in_use {
    uintptr_t script, native;
    uint64_t key; // tells it from a module that has had the same address
};

// The object of this type that one of `object`'s fields points to.
static uintptr_t follow(struct peek *peek, uintptr_t object, int type, _Atomic unsigned *field) {
    uintptr_t found = object && *field ? v8_typed_at(peek, object + *field, type) : 0;
    uintptr_t span = peek_begin_guessing(peek);
    for (unsigned offset = WORD; object && !found && offset < LONGEST_SEARCHED; offset += WORD)
        if ((found = v8_typed_at(peek, object + offset, type)))
            *field = offset;
    peek_end_guessing(peek, span);
    return found;
}

// From node 22, a frame holds the instance's trusted data, which points to the instance.
static struct module_in_use module_of(struct peek *peek, uintptr_t fp) {
    struct v8_object held = v8_object_at(peek, fp + v8.frame_function);
    uintptr_t instance = v8.wasm_instance_type && held.type != v8.wasm_instance_type
                             ? follow(peek, held.address, v8.wasm_instance_type, &instance_field)
                             : held.address;
    uintptr_t object = follow(peek, instance, v8.wasm_module_type, &module_field);
    uintptr_t script = follow(peek, object, v8.script_type, &script_field);
    uintptr_t foreign = script ? v8_object_at(peek, object + MODULE_FOREIGN).address : 0;
    if (!foreign)
        return (struct module_in_use){0};
    uintptr_t owner = peek_word(peek, foreign + FOREIGN_ADDRESS);
    uintptr_t native = peek_word(peek, peek_word(peek, owner + OWNER_POINTER));
    // The script's id follows its table of lines.
    uint64_t id = peek_word(peek, script + v8.script_lines + WORD);
    return (struct module_in_use){script, native, hash_word(hash_word(native, owner), id)};
}

static bool holds(struct peek *peek, uintptr_t native, uintptr_t code, uintptr_t address) {
    return code && peek_word(peek, code) == native &&
           address - peek_word(peek, code + CODE_START) <
               PEEK(uint32_t, peek, code + v8.wasm_code_size);
}

// The value of the greatest key that is not above the address.
static uintptr_t search_map(struct peek *peek, uintptr_t map, uintptr_t address) {
    uintptr_t node = peek_word(peek, map + MAP_ROOT), found = 0;
    for (int depth = 0; node && depth < MAP_MAX_DEPTH; depth++) {
        bool is_below = peek_word(peek, node + NODE_KEY) <= address;
        found = is_below ? node : found;
        node = peek_word(peek, node + (is_below ? NODE_RIGHT : NODE_LEFT));
    }
    return found ? peek_word(peek, found + NODE_VALUE) : 0;
}

// The vector is nearly in order of address. So we bisect it, and then look further on both sides.
static uintptr_t search_vector(struct runtime_walk *walk, uintptr_t native, uintptr_t vector,
                               uintptr_t address) {
    struct peek *peek = &walk->peek;
    uintptr_t items = peek_word(peek, vector);
    size_t count = (peek_word(peek, vector + WORD) - items) / WORD, middle = 0;
    if (count > 4 * (size_t)MAX_FUNCTIONS)
        return 0;
    for (size_t end = count; middle + 1 < end && !peek->has_failed;) {
        size_t half = (middle + end) / 2;
        bool is_below =
            peek_word(peek, peek_word(peek, items + half * WORD) + CODE_START) <= address;
        *(is_below ? &middle : &end) = half;
    }
    for (size_t step = 0; step < 2 * count && step < MAX_SCANNED && !peek->has_failed; step++) {
        size_t index = step % 2 ? middle + (step + 1) / 2 : middle - step / 2;
        uintptr_t code = index < count ? peek_word(peek, items + index * WORD) : 0;
        walk->work_left -= code ? WORK_OF_A_CODE : 0;
        if (holds(peek, native, code, address))
            return code;
    }
    return 0;
}

// A module keeps its code in a map by address, and its latest code in the vector that follows.
static uintptr_t find_code_at(struct runtime_walk *walk, uintptr_t native, unsigned field,
                              uintptr_t address) {
    uintptr_t code = search_map(&walk->peek, native + field, address);
    return holds(&walk->peek, native, code, address)
               ? code
               : search_vector(walk, native, native + field + MAP_SIZE, address);
}

static bool is_map(struct peek *peek, uintptr_t map) {
    uintptr_t root = peek_word(peek, map + MAP_ROOT), header = map + MAP_HEADER;
    return peek_word(peek, root ? root + NODE_PARENT : header + NODE_LEFT) == header;
}

// The field is a shared_ptr to an address and a size.
static struct peek_bytes bytes_at(struct peek *peek, uintptr_t field) {
    uintptr_t vector = peek_word(peek, field), start = peek_word(peek, vector);
    return start && peek_word(peek, start) == MAGIC
               ? (struct peek_bytes){start, start + (uint32_t)peek_word(peek, vector + WORD)}
               : (struct peek_bytes){0};
}

// The bytes come before the code. Looking back from there, nothing else leads to such a header.
static bool find_fields(struct runtime_walk *walk, uintptr_t native, uintptr_t address) {
    struct peek *peek = &walk->peek;
    if (searches >= MAX_SEARCHES)
        return false;
    searches++;
    unsigned codes = WORD;
    for (; codes < LONGEST_SEARCHED; codes += WORD) {
        peek->has_failed = false;
        if (is_map(peek, native + codes) && find_code_at(walk, native, codes, address))
            break;
    }
    for (unsigned bytes = codes; codes < LONGEST_SEARCHED && bytes > 0; bytes -= WORD) {
        if (bytes_at(peek, native + bytes).at) {
            bytes_field = bytes;
            codes_field = codes;
            peek->has_failed = false;
            return true;
        }
    }
    return false;
}

// `wasm-function[12] (0027a1b2)`, in a script named `wasm://wasm/0027a1b2`.
static frame intern_nameless(struct peek *peek, struct function function, uint32_t index) {
    static const char PREFIX[] = "wasm-function[", BETWEEN[] = "] (";
    enum { HASH_DIGITS = 8, LONGEST = 80 };
    char name[LONGEST];
    size_t size = sizeof PREFIX - 1;
    memcpy(name, PREFIX, size);
    uint32_t power = 1;
    while (index / power >= 10)
        power *= 10;
    for (; power > 0; power /= 10)
        name[size++] = (char)('0' + index / power % 10);
    memcpy(name + size, BETWEEN, sizeof BETWEEN);
    size += sizeof BETWEEN - 1;
    uint32_t length = function.file.length < HASH_DIGITS ? function.file.length : HASH_DIGITS;
    struct host_text hash = host_text_part(function.file, function.file.length - length, length);
    while (hash.length > 0)
        size += host_text_take(peek, &hash, name + size);
    name[size++] = ')';
    function.name = (struct host_text){(uintptr_t)name, (uint32_t)size, 1};
    return functions_intern(peek, &function);
}

static frame intern(struct runtime_walk *walk, const struct module_in_use *module, uint32_t index) {
    struct peek *peek = &walk->peek;
    struct function function = {.file = v8_string_at(peek, module->script + v8.script_name),
                                .is_name_utf8 = true};
    struct peek_bytes bytes = bytes_at(peek, module->native + bytes_field);
    if (!bytes.at || !v8_wasm_names_find(walk, bytes, module->key, index, &function.name))
        return 0;
    return function.name.length ? functions_intern(peek, &function)
                                : intern_nameless(peek, function, index);
}

static uint64_t check_of(struct peek *peek, uint64_t key, uintptr_t code, frame function) {
    uint32_t index = PEEK(uint32_t, peek, code + v8.wasm_code_index);
    return hash_word(hash_word(hash_word(key, code), index), function);
}

// The frame of the function that has code at this address, or 0. Stubs and jump tables have none.
static frame function_at(struct runtime_walk *walk, const struct module_in_use *module,
                         uintptr_t address) {
    struct peek *peek = &walk->peek;
    peek->has_failed = false;
    if (!codes_field) {
        uintptr_t span = peek_begin_guessing(peek);
        bool is_found = find_fields(walk, module->native, address);
        peek_end_guessing(peek, span);
        if (!is_found)
            return 0;
    }
    struct found *entry = &found_lately[hash_word(0, address) % COUNT_OF(found_lately)];
    uint64_t key = hash_word(hash_word(module->key, address), functions_sweeps());
    uintptr_t code = entry->code;
    frame function = entry->function;
    if (holds(peek, module->native, code, address) &&
        entry->check == check_of(peek, key, code, function))
        return function;
    peek->has_failed = false;
    code = find_code_at(walk, module->native, codes_field, address);
    uint32_t index = code ? PEEK(uint32_t, peek, code + v8.wasm_code_index) : UINT32_MAX;
    function = index < 2 * MAX_FUNCTIONS ? intern(walk, module, index) : 0;
    if (function & FRAME_INTERPRETED) {
        entry->code = code;
        entry->function = function;
        entry->check = check_of(peek, key, code, function);
    }
    return function;
}

// If the interrupted code has no frame just now, the frame pointer is its caller's. This returns an
// address in that caller, or 0.
static uintptr_t frameless_caller(struct peek *peek, const struct native_frame *native,
                                  bool is_function) {
    uint8_t code[2 * INSTRUCTION_LONGEST];
    // Node 20 keeps the code behind a protection key, and a debugger would stop at the fault.
    bool is_read = is_function &&
                   argument_is_readable((const void *)native->address, sizeof code) &&
                   peek_copy(native->address, code, sizeof code);
    enum instruction_effect next = is_read ? instruction_decode(code).effect : INSTRUCTION_PLAIN;
    if (is_function && next != INSTRUCTION_PUSHES_FP && next != INSTRUCTION_FP_FROM_SP &&
        next != INSTRUCTION_RETURN)
        return 0;
    uintptr_t slot = native->sp + (next == INSTRUCTION_FP_FROM_SP ? WORD : 0);
    return arch_code_address(ARCH_HAS_LINK_REGISTER ? native->link : peek_word(peek, slot)) - 1;
}

bool v8_wasm_add(struct runtime_walk *walk, const struct native_frame *native) {
    struct module_in_use module = module_of(&walk->peek, native->fp);
    if (!module.native)
        return false;
    frame own = native->has_module ? 0 : function_at(walk, &module, native->address);
    uintptr_t address = native->is_interrupted ? frameless_caller(&walk->peek, native, own) : 0;
    frame caller = address ? function_at(walk, &module, address) : 0;
    if (own)
        frame_ring_put(&walk->ring, own);
    if (caller)
        frame_ring_put(&walk->ring, caller);
    // Other code that runs in such a frame is a stub.
    return own || (native->is_interrupted && codes_field);
}
