#include "shim/tool/message.h"

#include "encoder/escape.h"
#include "shim/base/clock.h"
#include "shim/base/memory/arena.h"
#include "shim/support/utf8.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Starring out a shorter one would spoil the message, and give the secret away.
enum { SHORTEST_SECRET = 4 };

static const char *hidden; // or NULL
static bool shows_progress;
static int64_t progress_due; // or 0

// It has memory of its own, since the error may be that the tool's has run out.
__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments,
                                                      const char *ending) {
    char text[4096];
    if (vsnprintf(text, sizeof text, format, arguments) >= (int)sizeof text)
        utf8_mark_cut(text, sizeof text);
    for (char *found = text; hidden && (found = strstr(found, hidden)); found += strlen(hidden))
        memset(found, '*', strlen(hidden));
    struct arena arena;
    arena_start(&arena);
    struct buffer line = {.allocator = &arena.allocator};
    escape_line(&line, text);
    message_end_progress();
    fprintf(stderr, "pprofshim-report: %s%s",
            arena.allocator.failed ? "out of memory" : buffer_text(&line), ending);
    arena_release(&arena);
}

void message_hide(const char *secret) {
    hidden = secret && strlen(secret) >= SHORTEST_SECRET ? secret : hidden;
}

void message_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, "\n");
    va_end(arguments);
}

void message_progress(const char *format, ...) {
    int64_t now = clock_now();
    progress_due = progress_due ? progress_due : now + SECOND;
    if (now < progress_due)
        return;
    bool is_terminal = isatty(STDERR_FILENO);
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments, is_terminal ? "" : "\n");
    va_end(arguments);
    shows_progress = is_terminal;
    progress_due = now + (is_terminal ? SECOND / 5 : 5 * SECOND);
}

void message_end_progress(void) {
    if (shows_progress)
        fputs("\r\033[K", stderr);
    shows_progress = false;
    progress_due = 0;
}
