// Which module a function is in, where its name needs that. Many modules have a `run` or a
// `<module>`, and pprof would add them up. The choice is made from the name alone, so that it is
// the same in every profile.

#include "shim/runtimes/python/objects.h"

enum { LONGEST_COMMON_NAME = 16, LONGEST_MODULE = 200 };

// One word in lower case, perhaps between underscores or angle brackets.
static bool is_common(struct peek *peek, struct host_text name) {
    int words = 0;
    bool was_in_word = false;
    for (uint32_t i = 0; i < name.length && name.length <= LONGEST_COMMON_NAME; i++) {
        uint32_t unit = host_text_unit(peek, name, i);
        bool is_in_word = unit >= 'a' && unit <= 'z';
        words += is_in_word && !was_in_word;
        was_in_word = is_in_word;
        if (words > 1 || (!is_in_word && unit != '_' && unit != '<' && unit != '>'))
            return false;
    }
    return words == 1;
}

struct host_text python_modules_find(struct peek *peek, uintptr_t record, struct host_text name) {
    if (!is_common(peek, name) || peek->has_failed)
        return (struct host_text){0};
    uintptr_t globals = peek_word(peek, record + python.layout->frame_globals);
    uintptr_t field = python_objects_find_item(peek, globals, "__name__");
    struct host_text module = field ? python_objects_string_at(peek, field) : (struct host_text){0};
    bool is_shown = !host_text_is(peek, module, "__main__") &&
                    !host_text_is(peek, module, "__mp_main__") && !peek->has_failed &&
                    module.length <= LONGEST_MODULE;
    // A program may give its code any globals.
    peek->has_failed = false;
    return is_shown ? module : (struct host_text){0};
}
