#include "shim/server/tls.h"

#include "shim/base/libc.h"
#include "shim/server/openssl.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { RECORD_SIZE = 16 * KIB };

// OpenSSL reads and writes two memory BIOs, and we move the bytes between those and the socket,
// whose number may change.
struct tls {
    struct connection *connection;
    struct openssl_session *session;
    struct openssl_bio *incoming, *outgoing;
    bool is_broken;
};

enum operation { ACCEPT, READ, WRITE };

static bool is_required;
static bool password_was_asked;
static struct openssl_context *context; // NULL if set-up failed

// Without this callback, OpenSSL would ask for a key's passphrase on the host's terminal.
// NOLINTNEXTLINE(readability-non-const-parameter)
static int refuse_password(char *password, int size, int is_writing, void *unused) {
    (void)password, (void)size, (void)is_writing, (void)unused;
    password_was_asked = true;
    return -1;
}

static struct openssl_context *make_context(void) {
    struct openssl_context *made = openssl.SSL_CTX_new(openssl.TLS_server_method());
    if (!made)
        return NULL;
    if (openssl.SSL_CTX_ctrl(made, OPENSSL_CTRL_GET_MIN_PROTO_VERSION, 0, NULL) < OPENSSL_TLS_1_2)
        openssl.SSL_CTX_ctrl(made, OPENSSL_CTRL_SET_MIN_PROTO_VERSION, OPENSSL_TLS_1_2, NULL);
    // Nothing is remembered of a client, so memory does not grow with their number.
    openssl.SSL_CTX_ctrl(made, OPENSSL_CTRL_SET_SESSION_CACHE_MODE, 0, NULL);
    openssl.SSL_CTX_set_num_tickets(made, 0);
    openssl.SSL_CTX_set_options(made, OPENSSL_OP_NO_TICKET | OPENSSL_OP_NO_RENEGOTIATION);
    openssl.SSL_CTX_set_default_passwd_cb(made, refuse_password);
    return made;
}

static const char *first_error(void) {
    const char *error = openssl.ERR_reason_error_string(openssl.ERR_peek_error());
    return error ? error : "no reason given";
}

// Checked first, since OpenSSL would wait for ever on a FIFO, and does not say that a file is
// missing.
static bool is_readable(const char *variable, const char *path, char *reason, size_t reason_size) {
    struct stat status = {0};
    long file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file >= 0) {
        KERNEL(fstat, file, &status);
        KERNEL(close, file);
    }
    if (S_ISREG(status.st_mode))
        return true;
    if (strstr(path, "-----BEGIN"))
        snprintf(reason, reason_size, "%s must be a file's path, not its contents", variable);
    else
        snprintf(reason, reason_size, "%s=%s: %s", variable, path,
                 file < 0 ? libc_error_text((int)-file) : "not a regular file");
    return false;
}

static bool load_pair(struct openssl_context *made, const char *certificate_path,
                      const char *key_path, char *reason, size_t reason_size) {
    // With the key first, one that does not match is told apart from one that can't be read.
    if (openssl.SSL_CTX_use_PrivateKey_file(made, key_path, OPENSSL_FILETYPE_PEM) != 1)
        snprintf(reason, reason_size, "PPROF_TLS_KEY=%s: no usable PEM private key (%s)", key_path,
                 password_was_asked ? "it needs a passphrase" : first_error());
    else if (openssl.SSL_CTX_use_certificate_chain_file(made, certificate_path) != 1)
        snprintf(reason, reason_size, "PPROF_TLS_CERT=%s: no usable PEM certificate (%s)",
                 certificate_path, first_error());
    else if (openssl.SSL_CTX_check_private_key(made) != 1)
        snprintf(reason, reason_size, "PPROF_TLS_KEY=%s does not match the certificate in %s",
                 key_path, certificate_path);
    else
        return true;
    return false;
}

bool tls_set_up(const char *certificate_path, const char *key_path, char *reason,
                size_t reason_size) {
    is_required = certificate_path || key_path;
    if (!is_required)
        return true;
    if (!certificate_path || !key_path) {
        snprintf(reason, reason_size, "https needs both PPROF_TLS_CERT and PPROF_TLS_KEY; %s",
                 key_path ? "the certificate is not set" : "the key is not set");
        return false;
    }
    if (!is_readable("PPROF_TLS_CERT", certificate_path, reason, reason_size) ||
        !is_readable("PPROF_TLS_KEY", key_path, reason, reason_size))
        return false;

    const char *error = openssl_load();
    struct openssl_context *made = error ? NULL : make_context();
    if (!made) {
        snprintf(reason, reason_size, "PPROF_TLS_CERT needs OpenSSL 3: %s",
                 error ? error : first_error());
        return false;
    }
    if (load_pair(made, certificate_path, key_path, reason, reason_size))
        context = made;
    // Its libc points at the host's environment, which the host may free or overwrite.
    openssl.clearenv();
    return context;
}

bool tls_is_required(void) {
    return is_required;
}

static bool send_outgoing(struct tls *tls) {
    char bytes[2 * RECORD_SIZE];
    while (!tls->is_broken && openssl_enter()) {
        int size = openssl.BIO_read(tls->outgoing, bytes, sizeof bytes);
        openssl_leave();
        if (size <= 0)
            return true;
        tls->is_broken = !connection_send(tls->connection, bytes, (size_t)size);
    }
    return false;
}

static bool receive_incoming(struct tls *tls) {
    char bytes[RECORD_SIZE];
    int size = (int)connection_receive(tls->connection, bytes, sizeof bytes);
    if (size == 0 || !openssl_enter())
        return false;
    int taken = openssl.BIO_write(tls->incoming, bytes, size);
    openssl_leave();
    return taken == size;
}

// Carries bytes both ways until the operation is done. Gives its count, or 0.
static size_t perform(struct tls *tls, enum operation operation, void *bytes, size_t size) {
    while (openssl_enter()) {
        int most = size < RECORD_SIZE ? (int)size : RECORD_SIZE;
        int count = operation == ACCEPT ? openssl.SSL_accept(tls->session)
                    : operation == READ ? openssl.SSL_read(tls->session, bytes, most)
                                        : openssl.SSL_write(tls->session, bytes, most);
        bool wants_more = openssl.SSL_get_error(tls->session, count) == OPENSSL_ERROR_WANT_READ;
        openssl_leave();
        if (!send_outgoing(tls))
            break;
        if (count > 0)
            return (size_t)count;
        if (!wants_more || !receive_incoming(tls))
            break;
    }
    return 0;
}

static struct tls *create(struct connection *connection) {
    if (!openssl_enter())
        return NULL;
    struct tls *tls = openssl.CRYPTO_zalloc(sizeof *tls, NULL, 0);
    if (tls && (tls->session = openssl.SSL_new(context))) {
        tls->connection = connection;
        tls->incoming = openssl.BIO_new(openssl.BIO_s_mem());
        tls->outgoing = openssl.BIO_new(openssl.BIO_s_mem());
        openssl.SSL_set_bio(tls->session, tls->incoming, tls->outgoing);
    }
    openssl_leave();
    return tls;
}

static void destroy(struct tls *tls) {
    if (!openssl_enter())
        return;
    openssl.SSL_free(tls->session);
    openssl.CRYPTO_free(tls, NULL, 0);
    openssl_leave();
}

struct tls *tls_accept(struct connection *connection) {
    struct tls *tls = context ? create(connection) : NULL;
    if (!tls || (tls->incoming && tls->outgoing && perform(tls, ACCEPT, NULL, 0)))
        return tls;
    destroy(tls);
    return NULL;
}

size_t tls_read(struct tls *tls, void *bytes, size_t size) {
    return perform(tls, READ, bytes, size);
}

bool tls_write(struct tls *tls, const void *bytes, size_t size) {
    for (size_t done = 0, count; done < size; done += count) {
        task_pace();
        if (!(count = perform(tls, WRITE, (char *)bytes + done, size - done)))
            return false;
    }
    return true;
}

void tls_close(struct tls *tls) {
    if (!tls || !openssl_enter())
        return;
    openssl.SSL_shutdown(tls->session);
    openssl_leave();
    send_outgoing(tls);
    destroy(tls);
}
