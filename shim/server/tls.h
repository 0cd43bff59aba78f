// https, through a copy of the system's OpenSSL 3 that the host knows nothing of.
//
// No call blocks the thread or raises SIGPIPE. A forked child can serve with what it inherited.
#pragma once

#include "shim/server/http/connection.h"

struct tls;

// Called once, at load, with PPROF_TLS_CERT and PPROF_TLS_KEY; NULL is unset, and with both
// unset it does nothing. On failure it leaves a line in `reason`, and no handshake succeeds.
bool tls_set_up(const char *certificate_path, const char *key_path, char *reason,
                size_t reason_size);

SERVER_ONLY bool tls_is_required(void);

// Shakes hands. NULL on failure. This and the next two wait as long as the connection allows.
SERVER_ONLY struct tls *tls_accept(struct connection *connection);

// Waits for up to `size` bytes. 0 at the end or on failure.
SERVER_ONLY size_t tls_read(struct tls *tls, void *bytes, size_t size);

// True if all was sent.
SERVER_ONLY bool tls_write(struct tls *tls, const void *bytes, size_t size);

// Sends close_notify, and frees `tls`, which may be NULL.
SERVER_ONLY void tls_close(struct tls *tls);
