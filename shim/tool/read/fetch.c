#include "shim/tool/read/fetch.h"

#include "encoder/amount.h"
#include "shim/base/clock.h"
#include "shim/server/token.h"
#include "shim/support/path.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/options.h"
#include "shim/tool/read/input.h"

#include <dlfcn.h>
#include <string.h>

// The server waits a minute at most for a stuck process.
enum { CONNECT_SECONDS = 15, USUAL_SECONDS = 3, QUIET_SECONDS = 70, MOST_REDIRECTS = 10 };
// A download that stays below this, in bytes a second, counts as quiet.
enum { LEAST_SPEED = 100 };

// The part of libcurl's ABI that we use. Its headers come in three packages that conflict, so
// building does not ask for them.
enum {
    CURLOPT_LOW_SPEED_LIMIT = 19,
    CURLOPT_LOW_SPEED_TIME = 20,
    CURLOPT_NOPROGRESS = 43,
    CURLOPT_SSL_VERIFYPEER = 64,
    CURLOPT_CONNECTTIMEOUT = 78,
    CURLOPT_SSL_VERIFYHOST = 81,
    CURLOPT_WRITEDATA = 10001,
    CURLOPT_URL = 10002,
    CURLOPT_PROXY = 10004,
    CURLOPT_USERPWD = 10005,
    CURLOPT_ERRORBUFFER = 10010,
    CURLOPT_USERAGENT = 10018,
    CURLOPT_HTTPHEADER = 10023,
    CURLOPT_XFERINFODATA = 10057,
    CURLOPT_CAINFO = 10065,
    CURLOPT_UNIX_SOCKET_PATH = 10231,
    CURLOPT_WRITEFUNCTION = 20011,
    CURLOPT_XFERINFOFUNCTION = 20219,
    CURLINFO_REDIRECT_URL = 0x100000 + 31,
    CURLINFO_RESPONSE_CODE = 0x200000 + 2,
    CURLE_OPERATION_TIMEDOUT = 28,
    CURLE_PEER_FAILED_VERIFICATION = 60,
    CURL_ERROR_SIZE = 256,
};

struct curl_slist {
    const char *data;
    struct curl_slist *next;
};

static struct {
    void *(*init)(void);
    int (*setopt)(void *handle, int option, ...);
    int (*perform)(void *handle);
    int (*getinfo)(void *handle, int info, ...);
    void (*cleanup)(void *handle);
} curl;

struct request {
    struct url url;
    const char *token; // or NULL
    struct buffer *body;
    int64_t due; // when an answer is late
    long status;
    const char *redirect; // or NULL
};

static void load_curl(void) {
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    library = library ? library : dlopen("libcurl-gnutls.so.4", RTLD_NOW);
#define FIND(name) (curl.name = (__typeof__(curl.name))dlsym(library, "curl_easy_" #name))
    if (!library || !FIND(init) || !FIND(setopt) || !FIND(perform) || !FIND(getinfo) ||
        !FIND(cleanup))
        message_fail("a URL needs libcurl.so.4: install libcurl, or download the profile with "
                     "another program");
}

static const char *read_token(void) {
    char reason[512];
    size_t size;
    if (!token_set_up(options_read_variable("PPROF_TOKEN"),
                      options_read_variable("PPROF_TOKEN_FILE"), reason, sizeof reason))
        message_fail("%s", reason);
    const char *token = token_secret(&size);
    return size ? allocator_text(&memory_lasting()->allocator, token, size) : NULL;
}

static size_t take_bytes(const char *bytes, size_t one, size_t size, void *context) {
    struct request *request = context;
    input_check_size(request->body, one * size, request->url.name);
    buffer_append(request->body, bytes, one * size);
    return one * size;
}

static int show_progress(void *context, int64_t expected, int64_t received, int64_t to_send,
                         int64_t sent) {
    const struct request *request = context;
    (void)to_send, (void)sent;
    if (received)
        message_progress("received %s%s%s", amount_format(received, "bytes").text,
                         expected ? " of " : "",
                         expected ? amount_format(expected, "bytes").text : "");
    else if (clock_now() > request->due)
        message_progress("still waiting for an answer");
    return 0;
}

static void set_route(void *handle, const struct url *url) {
    const char *authorities = options_read_variable("SSL_CERT_FILE");
    curl.setopt(handle, CURLOPT_URL, memory_format("%s%s%s", url->origin, url->path, url->query));
    if (url->socket && curl.setopt(handle, CURLOPT_UNIX_SOCKET_PATH, url->socket) != 0)
        message_fail("%s: this libcurl can't reach a Unix socket", url->name);
    if (url_is_loopback(url))
        curl.setopt(handle, CURLOPT_PROXY, "");
    if (authorities)
        curl.setopt(handle, CURLOPT_CAINFO, authorities);
    if (url->is_insecure) {
        curl.setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
        curl.setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

static void perform(struct request *request, long recording_seconds) {
    const struct url *url = &request->url;
    char error[CURL_ERROR_SIZE] = "";
    struct curl_slist header = {0};
    void *handle = curl.init();
    if (!handle)
        message_fail("libcurl can't start");
    set_route(handle, url);
    curl.setopt(handle, CURLOPT_USERPWD, url->credentials);
    if (request->token) {
        header.data = memory_format("Authorization: Bearer %s", request->token);
        curl.setopt(handle, CURLOPT_HTTPHEADER, &header);
    }
    curl.setopt(handle, CURLOPT_USERAGENT, "pprofshim-report/" PPROFSHIM_VERSION);
    curl.setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.setopt(handle, CURLOPT_LOW_SPEED_LIMIT, (long)LEAST_SPEED);
    curl.setopt(handle, CURLOPT_LOW_SPEED_TIME, recording_seconds + QUIET_SECONDS);
    curl.setopt(handle, CURLOPT_ERRORBUFFER, error);
    curl.setopt(handle, CURLOPT_WRITEFUNCTION, take_bytes);
    curl.setopt(handle, CURLOPT_WRITEDATA, request);
    curl.setopt(handle, CURLOPT_XFERINFOFUNCTION, show_progress);
    curl.setopt(handle, CURLOPT_XFERINFODATA, request);
    curl.setopt(handle, CURLOPT_NOPROGRESS, 0L);
    request->due = clock_now() + (recording_seconds + USUAL_SECONDS) * SECOND;
    buffer_resize(request->body, 0);
    int code = curl.perform(handle);
    message_end_progress();
    if (code != 0)
        message_fail("%s: %s%s", url->name, error,
                     code == CURLE_OPERATION_TIMEDOUT ? ". The program may be stopped"
                     : code == CURLE_PEER_FAILED_VERIFICATION
                         ? ". Name its certificate in SSL_CERT_FILE, or use https+insecure://"
                         : "");
    const char *redirect = NULL;
    curl.getinfo(handle, CURLINFO_RESPONSE_CODE, &request->status);
    curl.getinfo(handle, CURLINFO_REDIRECT_URL, &redirect);
    request->redirect = redirect ? memory_format("%s", redirect) : NULL;
    curl.cleanup(handle);
}

static _Noreturn void refuse(const struct request *request, bool has_secret) {
    const char *line = input_quote(request->body), *advice = "";
    if (request->status == 401 && !has_secret)
        advice = " (or set PPROF_TOKEN)";
    if (request->status == 404 && strcmp(path_base_name(request->url.path), "bundle") == 0)
        advice = " (this server has no bundle: name a profile, such as /debug/pprof/heap)";
    message_fail("%s answered %ld%s%s%s", request->url.name, request->status, *line ? ": " : "",
                 line, advice);
}

// Redirects are followed here, since an older libcurl would send the token on to any host.
void fetch_url(struct buffer *out, const struct url *url) {
    load_curl();
    const char *token = url->credentials ? NULL : read_token();
    const char *colon = url->credentials ? strchr(url->credentials, ':') : NULL;
    message_hide(colon ? colon + 1 : token);
    long seconds = url_recording_seconds(url);
    if (seconds)
        message_note("recording for %ld s at %s", seconds, url->name);
    struct request request = {*url, .body = out};
    for (int redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
        bool is_same_server = strcasecmp(request.url.origin, url->origin) == 0;
        if (is_same_server)
            request.url =
                (struct url){url->origin, request.url.path, request.url.query, url->credentials,
                             url->socket, request.url.name, url->is_insecure};
        // A URL that is no route may be a store of files, which gets the token only if it asks.
        request.token = is_same_server && strstr(request.url.path, "/debug/") ? token : NULL;
        perform(&request, seconds);
        if (request.status == 401 && is_same_server && token && !request.token) {
            request.token = token;
            perform(&request, seconds);
        }
        if (request.status == 200)
            return;
        if (!request.redirect)
            refuse(&request, url->credentials || token);
        if (strncasecmp(request.redirect, "http", strlen("http")) != 0 ||
            !url_parse(request.redirect, &request.url) || request.url.is_insecure)
            message_fail("%s redirects to something other than http or https", url->name);
    }
    message_fail("%s redirects more than %d times", url->name, MOST_REDIRECTS);
}
