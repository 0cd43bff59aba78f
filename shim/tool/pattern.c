#include "shim/tool/pattern.h"

#include "shim/tool/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define ANY_CASE "(?i)"
#define PLAIN_GROUP "(?:"

// libc copies what {N} repeats, so nested counts multiply.
enum { MOST_COPIES = 4000 };

static const char *class_of(int letter) {
    return letter == 'd'   ? "[:digit:]"
           : letter == 's' ? "[:space:]"
           : letter == 'w' ? "[:alnum:]_"
                           : NULL;
}

// These take `*text` at the character that they start with, and leave it at their last. They are
// false if it has no equal in POSIX.

static bool write_escape(struct buffer *out, const char **text) {
    int letter = (unsigned char)*++*text;
    if (class_of(tolower(letter)))
        buffer_format(out, "[%s%s]", isupper(letter) ? "^" : "", class_of(tolower(letter)));
    else if (letter && strchr("bB.[()*+?{|^$\\", letter))
        buffer_format(out, "\\%c", letter);
    else if (letter && !isalnum(letter))
        buffer_append(out, *text, 1);
    else
        return false;
    return true;
}

// POSIX has no escapes in a set. Instead, ] goes first and - last.
static bool write_set(struct buffer *out, const char **text) {
    struct buffer members = {.allocator = out->allocator};
    bool is_negated = (*text)[1] == '^', has_bracket = false, has_hyphen = false;
    const char *first = *text + 1 + is_negated, *next = first;
    for (; *next && (*next != ']' || next == first); next++) {
        bool is_escaped = *next == '\\' && next[1];
        next += is_escaped;
        const char *named = !is_escaped && strncmp(next, "[:", 2) == 0 ? strstr(next, ":]") : NULL;
        if (named) {
            buffer_append(&members, next, (size_t)(named + 2 - next));
            next = named + 1;
        } else if (is_escaped && isalnum((unsigned char)*next)) {
            if (!class_of(*next))
                return false;
            buffer_append_text(&members, class_of(*next));
        } else if (*next == ']' || (*next == '-' && is_escaped)) {
            *(*next == ']' ? &has_bracket : &has_hyphen) = true;
        } else {
            buffer_append(&members, next, 1);
        }
    }
    buffer_format(out, "[%s%s%s%s%.1s", is_negated ? "^" : "", has_bracket ? "]" : "",
                  buffer_text(&members), has_hyphen ? "-" : "", next);
    *text = *next ? next : next - 1;
    return true;
}

const char *pattern_compile(regex_t *pattern, const char *text) {
    struct buffer posix = MEMORY_BUFFER;
    bool any_case = strncmp(text, ANY_CASE, strlen(ANY_CASE)) == 0;
    double copies = 1;
    for (const char *next = text + (any_case ? strlen(ANY_CASE) : 0); *next; next++) {
        const char *start = next;
        if (*next == '{' && isdigit((unsigned char)next[1])) {
            char *end;
            double least = strtod(next + 1, &end), most = *end == ',' ? strtod(end + 1, NULL) : 0;
            copies *= 1 + (most > least ? most : least);
        } else if (*next == '{') { // as in {lambda()#1}
            buffer_append_text(&posix, "\\");
        }
        if (*next != '\\' && *next != '[')
            buffer_append(&posix, next, 1);
        else if (!(*next == '[' ? write_set : write_escape)(&posix, &next))
            return memory_format("the escape at \"%s\" is not supported", start);
        if (strncmp(start, PLAIN_GROUP, strlen(PLAIN_GROUP)) == 0)
            next += strlen(PLAIN_GROUP) - 1;
        // A repeat that takes as little as it can matches the same names.
        next += strchr("*+?}", *start) && next[1] == '?';
    }
    if (copies > MOST_COPIES)
        return "its counts of repeats are too large";
    static char reason[128];
    int error = regcomp(pattern, buffer_text(&posix),
                        REG_EXTENDED | REG_NOSUB | (any_case ? REG_ICASE : 0));
    return error && regerror(error, pattern, reason, sizeof reason) ? reason : NULL;
}
