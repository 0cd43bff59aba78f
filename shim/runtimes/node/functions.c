// The name, file and first line of a JavaScript function, as `node --cpu-prof` gives them.
#include "shim/runtimes/node/v8.h"

enum { WORD = sizeof(uintptr_t) };

// A scope with this many variables has one table of their names, and not a word for each.
enum { FEWEST_TABLED_NAMES = 75 };

static const char ANONYMOUS[] = "(anonymous)";

struct script_function {
    struct function function;
    struct runtime_walk *walk;
    uintptr_t script;
};

static uint32_t find_first_line(const struct function *function, frame of) {
    const struct script_function *whole = (const struct script_function *)function;
    struct peek *peek = &whole->walk->peek;
    // The script's name is followed by the line that it starts at in its file.
    int32_t offset = v8_integer(peek_word(peek, whole->script + v8.script_name + WORD));
    uint32_t line =
        v8_lines_find(whole->walk, of, v8_string_at(peek, whole->script + v8.script_source),
                      function->position, (uint32_t)offset + 1);
    return peek->has_failed ? 0 : line;
}

// After its variables, a function's scope has its name, a number, and the name that V8 inferred.
// Its start in the source is before the variables in newer versions, and follows all this in older.
static void read_scope(struct peek *peek, uintptr_t scope, struct function *function) {
    uintptr_t words = scope + WORD;
    uintptr_t count_field = words + (uintptr_t)v8.scope_local_count * WORD;
    uintptr_t count = (uint32_t)v8_integer(peek_word(peek, count_field));
    uintptr_t name = words + WORD * ((uintptr_t)v8.scope_first_variable + count +
                                     (count < FEWEST_TABLED_NAMES ? count : 1));
    uintptr_t inferred = name + 2 * (uintptr_t)WORD;
    function->name = v8_string_at(peek, name);
    if (!function->name.length)
        function->name = v8_string_at(peek, inferred);
    uintptr_t start = v8.scope_first_variable > v8.scope_local_count + 1 ? count_field + WORD
                      : v8_is_object(peek_word(peek, inferred))          ? inferred + WORD
                                                                         : inferred;
    function->position = (uint32_t)v8_integer(peek_word(peek, start));
}

static uintptr_t script_of(struct peek *peek, uintptr_t shared) {
    enum { DEBUG_INFO_SCRIPT = 3 * WORD };
    struct v8_object script = v8_object_at(peek, shared + v8.shared_script);
    if (script.type == v8.debug_info_type)
        script = v8_object_at(peek, script.address + DEBUG_INFO_SCRIPT);
    return script.type == v8.script_type ? script.address : 0;
}

bool v8_functions_add(struct runtime_walk *walk, uintptr_t shared) {
    struct peek *peek = &walk->peek;
    peek->has_failed = false;
    struct script_function whole = {{.first_line = find_first_line}, walk, script_of(peek, shared)};
    struct function *function = &whole.function;
    if (!whole.script)
        return true;
    // A function that has been compiled has a scope.
    uintptr_t scope = v8_typed_at(peek, shared + v8.shared_name, v8.scope_type);
    if (!scope)
        return false;
    read_scope(peek, scope, function);
    if (!function->name.length)
        function->name = (struct host_text){(uintptr_t)ANONYMOUS, sizeof ANONYMOUS - 1, 1};
    function->file = v8_string_at(peek, whole.script + v8.script_name);
    frame of = functions_intern(peek, function);
    if (of)
        frame_ring_put(&walk->ring, of);
    return of != 0;
}
