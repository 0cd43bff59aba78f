// https, through a copy of the system's OpenSSL 3 that the host knows nothing of.
//
// No call blocks the thread or raises SIGPIPE. A forked child can serve with what it inherited.
#pragma once

#include "shim/base/io/descriptor.h"

#include <stdint.h>

struct tls;

// Called once, at load, with PPROF_TLS_CERT and PPROF_TLS_KEY; NULL or "" is unset, and with both
// unset it does nothing. On failure it leaves a line in `reason`, and no handshake succeeds.
bool tls_set_up(const char *certificate_path, const char *key_path, char *reason,
                size_t reason_size);

SERVER_ONLY bool tls_is_required(void);

// Shakes hands on `socket`, which stays the caller's to close. NULL on failure, at the deadline or
// at task_wake. A client that speaks plain HTTP is told of its mistake.
SERVER_ONLY struct tls *tls_accept(struct descriptor *socket, int64_t deadline);

// Waits for up to `size` bytes. 0 at the end, on failure, at the deadline or at task_wake.
SERVER_ONLY size_t tls_read(struct tls *tls, void *bytes, size_t size, int64_t deadline);

// True if all was sent by the deadline.
SERVER_ONLY bool tls_write(struct tls *tls, const void *bytes, size_t size, int64_t deadline);

// Says goodbye, without waiting, and frees `tls`, which may be NULL.
SERVER_ONLY void tls_close(struct tls *tls);
