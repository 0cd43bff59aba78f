#include "shim/server/http/canned.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"

#include <stdio.h>

struct canned canned_refusal(const char *status_line, const char *line) {
    struct canned reply;
    snprintf(reply.text, sizeof reply.text,
             "%s\r\nDate: %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
             "X-Content-Type-Options: nosniff\r\nX-Go-Pprof: 1\r\nConnection: close\r\n\r\n%s\n",
             status_line, moment_format_as(clock_calendar(), MOMENT_HTTP_FORM).text, line);
    return reply;
}
