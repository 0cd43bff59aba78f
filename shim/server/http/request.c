#include "shim/server/http/request.h"

#include "shim/server/http/query.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define MALFORMED "This is not an HTTP/1 request"
#define BAD_CHUNKS "The body's chunks are malformed"
#define BODY_TOO_LARGE "A request's body may be 8 MiB at most"

static const char *const header_names[HEADER_COUNT] = {
    [HEADER_ACCEPT] = "Accept",
    [HEADER_AUTHORIZATION] = "Authorization",
    [HEADER_CONTENT_LENGTH] = "Content-Length",
    [HEADER_EXPECT] = "Expect",
    [HEADER_HOST] = "Host",
    [HEADER_ORIGIN] = "Origin",
    [HEADER_REQUESTED_WITH] = "X-Requested-With",
    [HEADER_SEC_FETCH_SITE] = "Sec-Fetch-Site",
    [HEADER_TRANSFER_ENCODING] = "Transfer-Encoding",
};

void request_start(struct request *request, struct allocator *allocator, request_source *source,
                   void *context) {
    *request = (struct request){
        .method = "", .path = "", .query = "", .source = source, .context = context};
    request->body.allocator = request->line.allocator = allocator;
}

bool request_refuse(struct request *request, int status, const char *line) {
    if (!request->status) {
        request->status = status;
        request->refusal = line;
    }
    return false;
}

static bool check_memory(struct request *request) {
    return !request->line.allocator->failed ||
           request_refuse(request, 503, "There is no memory for this request");
}

// Moves some input to `out`: at most `most` bytes, and if `is_line`, none past a newline. Returns
// how many, or 0 if it has refused the request.
static size_t take(struct request *request, struct buffer *out, size_t most, bool is_line) {
    if (request->input_used == request->input_size) {
        request->input_used = 0;
        request->input_size =
            request->source(request->context, request->input, sizeof request->input);
    }
    const char *next = request->input + request->input_used;
    size_t size = request->input_size - request->input_used;
    if (size == 0)
        return request_refuse(request, 400, "The request was cut short");
    size = size < most ? size : most;
    const char *end = is_line ? memchr(next, '\n', size) : NULL;
    size = end ? (size_t)(end - next) + 1 : size;
    buffer_append(out, next, size);
    request->input_used += size;
    return check_memory(request) ? size : 0;
}

// The next line without the blanks at its end, good until the next call. NULL if it has refused the
// request.
static char *read_line(struct request *request, bool is_head) {
    struct buffer *line = &request->line;
    size_t limit = is_head ? REQUEST_LARGEST_HEAD : REQUEST_LARGEST_BODY;
    buffer_resize(line, 0);
    while (!request->status && !(line->size && line->bytes[line->size - 1] == '\n')) {
        if (request->line_bytes < limit)
            request->line_bytes += take(request, line, limit - request->line_bytes, true);
        else if (is_head)
            request_refuse(request, 431, "A request's head may be 64 KiB at most");
        else
            request_refuse(request, 413, BODY_TOO_LARGE);
    }
    if (strlen(buffer_text(line)) != line->size)
        request_refuse(request, 400, MALFORMED);
    while (line->size > 0 && strchr(BLANKS "\r\n", line->bytes[line->size - 1]))
        buffer_resize(line, line->size - 1);
    return request->status ? NULL : line->bytes;
}

static bool is_printable(const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text <= ' ' || *text == '\x7f')
            return false;
    return true;
}

// Decodes, in place, the escapes of the characters that RFC 3986 calls unreserved. Every route is
// spelled with those. Any other escape stays, so %2F divides nothing and %0A ends no header.
static void decode_path(char *path) {
    static const char unreserved[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
    char *next = path;
    for (; *path; path++, next++) {
        int byte = query_escaped_byte(path);
        bool is_decoded = byte > 0 && strchr(unreserved, byte);
        *next = (char)(is_decoded ? byte : *path);
        path += is_decoded ? 2 : 0;
    }
    *next = '\0';
}

static bool parse_first_line(struct request *request, char *line) {
    const char *method = strsep(&line, " ");
    char *target = strsep(&line, " ");
    if (!line || (strcmp(line, "HTTP/1.1") != 0 && strcmp(line, "HTTP/1.0") != 0) ||
        !is_printable(method) || !is_printable(target))
        return false;
    request->is_http_1_0 = strcmp(line, "HTTP/1.0") == 0;
    request->method = method;
    char *whole_path = strsep(&target, "?");
    decode_path(whole_path);
    const char *path = whole_path;
    // A proxy may send the whole URL.
    const char *scheme_end = *path == '/' ? NULL : strstr(path, "://");
    if (scheme_end && !(path = strchr(scheme_end + strlen("://"), '/')))
        path = "/";
    // One that swaps its prefix "/app" for "/" doubles the first slash. No redirect can mend that.
    request->path = path + (path[0] == '/' && path[1] == '/');
    request->query = target ? target : "";
    return *path == '/';
}

static bool parse_header(struct request *request, char *line) {
    const char *name = strsep(&line, ":");
    if (!line || !*name || !is_printable(name))
        return false;
    line += strspn(line, BLANKS);
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        if (strcasecmp(name, header_names[i]) != 0)
            continue;
        if (request->headers[i])
            return strcmp(request->headers[i], line) == 0;
        request->headers[i] = allocator_text(request->line.allocator, line, strlen(line));
    }
    return true;
}

static bool check_framing(struct request *request) {
    const char *length = request->headers[HEADER_CONTENT_LENGTH];
    const char *encoding = request->headers[HEADER_TRANSFER_ENCODING];
    if (encoding)
        return strcasecmp(encoding, "chunked") == 0 ||
               request_refuse(request, 501, "The only Transfer-Encoding understood is chunked");
    if (length && (!*length || length[strspn(length, "0123456789")]))
        return request_refuse(request, 400, "Content-Length is not a number");
    return !length || strtoul(length, NULL, 10) <= REQUEST_LARGEST_BODY ||
           request_refuse(request, 413, BODY_TOO_LARGE);
}

bool request_read_head(struct request *request) {
    char *line;
    while ((line = read_line(request, true)) && !*line)
        ;
    // The method, path and query point into this line, so the next one needs other memory.
    request->line = (struct buffer){.allocator = request->line.allocator};
    bool is_valid = line && parse_first_line(request, line);
    while (is_valid && (line = read_line(request, true)) && *line)
        is_valid = parse_header(request, line);
    return is_valid && line ? check_memory(request) && check_framing(request)
                            : request_refuse(request, 400, MALFORMED);
}

static bool read_data(struct request *request, size_t size) {
    if (size > REQUEST_LARGEST_BODY - request->body.size)
        return request_refuse(request, 413, BODY_TOO_LARGE);
    while (size > 0 && !request->status)
        size -= take(request, &request->body, size, false);
    return !request->status;
}

bool request_read_body(struct request *request) {
    const char *length = request->headers[HEADER_CONTENT_LENGTH], *line;
    if (!request->headers[HEADER_TRANSFER_ENCODING])
        return !length || read_data(request, strtoul(length, NULL, 10));
    while ((line = read_line(request, false))) {
        size_t digits = strspn(line, "0123456789abcdefABCDEF"), size = strtoul(line, NULL, 16);
        if (!digits || !strchr(BLANKS ";", line[digits]))
            return request_refuse(request, 400, BAD_CHUNKS);
        if (size == 0)
            break;
        if (!read_data(request, size) || !(line = read_line(request, false)) || *line)
            return request_refuse(request, 400, BAD_CHUNKS);
    }
    while (line && *line) // the trailers, which we have no use for
        line = read_line(request, false);
    return line;
}

const char *request_clean_path(struct allocator *allocator, const char *path) {
    struct buffer clean = {.allocator = allocator};
    bool is_directory = true;
    while (*path == '/') {
        size_t length = strcspn(path + 1, "/");
        is_directory = length <= 2 && strspn(path + 1, ".") == length;
        if (!is_directory)
            buffer_append(&clean, path, length + 1);
        else if (length == 2 && clean.size > 0)
            buffer_resize(&clean, (size_t)(strrchr(clean.bytes, '/') - clean.bytes));
        path += length + 1;
    }
    if (is_directory)
        buffer_append_text(&clean, "/");
    return buffer_text(&clean);
}

// Over plain http, browsers send Sec-Fetch-Site only to loopback, and behind a proxy Host is not
// what they sent. So our pages add X-Requested-With. Another site's script may add a header only
// if we agree to its OPTIONS request, which we never do.
bool request_is_cross_site(const struct request *request) {
    const char *site = request->headers[HEADER_SEC_FETCH_SITE];
    const char *origin = request->headers[HEADER_ORIGIN], *host = request->headers[HEADER_HOST];
    if (site)
        return strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
    if (!origin || request->headers[HEADER_REQUESTED_WITH])
        return false;
    // A proxy may have dropped the port from Host, which then names the site on port 80 instead.
    const char *scheme_end = strstr(origin, "://"), *port = host ? strrchr(host, ':') : NULL;
    return !scheme_end || !port || strchr(port, ']') ||
           strcasecmp(scheme_end + strlen("://"), host) != 0;
}

bool request_is_for_reader(const struct request *request) {
    const char *accepted = request->headers[HEADER_ACCEPT];
    return accepted && strstr(accepted, "application/xhtml+xml");
}
