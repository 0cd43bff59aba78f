#include "shim/symbols/jit_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const v8_kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};

// V8's marks for interpreted, baseline and optimized code: all are one function to the reader.
#define V8_TIERS "~^+*'"
#define PYTHON_PREFIX "py::"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool parse_hex(const char **text, uint64_t *number) {
    const char *digits = *text + (starts_with(*text, "0x") ? 2 : 0);
    size_t count = strspn(digits, "0123456789abcdefABCDEF"), gap = strspn(digits + count, " \t");
    if (count == 0 || count > 2 * sizeof *number || gap == 0)
        return false;
    *number = strtoull(digits, NULL, 16);
    *text = digits + count + gap;
    return true;
}

bool jit_line_parse(const char *text, struct jit_line *line) {
    uint64_t size;
    if (!parse_hex(&text, &line->start) || !parse_hex(&text, &size) || size == 0 ||
        size > UINT32_MAX || *text == '\0' || *text == '\r')
        return false;
    line->size = (uint32_t)size;
    line->name = text;
    return true;
}

// Cuts a final `:NUMBER` off `text`. Returns it, or -1.
static long cut_number(char *text) {
    enum { MAX_DIGITS = 9 };
    char *colon = strrchr(text, ':');
    size_t count = colon ? strspn(colon + 1, "0123456789") : 0;
    if (count == 0 || count > MAX_DIGITS || colon[1 + count])
        return -1;
    *colon = '\0';
    return strtol(colon + 1, NULL, 10);
}

// `*hot /app/main.js:12:3`, without the column before node 20. Both the function (`get size`) and
// the path may hold spaces.
static void describe_v8(char *text, struct profile_line *line, struct intern *texts) {
    text += strspn(text, V8_TIERS);
    long last = cut_number(text), number = cut_number(text);
    number = number < 0 ? last : number;
    char *space = strstr(text, " /");
    if (!space && !(space = strstr(text, " file://")))
        space = strrchr(text, ' ');
    if (number < 0 || !space)
        return;
    *space = '\0';
    const char *file = space + 1 + (starts_with(space + 1, "file://") ? strlen("file://") : 0);
    const char *slash = strrchr(file, '/');
    char anonymous[TEXT_SIZE];
    snprintf(anonymous, sizeof anonymous, "(anonymous %s:%ld)", slash ? slash + 1 : file, number);
    line->name = intern_keep(texts, *text ? text : anonymous);
    line->file = intern_keep(texts, file);
    line->line = line->start_line = number;
}

// `py::work:/app/main.py`
static void describe_python(char *text, struct profile_line *line, struct intern *texts) {
    char *colon = strchr(text + strlen(PYTHON_PREFIX), ':');
    if (!colon)
        return;
    *colon = '\0';
    line->name = intern_keep(texts, text);
    line->file = intern_keep(texts, colon + 1);
}

struct profile_line jit_line_describe(const char *name, struct intern *texts) {
    const char *whole = intern_keep(texts, name);
    struct profile_line line = {.name = whole, .system_name = whole, .file = ""};
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "%s", name);
    if (starts_with(name, PYTHON_PREFIX))
        describe_python(text, &line, texts);
    for (size_t i = 0; i < COUNT_OF(v8_kinds); i++)
        if (starts_with(name, v8_kinds[i]))
            describe_v8(text + strlen(v8_kinds[i]), &line, texts);
    return line;
}
