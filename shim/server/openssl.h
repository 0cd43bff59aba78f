// The system's OpenSSL, in a link namespace of its own.
//
// There it has its own libc as well, so it shares no symbol, configuration, error queue, exit
// handler, lock or heap with the host, and none of its calls reaches our hooks.
#pragma once

#include "shim/base/context.h"

#include <locale.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All of this is fixed by the ABI of libssl.so.3, so building needs none of its headers.
struct openssl_context;
struct openssl_session;
struct openssl_bio;
typedef int openssl_password_callback(char *password, int size, int is_writing, void *context);

enum {
    OPENSSL_FILETYPE_PEM = 1,
    OPENSSL_ERROR_WANT_READ = 2,
    OPENSSL_CTRL_SET_SESSION_CACHE_MODE = 44,
    OPENSSL_CTRL_SET_MIN_PROTO_VERSION = 123,
    OPENSSL_CTRL_GET_MIN_PROTO_VERSION = 130,
    OPENSSL_TLS_1_2 = 0x303,
    OPENSSL_OP_NO_TICKET = 1 << 14,
    OPENSSL_OP_NO_RENEGOTIATION = 1 << 30,
    OPENSSL_INIT_NO_ATEXIT = 1 << 19,
};

// clang-format off
#define OPENSSL_FUNCTIONS(X) \
    X(int, OPENSSL_init_ssl, (uint64_t, const void *)) \
    X(void *, CRYPTO_zalloc, (size_t, const char *, int)) \
    X(void, CRYPTO_free, (void *, const char *, int)) \
    X(void, ERR_clear_error, (void)) \
    X(unsigned long, ERR_peek_error, (void)) \
    X(const char *, ERR_reason_error_string, (unsigned long)) \
    X(const void *, BIO_s_mem, (void)) \
    X(struct openssl_bio *, BIO_new, (const void *)) \
    X(int, BIO_read, (struct openssl_bio *, void *, int)) \
    X(int, BIO_write, (struct openssl_bio *, const void *, int)) \
    X(const void *, TLS_server_method, (void)) \
    X(struct openssl_context *, SSL_CTX_new, (const void *)) \
    X(long, SSL_CTX_ctrl, (struct openssl_context *, int, long, void *)) \
    X(uint64_t, SSL_CTX_set_options, (struct openssl_context *, uint64_t)) \
    X(int, SSL_CTX_set_num_tickets, (struct openssl_context *, size_t)) \
    X(void, SSL_CTX_set_default_passwd_cb, (struct openssl_context *, openssl_password_callback)) \
    X(int, SSL_CTX_use_certificate_chain_file, (struct openssl_context *, const char *)) \
    X(int, SSL_CTX_use_PrivateKey_file, (struct openssl_context *, const char *, int)) \
    X(int, SSL_CTX_check_private_key, (const struct openssl_context *)) \
    X(struct openssl_session *, SSL_new, (struct openssl_context *)) \
    X(void, SSL_set_bio, (struct openssl_session *, struct openssl_bio *, struct openssl_bio *)) \
    X(int, SSL_accept, (struct openssl_session *)) \
    X(int, SSL_read, (struct openssl_session *, void *, int)) \
    X(int, SSL_write, (struct openssl_session *, const void *, int)) \
    X(int, SSL_get_error, (const struct openssl_session *, int)) \
    X(int, SSL_shutdown, (struct openssl_session *)) \
    X(void, SSL_free, (struct openssl_session *)) \
    /* and from its libc */ \
    X(int, mallopt, (int, int)) \
    X(int, clearenv, (void)) \
    X(locale_t, uselocale, (locale_t)) \
    X(int, pthread_key_create, (unsigned *, void (*)(void *))) \
    X(int, pthread_key_delete, (unsigned))

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define OPENSSL_MEMBER(result, name, parameters) result (*name) parameters;
extern struct openssl {
    OPENSSL_FUNCTIONS(OPENSSL_MEMBER)
} openssl;
// clang-format on

// Fills in `openssl`, at load. Gives what went wrong, or NULL.
const char *openssl_load(void);

// After load, call OpenSSL only between these two, and without yielding. A fork waits meanwhile, so
// that the child finds OpenSSL's locks free and its state whole. openssl_enter waits for a fork
// that is under way, and is false if that does not end.
SERVER_ONLY bool openssl_enter(void);
SERVER_ONLY void openssl_leave(void);
