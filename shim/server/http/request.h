// An HTTP/1 request, parsed as its bytes arrive. It does no input or output, and trusts nothing.
#pragma once

#include "shim/base/context.h"
#include "shim/support/buffer.h"

#define REQUEST_LARGEST_HEAD (64 * KIB)
#define REQUEST_LARGEST_BODY (8 * MIB)

enum request_state { REQUEST_IN_HEAD, REQUEST_IN_BODY, REQUEST_WHOLE, REQUEST_REFUSED };

// The headers that we have a use for.
enum request_header {
    HEADER_ACCEPT,
    HEADER_AUTHORIZATION,
    HEADER_CONTENT_LENGTH,
    HEADER_EXPECT,
    HEADER_HOST,
    HEADER_ORIGIN,
    HEADER_SEC_FETCH_SITE,
    HEADER_TRANSFER_ENCODING,
    HEADER_COUNT,
};

struct request {
    enum request_state state;
    int status; // once refused
    const char *refusal;

    // Once the head is in. Path and query are free of control characters. The query is as it was
    // sent, and in the path the escapes of letters, digits and "-._~" are decoded.
    const char *method, *path, *query;
    const char *headers[HEADER_COUNT]; // NULL if absent
    bool is_http_1_0;
    struct buffer body;

    struct buffer head, chunk_line;
    size_t remaining; // of the body, or of its present chunk
    enum { CHUNKS_NONE, CHUNKS_SIZE, CHUNKS_DATA, CHUNKS_TRAILER } chunks;
    size_t framing; // bytes of the body that were not data
};

SERVER_ONLY void request_start(struct request *request, struct allocator *allocator);

// Takes the next bytes. Any that follow the request are ignored.
SERVER_ONLY void request_feed(struct request *request, const char *bytes, size_t size);

SERVER_ONLY void request_refuse(struct request *request, int status, const char *line);

// `path` without doubled slashes, "." or "..".
SERVER_ONLY const char *request_clean_path(struct allocator *allocator, const char *path);

// True if a browser sent this for a page that is not ours.
SERVER_ONLY bool request_is_cross_site(const struct request *request);

// True if a browser is to show the reply to a person.
SERVER_ONLY bool request_is_for_reader(const struct request *request);
