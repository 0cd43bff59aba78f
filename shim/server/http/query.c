#include "shim/server/http/query.h"

#include "shim/base/config/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define TOO_MANY "A request may have 64 parameters at most"
#define BAD_JSON "The body is not a JSON object of numbers and plain strings"

int query_escaped_byte(const char *text) {
    bool is_escape =
        *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
    return is_escape ? (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : -1;
}

// A '%' that begins no escape stands for itself, as people type it.
static const char *decode(struct allocator *allocator, const char *text, size_t length) {
    char *decoded = allocator_array(allocator, length + 1, 1), *next = decoded;
    if (!decoded)
        return "";
    for (size_t i = 0; i < length; i++) {
        int byte = query_escaped_byte(text + i);
        *next++ = (char)(byte > 0 ? byte : byte == 0 ? '?' : text[i] == '+' ? ' ' : text[i]);
        i += byte < 0 ? 0 : 2;
    }
    return value_trim(decoded);
}

const char *query_add_form(struct query *query, const char *text) {
    while (*(text += strspn(text, "&" SPACES))) {
        if (query->count == QUERY_MAX)
            return TOO_MANY;
        size_t length = strcspn(text, "&"), name = strcspn(text, "&=");
        size_t value = name < length ? name + 1 : length;
        query->pairs[query->count++] =
            (struct query_pair){decode(query->allocator, text, name),
                                decode(query->allocator, text + value, length - value)};
        text += length;
    }
    return NULL;
}

static bool take_mark(const char **text, char mark) {
    *text += strspn(*text, SPACES);
    bool is_there = **text == mark;
    *text += is_there;
    return is_there;
}

// A string without escapes, or a bare word such as a number. NULL if neither is next.
static const char *take_scalar(struct allocator *allocator, const char **text) {
    bool is_quoted = take_mark(text, '"');
    const char *start = *text;
    size_t length = strcspn(start, is_quoted ? "\"\\" : "\"{}[]:," SPACES);
    if (is_quoted ? start[length] != '"' : length == 0)
        return NULL;
    *text += length + is_quoted;
    char *copy = allocator_array(allocator, length + 1, 1);
    return copy ? value_trim(memcpy(copy, start, length)) : NULL;
}

const char *query_add_json(struct query *query, const char *text) {
    if (!take_mark(&text, '{'))
        return BAD_JSON;
    for (bool is_first = true; !take_mark(&text, '}'); is_first = false) {
        struct query_pair pair;
        if (!(is_first || take_mark(&text, ',')) ||
            !(pair.name = take_scalar(query->allocator, &text)) || !take_mark(&text, ':') ||
            !(pair.value = take_scalar(query->allocator, &text)))
            return BAD_JSON;
        if (query->count == QUERY_MAX)
            return TOO_MANY;
        query->pairs[query->count++] = pair;
    }
    return text[strspn(text, SPACES)] ? BAD_JSON : NULL;
}

const char *query_get(const struct query *query, const char *name) {
    for (size_t i = 0; i < query->count; i++)
        if (strcasecmp(query->pairs[i].name, name) == 0)
            return *query->pairs[i].value ? query->pairs[i].value : NULL;
    return NULL;
}
