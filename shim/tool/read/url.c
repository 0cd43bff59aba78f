#include "shim/tool/read/url.h"

#include "shim/base/clock.h"
#include "shim/base/config/value.h"
#include "shim/server/http/query.h"
#include "shim/support/extremes.h"
#include "shim/support/path.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/read/catalog.h"

#include <string.h>

#define INDEX "/debug/pprof"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LONGEST_RECORDING (86400 * SECOND) // the server refuses more

enum { DEFAULT_SECONDS = 30 };

static const char *copy(const char *start, const char *end) {
    return allocator_text(&memory_lasting()->allocator, start, (size_t)(end - start));
}

static bool starts_with(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

static const char *decode(const char *text) {
    struct buffer out = MEMORY_BUFFER;
    for (int byte; *text; text += byte < 0 ? 1 : 3)
        buffer_format(&out, "%c", (byte = query_escaped_byte(text)) < 0 ? *text : byte);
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
    url->credentials = at ? decode(copy(text, at)) : NULL;
    return at ? at + 1 : text;
}

// An address from a browser or from the summary asks for a page or for text. Only the column that
// the flame graph shows is kept of that.
static const char *ask_for_pprof(const char *query) {
    struct buffer out = MEMORY_BUFFER;
    for (bool is_view = false; *query; query += strcspn(query, "&#")) {
        is_view |= *query++ == '#';
        const char *name = memory_format(" %.*s ", (int)strcspn(query, "=&#"), query);
        bool is_column = is_view && strcmp(name, " type ") == 0;
        query += is_column ? strlen("type") : 0;
        if (is_column || (!is_view && !strcasestr(" format debug top cum lines ", name)))
            buffer_format(&out, "%c%s%.*s", out.size ? '&' : '?', is_column ? "sample_index" : "",
                          (int)strcspn(query, "&#"), query);
    }
    return buffer_text(&out);
}

static void take_path(const char *text, struct url *url) {
    const char *query = text + strcspn(text, "?#");
    const char *path = copy(text, query - (query > text && query[-1] == '/'));
    const char *index = strstr(path, INDEX), *route = index ? index + strlen(INDEX) : path;
    bool is_bundle = !*route || (index && strcmp(route, "/summary") == 0);
    url->path = is_bundle ? memory_format("%s" INDEX "/bundle", index ? copy(path, index) : "")
                : index   ? path
                          : copy(text, query);
    url->query = strstr(path, "prof") ? ask_for_pprof(query) : copy(query, strchrnul(query, '#'));
}

bool url_parse(const char *text, struct url *url) {
    *url = (struct url){0};
    if (starts_with(text, "unix:")) {
        *url = (struct url){"http://localhost", INDEX "/bundle", "",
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
    if (!has_scheme && !has_port(host) && !(url->credentials && strchr(url->credentials, ':')))
        return false;
    int length = (int)strcspn(host, "/?#");
    url->origin = memory_format("http%s://%s%.*s", is_https ? "s" : "",
                                *host == ':' ? "localhost" : "", length, host);
    take_path(host + length, url);
    url->name = memory_format("%s%s%s", url->origin, url->path, url->query);
    return true;
}

bool url_is_loopback(const struct url *url) {
    const char *host = strrchr(url->origin, '/') + 1, *name = copy(host, strchrnul(host, ':'));
    return strcasecmp(name, "localhost") == 0 || starts_with(host, "[::1]") ||
           (starts_with(name, "127.") && !name[strspn(name, "0123456789.")]);
}

long url_recording_seconds(const struct url *url) {
    struct query query = {.allocator = &memory_lasting()->allocator};
    query_add_form(&query, url->query + (*url->query == '?'));
    if (query_get(&query, "at") || query_get(&query, "ago") || query_get(&query, "kept"))
        return 0;
    const char *seconds = query_get(&query, "seconds");
    int64_t duration = 0;
    if (seconds && value_duration(seconds, SECOND, &duration) && duration > 0)
        return (smaller(duration, LONGEST_RECORDING) - 1) / SECOND + 1;
    const struct catalog_entry *entry = catalog_find(path_base_name(url->path));
    return entry && entry->is_timed ? DEFAULT_SECONDS : 0;
}
