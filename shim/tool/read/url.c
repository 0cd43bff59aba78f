#include "shim/tool/read/url.h"

#include "shim/base/clock.h"
#include "shim/base/config/value.h"
#include "shim/support/buffer.h"
#include "shim/support/path.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define INDEX "/debug/pprof/"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LONGEST_RECORDING (86400 * SECOND) // the server refuses more

enum { DEFAULT_SECONDS = 30 };

static const char *copy(const char *start, const char *end) {
    return allocator_text(&memory_lasting()->allocator, start, (size_t)(end - start));
}

static bool starts_with(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static const char *decode(const char *text, const char *end) {
    struct buffer out = {.allocator = &memory_lasting()->allocator};
    for (; text < end; text++) {
        char byte = *text;
        if (byte == '%' && end - text > 2 && isxdigit((unsigned char)text[1]) &&
            isxdigit((unsigned char)text[2])) {
            byte = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        buffer_append(&out, &byte, 1);
    }
    return buffer_text(&out);
}

// `host` may go on with a path.
static bool has_port(const char *host) {
    const char *end = host + strcspn(host, "/?#"),
               *colon = memrchr(host, ':', (size_t)(end - host));
    return colon && colon + 1 < end && colon + 1 + strspn(colon + 1, "0123456789") == end;
}

// Returns the host. A pasted password may have a slash, which would otherwise end the host.
static const char *take_credentials(const char *text, struct url *url) {
    size_t length = strcspn(text, "/?#");
    const char *at = memrchr(text, '@', length);
    if (!at && *text != '[' && memchr(text, ':', length) && !has_port(text))
        at = strrchr(text, '@');
    if (!at)
        return text;
    const char *colon = memchr(text, ':', (size_t)(at - text));
    url->user = decode(text, colon ? colon : at);
    url->password = colon ? decode(colon + 1, at) : NULL;
    return at + 1;
}

// A browser's address, or one that the summary gives, asks for another format than pprof's.
static const char *without_format(const char *query) {
    struct buffer out = {.allocator = &memory_lasting()->allocator};
    while (*query && *query != '#') {
        int length = (int)strcspn(++query, "&#");
        if (!starts_with(query, "format="))
            buffer_format(&out, "%c%.*s", out.size ? '&' : '?', length, query);
        query += length;
    }
    return buffer_text(&out);
}

static void take_path(const char *text, struct url *url) {
    const char *query = text + strcspn(text, "?#"), *path = copy(text, query);
    if (!*path || strcmp(path, "/") == 0)
        path = INDEX;
    url->path = arena_format(memory_lasting(), "%s%s", path,
                             ends_with(path, INDEX)            ? "bundle"
                             : ends_with(path, "/debug/pprof") ? "/bundle"
                                                               : "");
    url->query = strstr(path, "prof") ? without_format(query) : copy(query, strchrnul(query, '#'));
}

bool url_parse(const char *text, struct url *url) {
    *url = (struct url){0};
    text = value_trim((char *)copy(text, text + strlen(text)));
    if (starts_with(text, "unix:")) {
        *url = (struct url){"http://localhost", INDEX "bundle", "",
                            .socket = text + strlen("unix:"), .name = text};
        return true;
    }
    const char *rest = text + strspn(text, LETTERS "+");
    bool has_scheme = starts_with(rest, "://");
    url->is_insecure = starts_with(text, "https+insecure://");
    bool is_https = url->is_insecure || starts_with(text, "https://");
    if (has_scheme && !is_https && !starts_with(text, "http://"))
        message_fail("a URL must be http or https, and not %s", copy(text, rest));
    const char *host = take_credentials(has_scheme ? rest + strlen("://") : text, url);
    if (!has_scheme && !has_port(host) && !url->password)
        return false;
    int length = (int)strcspn(host, "/?#");
    url->origin = arena_format(memory_lasting(), "http%s://%s%.*s", is_https ? "s" : "",
                               *host == ':' ? "localhost" : "", length, host);
    take_path(host + length, url);
    url->name = arena_format(memory_lasting(), "%s%s%s", url->origin, url->path, url->query);
    return true;
}

bool url_is_loopback(const struct url *url) {
    const char *host = strrchr(url->origin, '/') + 1, *name = copy(host, strchrnul(host, ':'));
    return strcasecmp(name, "localhost") == 0 || starts_with(host, "[::1]") ||
           (starts_with(name, "127.") && !name[strspn(name, "0123456789.")]);
}

// NULL if it is missing or empty.
static const char *find_parameter(const struct url *url, const char *key) {
    for (const char *pair = url->query; *pair; pair = strchrnul(pair, '&')) {
        pair++;
        const char *equals = pair + strcspn(pair, "=&"), *end = strchrnul(pair, '&');
        if (equals + 1 < end && strcmp(copy(pair, equals), key) == 0)
            return decode(equals + 1, end);
    }
    return NULL;
}

long url_recording_seconds(const struct url *url) {
    static const char *const timed[] = {"profile", "wall", "fgprof", "faults"};
    if (find_parameter(url, "at") || find_parameter(url, "ago") || find_parameter(url, "kept"))
        return 0;
    const char *seconds = find_parameter(url, "seconds");
    int64_t duration = 0;
    if (seconds && value_duration(seconds, SECOND, &duration) && duration > 0)
        return duration < LONGEST_RECORDING ? (duration - 1) / SECOND + 1
                                            : LONGEST_RECORDING / SECOND;
    for (size_t i = 0; i < COUNT_OF(timed); i++)
        if (strcmp(path_base_name(url->path), timed[i]) == 0)
            return DEFAULT_SECONDS;
    return 0;
}
