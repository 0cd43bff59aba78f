#include "shim/symbols/demangle.h"

#include "shim/base/arch.h"
#include "shim/base/memory/pages.h"
#include "shim/support/extremes.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 // or libiberty declares its own
#include <libiberty/demangle.h>
#include <stdlib.h>

// libiberty works on the stack: some frames for each character, and tables that can grow with the
// square of the length. A symbol longer than this gets a stack to match.
enum { LONGEST_ON_TASK_STACK = 200, STACK_FOR_EACH = 2048, STACK_FOR_EACH_SQUARED = 4 };

// Back references let a short symbol spell gigabytes. It is abandoned after this much.
#define MAX_OUTPUT (256 * KIB)

// In a longer Rust symbol a back reference may hold a `u` before a digit, which demangle_rust would
// mask by mistake.
enum { LONGEST_RUST = 30 * 62 };

static const char *const clone_suffixes[] = {".cold",     ".part.", ".isra.",      ".constprop.",
                                             ".lto_priv", ".llvm.", ".localalias", ".__uniq."};

// Template arguments may make a name this much longer. If they would add more, they lose their
// scopes, then their own arguments, and then they are left out.
enum { LONGEST_ARGUMENTS = 80 };

#define LONG_STRING "__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"

struct demangler {
    const char *symbol;
    char masked[LONGEST_RUST]; // a copy of `symbol` for Rust's demangler: see demangle_rust
    size_t symbol_length;
    char *name;
    size_t length, seen;
    jmp_buf escape;
    bool has_parameters, is_done;

    // For leaving out template arguments.
    unsigned kept_angles, deepest; // the levels of them that are kept, and that there are
    unsigned angles, brackets;
    char recent[sizeof "operator<<" - 1];
};

static void put(struct demangler *demangler, char letter) {
    if (demangler->length < TEXT_SIZE - 1)
        demangler->name[demangler->length++] = letter;
}

static void count_output(struct demangler *demangler, size_t size) {
    demangler->seen += size + 1;
    if (demangler->seen > MAX_OUTPUT)
        longjmp(demangler->escape, 1);
}

static bool follows(const struct demangler *demangler, const char *text) {
    size_t length = strlen(text);
    return memcmp(demangler->recent + sizeof demangler->recent - length, text, length) == 0;
}

static bool is_in_operator(const struct demangler *demangler, char letter) {
    if (letter == '<')
        return follows(demangler, "operator") || follows(demangler, "operator<") ||
               (demangler->angles && !follows(demangler, "operator()") &&
                (follows(demangler, ")") || follows(demangler, ")<")));
    return follows(demangler, "operator") || follows(demangler, "operator>") ||
           follows(demangler, "operator<=") || follows(demangler, "-");
}

// Ends a list of arguments as people write it: `>>`, and `std::string`.
static void close_angle(struct demangler *demangler) {
    demangler->length -= demangler->length && demangler->name[demangler->length - 1] == ' ';
    put(demangler, '>');
    size_t start = demangler->length - strlen(LONG_STRING);
    if (start < demangler->length &&
        memcmp(demangler->name + start, LONG_STRING, strlen(LONG_STRING)) == 0)
        demangler->length = (size_t)(stpcpy(demangler->name + start, "string") - demangler->name);
}

// Inside template arguments, only the angles outside all parentheses are counted: the rest may be
// comparisons.
static void filter(struct demangler *demangler, char letter) {
    bool is_angle = (letter == '<' || (letter == '>' && demangler->angles)) &&
                    !demangler->brackets && !is_in_operator(demangler, letter);
    if (is_angle && letter == '<' && demangler->angles++ == demangler->kept_angles)
        demangler->length -= demangler->length && follows(demangler, " ");
    if (demangler->angles <= demangler->kept_angles && is_angle && letter == '>')
        close_angle(demangler);
    else if (demangler->angles <= demangler->kept_angles)
        put(demangler, letter);
    demangler->deepest = (unsigned)larger(demangler->deepest, demangler->angles);
    demangler->angles -= is_angle && letter == '>';
    demangler->brackets += demangler->angles && letter == '(';
    demangler->brackets -= demangler->brackets && letter == ')';
    memmove(demangler->recent, demangler->recent + 1, sizeof demangler->recent - 1);
    demangler->recent[sizeof demangler->recent - 1] = letter;
}

static void take_cpp(const char *text, size_t size, void *context) {
    count_output(context, size);
    for (size_t i = 0; i < size; i++)
        filter(context, text[i]);
}

static void take_rust(const char *text, size_t size, void *context) {
    struct demangler *demangler = context;
    count_output(demangler, size);
    size_t offset = (uintptr_t)text - (uintptr_t)demangler->masked;
    if (offset < demangler->symbol_length)
        text = demangler->symbol + offset;
    for (size_t i = 0; i < size; i++)
        put(demangler, text[i]);
}

// Two things in the v0 scheme must not reach libiberty. It calls malloc for an identifier that is
// not ASCII, marked by a `u` before its length. And it counts through the lifetimes of a
// `for<...>`, marked by a `G` before their number, even where it prints none of them.
static bool is_harmful(const char *mark) {
    if (*mark == 'u')
        return mark[1] >= '0' && mark[1] <= '9';
    return *mark == 'G' && (mark[-1] == 'F' || mark[-1] == 'D') && strcspn(mark + 1, "_") > 1;
}

// Changes those marks to other letters. Where one really was a mark, the symbol now fails to parse.
// Where it was part of a name, take_rust copies that from the original.
static bool demangle_rust(struct demangler *demangler) {
    char *masked = demangler->masked;
    if (demangler->symbol_length >= sizeof demangler->masked)
        return false;
    memcpy(masked, demangler->symbol, demangler->symbol_length + 1);
    for (size_t i = strlen("_R"); masked[1] == 'R' && i < demangler->symbol_length; i++)
        if (is_harmful(demangler->symbol + i))
            masked[i] = masked[i] == 'u' ? 'U' : 'H';
    return rust_demangle_callback(masked, DMGL_NO_OPTS, take_rust, demangler);
}

// `outer(int)::{lambda(int)#1}` becomes `outer()::{lambda(int)#1}`, and a thunk loses its list too.
static void drop_parameters(char *name) {
    char *kept = name, *opening = NULL;
    unsigned depth = 0;
    for (const char *next = name; *next; next++) {
        if (*next == '(' && depth++ == 0)
            opening = kept > name && !strchr(": <", kept[-1]) ? kept : NULL;
        if (*next == ')' && depth && --depth == 0 && opening && next[1] != '#') {
            next += strncmp(next, ") const", strlen(") const")) == 0 ? strlen(" const") : 0;
            bool is_call_operator = opening - name >= 8 && memcmp(opening - 8, "operator", 8) == 0;
            kept = opening;
            if (next[1] == ':' || is_call_operator) {
                *kept++ = '(';
                *kept++ = ')';
            }
        } else {
            *kept++ = *next;
        }
    }
    *kept = '\0';
}

static void run(void *context) {
    struct demangler *demangler = context;
    if (setjmp(demangler->escape))
        return;
    // Rust's older scheme is also valid C++, so it goes first.
    if (demangle_rust(demangler)) {
        demangler->name[demangler->length] = '\0';
        demangler->is_done = true;
        return;
    }
    demangler->length = 0;
    int options = demangler->has_parameters ? DMGL_PARAMS : 0;
    if (cplus_demangle_v3_callback(demangler->symbol,
                                   options | DMGL_NO_RECURSE_LIMIT | DMGL_RET_DROP, take_cpp,
                                   demangler) &&
        !demangler->angles) {
        demangler->name[demangler->length] = '\0';
        if (!demangler->has_parameters)
            drop_parameters(demangler->name);
        demangler->is_done = true;
    }
}

static void run_on_enough_stack(struct demangler *demangler) {
    size_t length = demangler->symbol_length;
    if (length <= LONGEST_ON_TASK_STACK)
        return run(demangler);
    size_t size = (length * (STACK_FOR_EACH + STACK_FOR_EACH_SQUARED * length) / MIB + 2) * MIB;
    char *stack = pages_map_stack(size, PAGES_NOT_INHERITED);
    if (!stack)
        return;
    arch_call_on_stack(demangler, run, stack + size);
    pages_unmap(stack, size);
}

bool demangle_is_mangled(const char *symbol) {
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

// libiberty's reader of D's names calls malloc. This takes the qualified name, as far as its first
// template's: `_D3app4workFZv` is `app.work`.
static bool demangle_d(const char *symbol, struct demangler *demangler) {
    for (const char *next = symbol + strlen("_D");;) {
        bool is_template = strncmp(next, "__T", 3) == 0;
        const char *part = next += is_template ? 3 : 0;
        if (*next == 'Q') { // a distance back, in base 26, whose last digit is a small letter
            size_t distance = 0;
            while (*++next >= 'A' && *next <= 'Z' && distance < TEXT_SIZE)
                distance = (distance + (size_t)(*next - 'A')) * 26;
            if (*next < 'a' || *next > 'z' ||
                (distance += (size_t)(*next++ - 'a')) > (size_t)(part - symbol))
                break;
            part -= distance;
        }
        char *text;
        size_t length = strtoul(part, &text, 10);
        if (*part < '1' || *part > '9' || length > strlen(text))
            break;
        next = part == next ? text + length : next;
        if (demangler->length)
            put(demangler, '.');
        for (size_t i = 0; i < length; i++)
            put(demangler, text[i]);
        if (is_template)
            break;
    }
    demangler->name[demangler->length] = '\0';
    return strchr(demangler->name, '.');
}

// Spells a mangled symbol, or one that gcc gives readably, as it does a local instance of a
// template. Returns how deep its arguments nest, or -1 if it is not understood.
static int spell(const char *symbol, bool has_parameters, unsigned kept_angles,
                 char name[TEXT_SIZE]) {
    struct demangler demangler = {symbol, .symbol_length = strlen(symbol), name,
                                  .has_parameters = has_parameters, .kept_angles = kept_angles};
    if (demangle_is_mangled(symbol)) {
        run_on_enough_stack(&demangler);
    } else {
        take_cpp(symbol, demangler.symbol_length, &demangler);
        name[demangler.length] = '\0';
        // A `<` that is never closed starts no arguments, unless the name was cut short.
        demangler.is_done = !demangler.angles || demangler.symbol_length == TEXT_SIZE - 1;
    }
    return demangler.is_done && *name ? (int)demangler.deepest : -1;
}

// `encode<app::wire::Json>` becomes `encode<Json>`. Returns the new length.
static size_t drop_scopes_of_arguments(char *name) {
    char *kept = name, *word = name;
    int angles = 0;
    for (const char *next = name; *next; next++) {
        angles += (*next == '<') - (*next == '>');
        if (angles > 0 && word < kept && strncmp(next, "::", 2) == 0) {
            kept = word;
            next++;
            continue;
        }
        *kept++ = *next;
        word = strchr("<>(){}, &*:", *next) ? kept : word;
    }
    *kept = '\0';
    return (size_t)(kept - name);
}

// The standard library's arguments are long, and would split each of its functions into many rows.
static bool spell_to_fit(const char *symbol, bool has_parameters, char name[TEXT_SIZE]) {
    int deepest = spell(symbol, has_parameters, 0, name);
    if (deepest <= 0 || strncmp(name, "std::", strlen("std::")) == 0 ||
        strncmp(name, "__gnu_cxx::", strlen("__gnu_cxx::")) == 0)
        return deepest >= 0;
    char longer[TEXT_SIZE];
    size_t most = strlen(name) + LONGEST_ARGUMENTS;
    for (int kept = deepest; kept > 0; kept = kept > 1 ? 1 : 0) {
        if (spell(symbol, has_parameters, (unsigned)kept, longer) > 0 &&
            (strlen(longer) <= most || drop_scopes_of_arguments(longer) <= most)) {
            memcpy(name, longer, strlen(longer) + 1);
            break;
        }
    }
    return true;
}

void demangle(const char *symbol, char name[TEXT_SIZE]) {
    demangle_in_detail(symbol, false, name);
}

void demangle_in_detail(const char *symbol, bool has_parameters, char name[TEXT_SIZE]) {
    char plain[TEXT_SIZE];
    snprintf(plain, sizeof plain, "%s", symbol);
    for (size_t i = 0; i < COUNT_OF(clone_suffixes); i++) {
        char *suffix = strstr(plain, clone_suffixes[i]);
        // Go's names have dots of their own: `main.coldStart`.
        if (suffix && suffix > plain && !strpbrk(plain, "/(") &&
            (suffix[strlen(clone_suffixes[i]) - 1] == '.' ||
             strchr(".", suffix[strlen(clone_suffixes[i])])))
            *suffix = '\0';
    }
    if (demangle_is_mangled(plain)) {
        const char *stub = symbol + strcspn(symbol, "@");
        plain[strcspn(plain, "@")] = '\0';
        if (spell_to_fit(plain, has_parameters, name))
            snprintf(name + strlen(name), TEXT_SIZE - strlen(name), "%s", stub);
        else
            snprintf(name, TEXT_SIZE, "%s", symbol);
        return;
    }
    bool is_readable = *plain != '<' && strchr(plain, '<') && !strpbrk(plain, "/[");
    if (is_readable
            ? !spell_to_fit(plain, false, name)
            : strncmp(plain, "_D", 2) != 0 || !demangle_d(plain, &(struct demangler){.name = name}))
        memcpy(name, plain, strlen(plain) + 1);
}

bool demangle_without_arguments(const char *symbol, char name[TEXT_SIZE]) {
    return strlen(symbol) < TEXT_SIZE && spell(symbol, false, 0, name) >= 0;
}
