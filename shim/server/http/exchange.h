// One request and its reply, with the headers that Go sends. Each connection carries one.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/server/http/connection.h"
#include "shim/server/http/query.h"
#include "shim/server/http/request.h"

enum content { CONTENT_TEXT, CONTENT_JSON, CONTENT_PAGE, CONTENT_FILE };

struct exchange {
    struct connection *connection; // NULL in a part
    struct arena arena;            // for the request and the reply
    struct arena work;             // for building the reply: freed before that is sent
    struct arena batch;            // for one part of a streamed reply at a time
    struct request request;
    struct query query;

    // The route sets these.
    enum content content;
    const char *file_name; // of a CONTENT_FILE
    const char *header;    // one more line, without its end, or NULL
    struct buffer body;    // a buffer_flush sends it as exchange_stream does

    int status;
    bool has_sent_head;
};

// Reads a request and checks who asks, lets `route` fill in the reply, and sends that.
SERVER_ONLY void exchange_run(struct connection *connection, void (*route)(struct exchange *));

// A GET whose answer goes into a larger reply, which has been admitted and has its turn.
struct exchange_part {
    const char *path, *query;
    const struct query *shared; // more parameters
    // Takes the body, or a refusal's line, as a buffer's sink does.
    bool (*sink)(void *context, const void *bytes, size_t size);
    void *context;
};

// Lets `route` answer it, and gives the status. A lack of memory is a 503 with no line.
SERVER_ONLY int exchange_run_part(const struct exchange_part *part,
                                  void (*route)(struct exchange *));

SERVER_ONLY static inline bool exchange_is_part(const struct exchange *exchange) {
    return !exchange->connection;
}

SERVER_ONLY bool exchange_is_method(const struct exchange *exchange, const char *method);

// Makes the reply one line with this status. If part of another reply has gone out, that is cut
// short instead. Always false.
SERVER_ONLY bool exchange_refuse(struct exchange *exchange, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Makes the reply a 307 to `path`, with the same query. Its address is relative, so it keeps a
// proxy's path prefix.
SERVER_ONLY void exchange_redirect(struct exchange *exchange, const char *path);

// Adds to `body`, and sends that on each time that it is full.
SERVER_ONLY void exchange_append(struct exchange *exchange, const char *bytes, size_t size);

// Sends these bytes of a 200 now, ahead of `body`. False if there is no use in sending more.
SERVER_ONLY bool exchange_stream(struct exchange *exchange, const void *bytes, size_t size);

// connection_begin_timed and connection_begin_turn. When false, the request has been refused.
SERVER_ONLY bool exchange_begin_timed(struct exchange *exchange);
SERVER_ONLY bool exchange_begin_turn(struct exchange *exchange, const char *subject);
