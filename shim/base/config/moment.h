// Calendar times as people paste them, and as we print them. All are nanoseconds since 1970.
// The host's locale and time zone have no effect: the server thread has the C locale.
#pragma once

#include "shim/base/context.h"

#include <stdint.h>

enum moment_result { MOMENT_READ, MOMENT_LACKS_ZONE, MOMENT_UNKNOWN };

// Takes Unix time in seconds or finer units, RFC 3339 and its looser forms, the stamps of our file
// names, and the forms with a month's name that date, HTTP and web servers' logs use.
SERVER_ONLY enum moment_result moment_read(const char *text, int64_t *time);

struct moment_text {
    char text[sizeof "Mon, 02 Jan 2006 15:04:05 GMT"];
};

// In UTC, as RFC 3339 has it, or in a form of strftime's.
SERVER_ONLY struct moment_text moment_format(int64_t time);
SERVER_ONLY struct moment_text moment_format_exactly(int64_t time); // with milliseconds
SERVER_ONLY struct moment_text moment_format_as(int64_t time, const char *form)
    __attribute__((format(strftime, 2, 0)));

#define MOMENT_HTTP_FORM "%a, %d %b %Y %H:%M:%S GMT"

// A length of time, such as 45s, 12m or 3.5h.
SERVER_ONLY struct moment_text moment_format_span(int64_t span);

// The same for a length in which milliseconds matter: 204 ms, 2.53 s or 12 min.
SERVER_ONLY struct moment_text moment_format_length(int64_t length);
