#include "shim/server/token.h"

#include "shim/base/arch.h"
#include "shim/base/config/value.h"
#include "shim/base/libc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

// The longest token with what may surround it: a file's blanks, or a user's name.
enum { LONGEST_TEXT = TOKEN_LONGEST + 1024 };

static bool is_required;
static char secret[TOKEN_LONGEST];
static size_t secret_size; // 0 if set-up failed

// These two give what is wrong, or NULL.
static const char *keep(const char *token, size_t size) {
    if (size == 0)
        return "the token is empty";
    if (size > TOKEN_LONGEST)
        return "the token is longer than 4096 bytes";
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)token[i] < ' ')
            return "the token must be one line of text, in UTF-8 and not UTF-16";
    memcpy(secret, token, size);
    secret_size = size;
    return NULL;
}

static const char *keep_file(const char *path) {
    // A FIFO that nobody writes to must not hold up the host.
    long file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file == -EACCES)
        return "Permission denied; a program that starts as another user must be able to read it "
               "too";
    if (file < 0)
        return libc_error_text((int)-file);
    char contents[LONGEST_TEXT + 1] = "";
    long size = KERNEL(read, file, contents, LONGEST_TEXT);
    KERNEL(close, file);
    if (size < 0)
        return libc_error_text((int)-size);
    const char *start = value_skip_byte_order_mark(contents), *end = contents + size;
    start += strspn(start, BLANKS);
    while (end > start && end[-1] && strchr(BLANKS, end[-1]))
        end--;
    return keep(start, (size_t)(end - start));
}

bool token_set_up(const char *token, const char *path, char *reason, size_t reason_size) {
    const char *error;
    is_required = token || path;
    secret_size = 0;
    if ((token && !*token) || (path && !*path))
        snprintf(reason, reason_size, "%s is set but empty: give it a value, or unset it",
                 token && !*token ? "PPROF_TOKEN" : "PPROF_TOKEN_FILE");
    else if (token && path)
        snprintf(reason, reason_size, "PPROF_TOKEN and PPROF_TOKEN_FILE are both set; choose one");
    else if (token && (error = keep(token, strlen(token))))
        snprintf(reason, reason_size, "PPROF_TOKEN: %s", error);
    else if (path && (error = keep_file(path)))
        snprintf(reason, reason_size, "PPROF_TOKEN_FILE=%s: %s", path, error);
    return !is_required || secret_size > 0;
}

bool token_is_required(void) {
    return is_required;
}

const char *token_secret(size_t *size) {
    *size = secret_size;
    return secret;
}

// The time taken depends only on `size`.
static bool is_secret(const char *offered, size_t size) {
    if (size == 0 || size > TOKEN_LONGEST)
        return false;
    volatile size_t difference = size ^ secret_size;
    for (size_t i = 0; i < size; i++)
        difference |= (unsigned char)(offered[i] ^ secret[i]);
    return difference == 0;
}

// What follows `scheme` and some blanks; "" if `authorization` is of another scheme.
static const char *credentials(const char *authorization, const char *scheme) {
    size_t size = strlen(scheme);
    size_t blanks =
        strncasecmp(authorization, scheme, size) ? 0 : strspn(authorization + size, BLANKS);
    return blanks ? authorization + size + blanks : "";
}

// The size of what was decoded; 0 if it is not base64, or does not fit.
static size_t decode_base64(const char *encoded, char decoded[LONGEST_TEXT]) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    unsigned bits = 0, bit_count = 0;
    for (const char *digit; *encoded && size < LONGEST_TEXT && (digit = strchr(digits, *encoded));
         encoded++) {
        bits = bits << 6 | (unsigned)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            decoded[size++] = (char)(bits >> bit_count);
        }
    }
    return encoded[strspn(encoded, "=")] ? 0 : size;
}

bool token_admits(const char *authorization) {
    if (!authorization)
        return false;
    char pair[LONGEST_TEXT];
    size_t size = decode_base64(credentials(authorization, "Basic"), pair);
    const char *bearer = credentials(authorization, "Bearer");
    const char *colon = size ? memchr(pair, ':', size) : NULL;
    return colon ? is_secret(colon + 1, (size_t)(pair + size - colon - 1))
                 : is_secret(bearer, strlen(bearer));
}
