#include "shim/server/token.h"

#include "shim/base/arch.h"
#include "shim/base/config/value.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

// Room for the longest token and what may surround it: a file's blanks, or a user's name.
enum { ROOM = TOKEN_LONGEST + 1024 };

struct text {
    const char *bytes;
    size_t size;
};

static bool is_required;
static char secret[TOKEN_LONGEST];
static size_t secret_size; // 0 if set-up failed

static bool is_blank(char byte) {
    return memchr(BLANKS, byte, sizeof BLANKS - 1);
}

static struct text trim(const char *bytes, size_t size) {
    for (; size > 0 && is_blank(*bytes); size--)
        bytes++;
    while (size > 0 && is_blank(bytes[size - 1]))
        size--;
    return (struct text){bytes, size};
}

// These two give what is wrong, or NULL.
static const char *keep(struct text token) {
    if (token.size == 0)
        return "the token is empty";
    if (token.size > TOKEN_LONGEST)
        return "the token is longer than 4096 bytes";
    for (size_t i = 0; i < token.size; i++)
        if ((unsigned char)token.bytes[i] < ' ')
            return "the token must be one line of text";
    memcpy(secret, token.bytes, token.size);
    secret_size = token.size;
    return NULL;
}

static const char *keep_file(const char *path) {
    // A FIFO that nobody writes to must not hold up the host.
    long file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file == -EACCES)
        return "Permission denied; a program that starts as another user must be able to read it "
               "too";
    if (file < 0)
        return strerror((int)-file);
    char contents[ROOM + 1] = "";
    long size = KERNEL(read, file, contents, ROOM);
    KERNEL(close, file);
    if (size < 0)
        return strerror((int)-size);
    if (memchr(contents, '\0', (size_t)size))
        return "the file is UTF-16 or binary: save the token as UTF-8 text";
    size_t start = value_mark_size(contents);
    return keep(trim(contents + start, (size_t)size - start));
}

bool token_set_up(const char *token, const char *path, char *reason, size_t reason_size) {
    const char *fault;
    is_required = token || path;
    secret_size = 0;
    if ((token && !*token) || (path && !*path))
        snprintf(reason, reason_size, "%s is set but empty: give it a value, or unset it",
                 token && !*token ? "PPROF_TOKEN" : "PPROF_TOKEN_FILE");
    else if (token && path)
        snprintf(reason, reason_size, "PPROF_TOKEN and PPROF_TOKEN_FILE are both set; choose one");
    else if (token && (fault = keep(trim(token, strlen(token)))))
        snprintf(reason, reason_size, "PPROF_TOKEN: %s", fault);
    else if (path && (fault = keep_file(path)))
        snprintf(reason, reason_size, "PPROF_TOKEN_FILE=%s: %s", path, fault);
    return !is_required || secret_size > 0;
}

bool token_is_required(void) {
    return is_required;
}

const char *token_secret(size_t *size) {
    *size = secret_size;
    return secret;
}

// The work depends only on the size of what was offered.
static bool is_secret(struct text offered) {
    if (offered.size == 0 || offered.size > TOKEN_LONGEST)
        return false;
    volatile size_t difference = offered.size ^ secret_size;
    for (size_t i = 0; i < offered.size; i++)
        difference |= (unsigned char)(offered.bytes[i] ^ secret[i]);
    return difference == 0;
}

// What follows `scheme` and a blank; empty if `authorization` is of another scheme.
static struct text credentials(const char *authorization, const char *scheme) {
    size_t size = strlen(scheme);
    if (strncasecmp(authorization, scheme, size) != 0 || !is_blank(authorization[size]))
        return (struct text){0};
    return trim(authorization + size, strlen(authorization + size));
}

// The size of what was decoded; 0 if it is not base64, or does not fit.
static size_t decode_base64(struct text encoded, char decoded[ROOM]) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while (encoded.size > 0 && encoded.bytes[encoded.size - 1] == '=')
        encoded.size--;
    size_t size = 0;
    unsigned bits = 0, bit_count = 0;
    for (size_t i = 0; i < encoded.size; i++) {
        const char *digit = strchr(digits, encoded.bytes[i]);
        if (!digit || size == ROOM)
            return 0;
        bits = bits << 6 | (unsigned)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            decoded[size++] = (char)(bits >> bit_count);
        }
    }
    return size;
}

static bool has_secret_password(struct text encoded) {
    char pair[ROOM];
    size_t size = decode_base64(encoded, pair);
    const char *colon = size ? memchr(pair, ':', size) : NULL;
    return colon && is_secret((struct text){colon + 1, (size_t)(pair + size - colon - 1)});
}

bool token_admits(const char *authorization) {
    if (!is_required)
        return true;
    if (!authorization)
        return false;
    authorization += strspn(authorization, BLANKS);
    return is_secret(credentials(authorization, "Bearer")) ||
           has_secret_password(credentials(authorization, "Basic"));
}
