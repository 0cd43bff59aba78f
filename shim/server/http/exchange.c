#include "shim/server/http/exchange.h"

#include "encoder/escape.h"
#include "shim/base/config/moment.h"
#include "shim/server/access.h"
#include "shim/server/pages/page.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { OK = 200, LONGEST_REFUSAL = 1024 };

static const char *const content_types[] = {
    [CONTENT_TEXT] = "text/plain; charset=utf-8",
    [CONTENT_JSON] = "application/json",
    [CONTENT_PAGE] = PAGE_CONTENT_TYPE,
    [CONTENT_FILE] = "application/octet-stream",
};

static const struct {
    int status;
    const char *phrase;
} phrases[] = {
    {200, "OK"},
    {307, "Temporary Redirect"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {410, "Gone"},
    {413, "Content Too Large"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {501, "Not Implemented"},
    {503, "Service Unavailable"},
};

static const char *phrase_of(int status) {
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

static bool write_text(struct exchange *exchange, const char *text) {
    return connection_write(exchange->connection, text, strlen(text));
}

bool exchange_is_method(const struct exchange *exchange, const char *method) {
    return strcmp(exchange->request.method, method) == 0;
}

static bool is_short_of_memory(const struct exchange *exchange) {
    return exchange->arena.allocator.failed || exchange->work.allocator.failed;
}

// False if no body is to follow.
static bool send_head(struct exchange *exchange, bool is_streamed) {
    struct buffer head = {.allocator = &exchange->arena.allocator};
    buffer_format(&head,
                  "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nX-Content-Type-Options: nosniff\r\n"
                  "Cache-Control: no-store\r\nConnection: close\r\n",
                  exchange->status, phrase_of(exchange->status), content_types[exchange->content]);
    buffer_format(&head, "Date: %s\r\n", moment_format_as(clock_calendar(), MOMENT_HTTP_FORM).text);
    if (exchange->status >= 400)
        buffer_append_text(&head, "X-Go-Pprof: 1\r\n");
    if (exchange->content == CONTENT_FILE)
        buffer_format(&head, "Content-Disposition: attachment; filename=\"%s\"\r\n",
                      exchange->file_name);
    if (exchange->content == CONTENT_PAGE)
        buffer_format(&head, "Content-Security-Policy: %s\r\n", page_policy);
    if (exchange->header)
        buffer_format(&head, "%s\r\n", exchange->header);
    if (is_streamed)
        buffer_append_text(&head, "X-Accel-Buffering: no\r\n");
    else
        buffer_format(&head, "Content-Length: %zu\r\n", exchange->body.size);
    if (is_streamed && !exchange->request.is_http_1_0)
        buffer_append_text(&head, "Transfer-Encoding: chunked\r\n");
    buffer_append_text(&head, "\r\n");

    exchange->has_sent_head = true;
    if (is_short_of_memory(exchange)) {
        connection_refuse(exchange->connection, "503 Service Unavailable",
                          "There is no memory for this request");
        return false;
    }
    return write_text(exchange, head.bytes) && !exchange_is_method(exchange, "HEAD");
}

bool exchange_refuse(struct exchange *exchange, int status, const char *format, ...) {
    char line[LONGEST_REFUSAL];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    exchange->status = status;
    exchange->content = CONTENT_TEXT;
    buffer_resize(&exchange->body, 0);
    escape_line(&exchange->body, line);
    buffer_append_text(&exchange->body, "\n");
    return false;
}

void exchange_redirect(struct exchange *exchange, const char *path) {
    const struct request *request = &exchange->request;
    struct buffer line = {.allocator = &exchange->arena.allocator};
    buffer_append_text(&line, "Location: ");
    for (const char *slash = request->path; (slash = strchr(slash + 1, '/'));)
        buffer_append_text(&line, "../");
    buffer_format(&line, "%s%s%s", path + 1, *request->query ? "?" : "", request->query);
    exchange->header = buffer_text(&line);
    exchange_refuse(exchange, 307, "See %s", path);
}

void exchange_append(struct exchange *exchange, const char *bytes, size_t size) {
    enum { PIECE = BUFFER_FLUSH_SIZE / 4 };
    for (size_t done = 0; done < size && buffer_flush(&exchange->body); done += PIECE)
        buffer_append(&exchange->body, bytes + done, size - done < PIECE ? size - done : PIECE);
}

bool exchange_stream(struct exchange *exchange, const void *bytes, size_t size) {
    if ((!exchange->has_sent_head && !send_head(exchange, true)) ||
        exchange_is_method(exchange, "HEAD") || is_short_of_memory(exchange))
        return false;
    connection_set_backlog(exchange->connection, exchange->work.mapped + exchange->batch.mapped);
    if (size == 0 || exchange->request.is_http_1_0)
        return connection_write(exchange->connection, bytes, size);
    char line[sizeof "ffffffffffffffff\r\n"];
    snprintf(line, sizeof line, "%zx\r\n", size);
    return write_text(exchange, line) && connection_write(exchange->connection, bytes, size) &&
           write_text(exchange, "\r\n");
}

static bool stream_body(void *exchange, const void *bytes, size_t size) {
    return exchange_stream(exchange, bytes, size);
}

bool exchange_begin_timed(struct exchange *exchange) {
    return exchange_is_part(exchange) || connection_begin_timed(exchange->connection) ||
           exchange_refuse(exchange, 429, "%d timed requests are running, which is the limit",
                           CONNECTION_MAX_TIMED);
}

bool exchange_begin_turn(struct exchange *exchange, const char *subject) {
    return exchange_is_part(exchange) || connection_begin_turn(exchange->connection, subject) ||
           exchange_refuse(exchange, 503, "The request was given up while it waited for others");
}

static size_t read_bytes(void *context, void *bytes, size_t size) {
    struct exchange *exchange = context;
    size_t count = connection_read(exchange->connection, bytes, size);
    if (count == 0 && clock_now() >= connection_deadline(exchange->connection))
        request_refuse(&exchange->request, 408, "A request must arrive within 10 s");
    return count;
}

static bool read_request(struct exchange *exchange) {
    struct request *request = &exchange->request;
    request_start(request, &exchange->arena.allocator, read_bytes, exchange);
    if (!request_read_head(request) || !access_check(exchange))
        return false;
    const char *expectation = request->headers[HEADER_EXPECT];
    if (!request->is_http_1_0 && expectation && strcasecmp(expectation, "100-continue") == 0)
        write_text(exchange, "HTTP/1.1 100 Continue\r\n\r\n");
    return request_read_body(request);
}

// A stream that is refused lacks its last chunk, so the client knows that it is not whole.
static void send_reply(struct exchange *exchange) {
    const struct buffer *body = &exchange->body;
    if (!exchange->has_sent_head) {
        if (send_head(exchange, false))
            connection_write(exchange->connection, body->bytes, body->size);
    } else if (exchange->status == OK && !body->is_closed &&
               exchange_stream(exchange, body->bytes, body->size) &&
               !exchange->request.is_http_1_0) {
        write_text(exchange, "0\r\n\r\n");
    }
}

static void start(struct exchange *exchange) {
    exchange->status = OK;
    arena_start(&exchange->arena);
    arena_start(&exchange->work);
    arena_start(&exchange->batch);
    exchange->body.allocator = exchange->query.allocator = &exchange->arena.allocator;
}

int exchange_run_part(const struct exchange_part *part, void (*route)(struct exchange *)) {
    struct exchange exchange = {
        .request = {.method = "GET", .path = part->path, .query = part->query},
        .query = *part->shared,
        .body = {.sink = part->sink, .context = part->context}};
    start(&exchange);
    route(&exchange);
    bool has_failed = is_short_of_memory(&exchange);
    arena_release(&exchange.work);
    if (!has_failed)
        part->sink(part->context, exchange.body.bytes, exchange.body.size);
    arena_release(&exchange.arena);
    return has_failed ? 503 : exchange.status;
}

void exchange_run(struct connection *connection, void (*route)(struct exchange *)) {
    struct exchange exchange = {connection, .body = {.sink = stream_body, .context = &exchange}};
    start(&exchange);
    if (read_request(&exchange)) {
        connection_begin_work(connection);
        route(&exchange);
        connection_end_work(connection);
    } else {
        exchange_refuse(&exchange, exchange.request.status, "%s", exchange.request.refusal);
    }
    exchange.arena.allocator.failed = is_short_of_memory(&exchange);
    arena_release(&exchange.work);
    // A browser opens connections in advance. One that it never used gets no reply.
    if (exchange.request.line_bytes > 0 || is_short_of_memory(&exchange))
        send_reply(&exchange);
    arena_release(&exchange.arena);
}
