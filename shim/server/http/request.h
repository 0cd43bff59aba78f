// An HTTP/1 request, parsed from the bytes that a callback supplies. None of them is trusted.
#pragma once

#include "shim/base/context.h"
#include "shim/support/buffer.h"

#define REQUEST_LARGEST_HEAD (64 * KIB)
#define REQUEST_LARGEST_BODY (8 * MIB)

// The headers that we have a use for.
enum request_header {
    HEADER_ACCEPT,
    HEADER_AUTHORIZATION,
    HEADER_CONTENT_LENGTH,
    HEADER_EXPECT,
    HEADER_HOST,
    HEADER_ORIGIN,
    HEADER_REQUESTED_WITH,
    HEADER_SEC_FETCH_SITE,
    HEADER_TRANSFER_ENCODING,
    HEADER_COUNT,
};

// Waits for up to `size` bytes. 0 if no more will come.
typedef size_t request_source(void *context, void *bytes, size_t size);

struct request {
    int status; // 0 unless it has been refused
    const char *refusal;

    // Once the head is in. Path and query are free of control characters. The query is as it was
    // sent, and in the path the escapes of letters, digits and "-._~" are decoded.
    const char *method, *path, *query;
    const char *headers[HEADER_COUNT]; // NULL if absent
    bool is_http_1_0;
    struct buffer body;

    request_source *source;
    void *context;
    char input[4 * KIB];
    size_t input_used, input_size;
    struct buffer line;
    size_t line_bytes; // of all lines so far: the head's, then those around the body's chunks
};

SERVER_ONLY void request_start(struct request *request, struct allocator *allocator,
                               request_source *source, void *context);

// Call these in turn. Each is false if it has refused the request.
SERVER_ONLY bool request_read_head(struct request *request);
SERVER_ONLY bool request_read_body(struct request *request);

// Sets `status` and `refusal`, unless they are set. Always false.
SERVER_ONLY bool request_refuse(struct request *request, int status, const char *line);

// `path` without doubled slashes, "." or "..".
SERVER_ONLY const char *request_clean_path(struct allocator *allocator, const char *path);

// True if a browser sent this for a page that is not ours.
SERVER_ONLY bool request_is_cross_site(const struct request *request);

// True if a browser asked for this as a page, to show to a person.
SERVER_ONLY bool request_is_for_reader(const struct request *request);
