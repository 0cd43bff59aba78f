#include "shim/server/http/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define MALFORMED "This is not an HTTP/1 request"
#define BODY_TOO_LARGE "A request's body may be 8 MiB at most"

enum { LONGEST_CHUNK_LINE = 4 * KIB };

static const char *const header_names[HEADER_COUNT] = {
    [HEADER_ACCEPT] = "Accept",
    [HEADER_AUTHORIZATION] = "Authorization",
    [HEADER_CONTENT_LENGTH] = "Content-Length",
    [HEADER_EXPECT] = "Expect",
    [HEADER_HOST] = "Host",
    [HEADER_ORIGIN] = "Origin",
    [HEADER_SEC_FETCH_SITE] = "Sec-Fetch-Site",
    [HEADER_TRANSFER_ENCODING] = "Transfer-Encoding",
};

void request_start(struct request *request, struct allocator *allocator) {
    const struct buffer empty = {.allocator = allocator};
    *request = (struct request){
        .method = "", .path = "", .query = "", .body = empty, .head = empty, .chunk_line = empty};
}

void request_refuse(struct request *request, int status, const char *line) {
    request->state = REQUEST_REFUSED;
    request->status = status;
    request->refusal = line;
}

static char *cut_line(char **rest) {
    char *line = strsep(rest, "\n");
    size_t length = strlen(line);
    while (length > 0 && strchr(BLANKS "\r", line[length - 1]))
        line[--length] = '\0';
    return line;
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
        *next = *path;
        if (*path != '%' || !isxdigit((unsigned char)path[1]) || !isxdigit((unsigned char)path[2]))
            continue;
        char byte = (char)strtol((char[]){path[1], path[2], '\0'}, NULL, 16);
        if (byte && strchr(unreserved, byte)) {
            *next = byte;
            path += 2;
        }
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
    request->path = path;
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
        if (request->headers[i] && strcmp(request->headers[i], line) != 0)
            return false;
        request->headers[i] = line;
    }
    return true;
}

static void expect_body(struct request *request) {
    const char *length = request->headers[HEADER_CONTENT_LENGTH];
    const char *encoding = request->headers[HEADER_TRANSFER_ENCODING];
    request->state = REQUEST_IN_BODY;
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        request_refuse(request, 501, "The only Transfer-Encoding understood is chunked");
    else if (encoding)
        request->chunks = CHUNKS_SIZE;
    else if (length && (!*length || length[strspn(length, "0123456789")]))
        request_refuse(request, 400, "Content-Length is not a number");
    else if (length && (request->remaining = strtoul(length, NULL, 10)) > REQUEST_LARGEST_BODY)
        request_refuse(request, 413, BODY_TOO_LARGE);
    else if (request->remaining == 0)
        request->state = REQUEST_WHOLE;
}

static void parse_head(struct request *request) {
    char *rest = request->head.bytes;
    bool is_sound =
        strlen(rest) == request->head.size && parse_first_line(request, cut_line(&rest));
    for (char *line; is_sound && rest && *(line = cut_line(&rest));)
        is_sound = parse_header(request, line);
    if (is_sound)
        expect_body(request);
    else
        request_refuse(request, 400, MALFORMED);
}

static bool ends_with(const struct buffer *buffer, const char *end) {
    size_t size = strlen(end);
    return buffer->size >= size && memcmp(buffer->bytes + buffer->size - size, end, size) == 0;
}

// Each of these takes some of the bytes, and returns how many.
static size_t take_line(struct buffer *line, const char *bytes, size_t size) {
    const char *end = memchr(bytes, '\n', size);
    size_t taken = end ? (size_t)(end - bytes) + 1 : size;
    buffer_append(line, bytes, taken);
    return taken;
}

static size_t take_head(struct request *request, const char *bytes, size_t size) {
    struct buffer *head = &request->head;
    if (head->size == 0 && (*bytes == '\r' || *bytes == '\n'))
        return 1;
    size_t taken = take_line(head, bytes, size);
    if (head->size > REQUEST_LARGEST_HEAD)
        request_refuse(request, 431, "A request's head may be 64 KiB at most");
    else if (ends_with(head, "\n\r\n") || ends_with(head, "\n\n"))
        parse_head(request);
    return taken;
}

static size_t take_data(struct request *request, const char *bytes, size_t size) {
    size_t taken = size < request->remaining ? size : request->remaining;
    buffer_append(&request->body, bytes, taken);
    request->remaining -= taken;
    if (request->remaining == 0 && request->chunks == CHUNKS_NONE)
        request->state = REQUEST_WHOLE;
    return taken;
}

static void parse_chunk_line(struct request *request, char *rest) {
    const char *line = cut_line(&rest);
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    if (request->chunks == CHUNKS_TRAILER) {
        request->state = *line ? REQUEST_IN_BODY : REQUEST_WHOLE;
    } else if (request->chunks == CHUNKS_DATA && !*line) {
        request->chunks = CHUNKS_SIZE;
    } else if (request->chunks == CHUNKS_DATA || !digits || !strchr(BLANKS ";", line[digits])) {
        request_refuse(request, 400, "The body's chunks are malformed");
    } else {
        request->remaining = strtoul(line, NULL, 16);
        request->chunks = request->remaining ? CHUNKS_DATA : CHUNKS_TRAILER;
        if (request->remaining > REQUEST_LARGEST_BODY - request->body.size)
            request_refuse(request, 413, BODY_TOO_LARGE);
    }
}

static size_t take_chunk_line(struct request *request, const char *bytes, size_t size) {
    struct buffer *line = &request->chunk_line;
    size_t taken = take_line(line, bytes, size);
    request->framing += taken;
    if (line->size > LONGEST_CHUNK_LINE || request->framing > REQUEST_LARGEST_BODY) {
        request_refuse(request, 413, BODY_TOO_LARGE);
    } else if (ends_with(line, "\n")) {
        parse_chunk_line(request, line->bytes);
        buffer_resize(line, 0);
    }
    return taken;
}

void request_feed(struct request *request, const char *bytes, size_t size) {
    for (size_t taken; size > 0 && request->state < REQUEST_WHOLE; bytes += taken, size -= taken) {
        if (request->state == REQUEST_IN_HEAD)
            taken = take_head(request, bytes, size);
        else if (request->remaining > 0)
            taken = take_data(request, bytes, size);
        else
            taken = take_chunk_line(request, bytes, size);
        if (request->head.allocator->failed)
            request_refuse(request, 503, "There is no memory for this request");
    }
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

// Sec-Fetch-Site comes first, because behind a proxy Host is not what the browser sent.
bool request_is_cross_site(const struct request *request) {
    const char *site = request->headers[HEADER_SEC_FETCH_SITE];
    const char *origin = request->headers[HEADER_ORIGIN], *host = request->headers[HEADER_HOST];
    if (site)
        return strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
    if (!origin)
        return false;
    const char *scheme_end = strstr(origin, "://");
    return !scheme_end || !host || strcasecmp(scheme_end + strlen("://"), host) != 0;
}

bool request_is_for_reader(const struct request *request) {
    const char *accepted = request->headers[HEADER_ACCEPT];
    return accepted && strstr(accepted, "application/xhtml+xml");
}
