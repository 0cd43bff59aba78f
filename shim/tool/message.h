// What the tool says on stderr. Each message is one line, whatever text it quotes.
#pragma once

#include <stdlib.h>

enum { EXIT_GATE_FAILED = 1, EXIT_ERROR = 2 };

// Writes "pprofshim-report: " and the message.
void message_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

// The same, and then exits. This is how every error ends.
#define message_fail(...) (message_note(__VA_ARGS__), exit(EXIT_ERROR))

// From now on, this text is starred out of messages, since a server may quote it.
void message_hide(const char *secret);

// For work that may be long; call it often. It says nothing in the first second. Then a terminal
// gets a line that the next message replaces, and anything else gets a line every five seconds.
void message_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void message_end_progress(void);
