// The name, file and first line of a JavaScript function, as `node --cpu-prof` gives them.
//
// A name says where its function starts if it can't identify the function alone. That is judged
// from the function's own line, so it is the same in every profile. Other names stay plain, so that
// two builds still compare when lines have moved.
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

// True if the line is minified, or if another function may start earlier on it: a body begins with
// `=>`, or with `{` after `)`.
static bool is_line_shared(struct peek *peek, struct host_text source, uint32_t position) {
    if (position > source.length)
        return false;
    uint32_t start = position, end = position, later = 0;
    for (; start > 0 && end - start <= V8_LONGEST_PLAIN_LINE; start--) {
        uint32_t unit = host_text_unit(peek, source, start - 1);
        if ((unit == '=' && later == '>') || (unit == ')' && later == '{'))
            return true;
        if (unit == '\n' || peek->has_failed)
            break;
        later = unit == ' ' ? later : unit;
    }
    while (end < source.length && end - start <= V8_LONGEST_PLAIN_LINE && !peek->has_failed &&
           host_text_unit(peek, source, end) != '\n')
        end++;
    return end - start > V8_LONGEST_PLAIN_LINE;
}

static struct text_point find_start(const struct function *function, frame of) {
    const struct script_function *whole = (const struct script_function *)function;
    struct peek *peek = &whole->walk->peek;
    // The script's name is followed by the line and the column that it starts at in its file.
    uintptr_t offsets = whole->script + v8.script_name + WORD;
    struct text_point origin = {(uint32_t)v8_integer(peek_word(peek, offsets)) + 1,
                                (uint32_t)v8_integer(peek_word(peek, offsets + WORD))};
    struct host_text source = v8_string_at(peek, whole->script + v8.script_source);
    bool needs_column = function->name.address == (uintptr_t)ANONYMOUS ||
                        is_line_shared(peek, source, function->position);
    struct text_point start =
        v8_lines_find(whole->walk, of, source, function->position, origin, needs_column);
    if (peek->has_failed || !start.line)
        return (struct text_point){0, needs_column ? function->position + 1 : 0};
    return start;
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

bool v8_functions_put(struct runtime_walk *walk, const struct function *function) {
    frame of = functions_intern(&walk->peek, function);
    if (of)
        frame_ring_put(&walk->ring, of);
    return of != 0;
}

bool v8_functions_add(struct runtime_walk *walk, uintptr_t shared) {
    struct peek *peek = &walk->peek;
    peek->has_failed = false;
    struct script_function whole = {{.find_start = find_start}, walk, script_of(peek, shared)};
    struct function *function = &whole.function;
    if (!whole.script)
        return true;
    // A function that has been compiled has a scope. One that is WebAssembly's has only a name, and
    // this is the frame of its wrapper.
    struct v8_object scope = v8_object_at(peek, shared + v8.shared_name);
    if (scope.type != v8.scope_type)
        return scope.address && scope.type < v8.first_non_string;
    read_scope(peek, scope.address, function);
    if (!function->name.length)
        function->name = (struct host_text){(uintptr_t)ANONYMOUS, sizeof ANONYMOUS - 1, 1};
    function->file = v8_string_at(peek, whole.script + v8.script_name);
    return v8_functions_put(walk, function);
}
