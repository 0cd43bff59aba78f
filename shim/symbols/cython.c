// A symbol is `__pyx_`, a kind, its scopes and a name. Each scope is a length, that many characters
// and `_`. In a function written with `def`, a serial number comes before the name, unless it is 0.
#include "shim/symbols/cython.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char PREFIX[] = "__pyx_";
static const char WRAPPER[] = "__pyx_pw_", GENERATOR[] = "__pyx_gb_";

static const struct kind {
    const char *word;
    bool has_serial;
    const char *method; // to add after the name; "" adds the kind itself, which is a type's slot
} kinds[] = {
    {"pw_", true, NULL},
    {"pf_", true, NULL},
    {"gb_", true, NULL},
    {"f_", false, NULL},
    {"lambda_funcdef_", false, NULL},
    {"getprop_", false, "__get__"},
    {"setprop_", false, "__set__"},
    {"tp_", false, ""},
    {"nb_", false, ""},
    {"sq_", false, ""},
    {"mp_", false, ""},
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static size_t count_digits(const char *text) {
    return strspn(text, "0123456789");
}

struct scope {
    const char *name; // or NULL
    size_t length;
};

static struct scope read_scope(const char *text) {
    const char *name = text + count_digits(text);
    size_t length = name > text ? strtoul(text, NULL, 10) : 0;
    return length && length < strnlen(name, TEXT_SIZE) && name[length] == '_' && name[length + 1]
               ? (struct scope){name, length}
               : (struct scope){0};
}

static const char *after(struct scope scope) {
    return scope.name + scope.length + 1;
}

// Where the scopes that name the module end, or `scopes` itself if none does.
static const char *skip_module(const char *scopes, const char *module) {
    const char *end = scopes;
    for (struct scope scope = read_scope(scopes); scope.name; scope = read_scope(after(scope)))
        if (end == scopes && strcspn(module, ".") == scope.length &&
            strncmp(module, scope.name, scope.length) == 0)
            end = after(scope);
    return end;
}

// `4read_all` is `read.all`, or else `read_all` with the serial number 4. The second is far more
// usual, unless the scope looks like a class or what follows is no ordinary name.
static bool is_likely(struct scope scope) {
    const char *rest = after(scope);
    char initial = scope.name[strspn(scope.name, "_")];
    return (initial >= 'A' && initial <= 'Z') || count_digits(rest) || starts_with(rest, "__") ||
           starts_with(rest, "lambda") || starts_with(rest, "genexpr");
}

// Cython marks the names of fused variants, lambdas and closures' types.
static const char *skip_marks(const char *name) {
    static const char *const marks[] = {"__pyx_fuse_", "__pyx_lambda_funcdef_",
                                        "__pyx_scope_struct_"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (!starts_with(name, marks[i]))
            continue;
        name += strlen(marks[i]);
        name += count_digits(name);
        while (*name == '_' && count_digits(name + 1))
            name += 1 + count_digits(name + 1);
        name += starts_with(marks[i], "__pyx_scope") && *name == '_';
    }
    return name;
}

// `text` follows PREFIX. `name` has the space, since no name is longer than its symbol.
static bool spell(const char *text, const char *module, char *name) {
    const struct kind *kind = kinds;
    while (!starts_with(text, kind->word))
        if (++kind == kinds + COUNT_OF(kinds))
            return false;
    bool is_slot = kind->method && !*kind->method;
    const char *first = text + (is_slot ? strcspn(text, "0123456789") : strlen(kind->word));
    if (memmem(text, (size_t)(first - text), "__", 2)) // a slot of a type that is in no module
        return false;
    const char *next = first, *module_end = skip_module(first, module);
    for (struct scope scope; (scope = read_scope(next)).name; next = after(scope)) {
        if (kind->has_serial && next > first && next >= module_end && !is_likely(scope))
            break;
        name = mempcpy(name, scope.name, scope.length);
        *name++ = '.';
    }
    const char *last = skip_marks(next + (kind->has_serial ? count_digits(next) : 0));
    if (next == first || !*last)
        return false;
    name = stpcpy(name, last);
    if (kind->method) {
        *name++ = '.';
        name =
            is_slot ? mempcpy(name, text, (size_t)(first - 1 - text)) : stpcpy(name, kind->method);
    }
    *name = '\0';
    return true;
}

// One symbol may end in another, as in `__pyx_fuse_0__pyx_f_3app_sum`. The last one counts.
void cython_demangle(char name[TEXT_SIZE], const char *module) {
    if (!starts_with(name, PREFIX))
        return;
    char spelled[TEXT_SIZE];
    for (size_t at = strlen(name); at-- > 0;) {
        if (starts_with(name + at, PREFIX) && spell(name + at + strlen(PREFIX), module, spelled)) {
            memcpy(name, spelled, strlen(spelled) + 1);
            return;
        }
    }
}

// A body's serial number is one more than its function's wrapper's: `..._4Loop_12generator3`
// belongs to `..._4Loop_11run`. Both arguments are what follows the kind.
static bool is_body_of(const char *body, const char *wrapper) {
    struct scope scope;
    for (; (scope = read_scope(body)).name && count_digits(after(scope)); body = after(scope)) {
        if (strncmp(body, wrapper, (size_t)(after(scope) - body)) != 0)
            return false;
        wrapper += after(scope) - body;
    }
    scope = read_scope(wrapper);
    return count_digits(wrapper) && strtoul(wrapper, NULL, 10) + 1 == strtoul(body, NULL, 10) &&
           !(scope.name && is_likely(scope));
}

static const char *find_after(const char *symbol, const char *kind) {
    const char *found = symbol ? strstr(symbol, kind) : NULL;
    return found ? found + strlen(kind) : NULL;
}

void cython_name_generators(struct image *image, const struct targets *targets) {
    size_t count = 0;
    for (size_t i = 0; i < targets->count; i++)
        count += find_after(targets->items[i].symbol, GENERATOR) != NULL;
    const Elf64_Shdr *header = count ? image_find_section(image, ".symtab") : NULL;
    size_t *bodies = header ? WORK_NEW(image->work, size_t, count) : NULL;
    if (!bodies || header->sh_link >= image->section_count)
        return;
    for (size_t i = 0, listed = 0; i < targets->count; i++)
        if (find_after(targets->items[i].symbol, GENERATOR))
            bodies[listed++] = i;
    // The names are read without their symbols, whose order would scatter the reads.
    struct section table =
        image_section(image, &image->sections[header->sh_link], SECTION_IN_ORDER);
    struct cursor names = cursor_at(&table, 0);
    for (char name[TEXT_SIZE]; cursor_has_more(&names) && work_step(image->work);) {
        cursor_text(&names, name, sizeof name);
        const char *wrapper = find_after(name, WRAPPER);
        for (size_t i = 0; wrapper && i < count; i++) {
            struct target *target = &targets->items[bodies[i]];
            const char *body = find_after(target->symbol, GENERATOR);
            if (body && is_body_of(body, wrapper))
                target->symbol = intern_keep(&image->work->texts, name);
        }
    }
}
