// The names that node writes in a perf map, with --perf-basic-prof.
#include "shim/runtimes/node/v8.h"

#include <stdlib.h>
#include <string.h>

static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};

// V8's marks for interpreted, baseline and optimized code: all are one function to the reader.
#define TIERS "~^+*'"

// What follows `prefix`, or NULL if the text does not start with it.
static char *after(char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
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

// `JS:*hot /app/main.js:12:3`, without the column before node 20. Both the function (`get size`)
// and the path may hold spaces.
bool v8_split_perf_map_name(struct function_description *function) {
    char *text = NULL;
    for (size_t i = 0; !text && i < COUNT_OF(kinds); i++)
        text = after(function->text, kinds[i]);
    if (!text)
        return false;
    text += strspn(text, TIERS);
    long column = cut_number(text), line = cut_number(text);
    if (line < 0) {
        line = column;
        column = 1;
    }
    char *space = strstr(text, " /");
    if (!space && !(space = strstr(text, " file://")))
        space = strrchr(text, ' ');
    if (line < 0 || !space)
        return false;
    *space = '\0';
    function->file = after(space + 1, "file://") ? after(space + 1, "file://") : space + 1;
    function->name = *text ? text : "(anonymous)";
    function->line = function->first_line = (uint32_t)line;
    if (!*text || column > V8_LONGEST_PLAIN_LINE)
        functions_add_start_to_name(function, (uint32_t)column);
    return true;
}
