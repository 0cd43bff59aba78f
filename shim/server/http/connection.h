// The clients' connections, a task each, and the limits that they share.
//
// A connection that waits for its client is idle. It may be dropped to let another connection in,
// or when idle ones hold too much memory between them.
#pragma once

#include "shim/base/io/task.h"

enum { CONNECTION_MAX = 256, CONNECTION_MAX_TIMED = 16 };

struct connection;

// Accepts what is waiting at `listener`, and runs `serve` on each in a task of its own.
SERVER_ONLY void connection_accept(struct descriptor *listener, void (*serve)(struct connection *));

SERVER_ONLY struct descriptor *connection_socket(struct connection *connection);

// True once the client has closed its socket, or its side of the connection.
SERVER_ONLY bool connection_has_hung_up(struct connection *connection);

// Until when the request may arrive.
SERVER_ONLY int64_t connection_deadline(const struct connection *connection);

// Waits for up to `size` bytes of the request. 0 at the end, on failure or at the deadline.
SERVER_ONLY size_t connection_read(struct connection *connection, void *bytes, size_t size);

// False if the client is gone, or has stopped reading. A slow client loses its turn (see below).
SERVER_ONLY bool connection_write(struct connection *connection, const void *bytes, size_t size);

// Says how much memory is kept for the rest of the reply, besides the bytes being written.
SERVER_ONLY void connection_set_backlog(struct connection *connection, size_t size);

// The socket's side of connection_read and connection_write, for tls.c to carry its records with.
SERVER_ONLY size_t connection_receive(struct connection *connection, void *bytes, size_t size);
SERVER_ONLY bool connection_send(struct connection *connection, const char *bytes, size_t size);

// Sends an error with Go's headers, and needs no memory. `status` is as in "400 Bad Request".
SERVER_ONLY void connection_refuse(struct connection *connection, const char *status,
                                   const char *line);

// Says that the request is in, and being worked on.
SERVER_ONLY void connection_begin_work(struct connection *connection);

// Counts this as one of the timed requests, and hurries it if the client hangs up. False if there
// are too many.
SERVER_ONLY bool connection_begin_timed(struct connection *connection);

// Waits for a turn to build a report, since each takes memory. Each subject has its own queue, so a
// heavy one holds up no other. False if the client left meanwhile.
SERVER_ONLY bool connection_begin_turn(struct connection *connection, const char *subject);

// Undoes connection_begin_timed or connection_begin_turn, if either was called.
SERVER_ONLY void connection_end_work(struct connection *connection);

// How many requests are in and not yet answered.
SIGNAL_SAFE int connection_busy_count(void);

// Hurries those requests, which also cuts short the wait for a client that is not reading.
SERVER_ONLY void connection_hurry_all(void);
