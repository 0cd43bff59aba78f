#include "shim/server/http/connection.h"

#include "shim/base/config/moment.h"
#include "shim/base/memory/pages.h"
#include "shim/server/tls.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define ARRIVAL_TIME (10 * SECOND)
// How long a client may take over one slice of a reply.
#define SLICE (64 * KIB)
#define SLICE_TIME (30 * SECOND)
#define HURRIED_SLICE_TIME (200 * MILLISECOND)
#define SEND_RETRY_TIME (500 * MILLISECOND)
// How long a client may be silent while we wait for it to close.
#define LINGER_TIME (2 * SECOND)
// The pause when the process has no descriptor or memory to spare.
#define SHORTAGE_PAUSE (20 * MILLISECOND)

// Limits on the memory of all idle connections that hold more than SMALL_HOLDING each. Over the
// budget, those that have stalled for STALL_TIME are dropped; over the limit, any.
#define SMALL_HOLDING (128 * KIB)
#define HOLDING_BUDGET (32 * MIB)
#define HOLDING_LIMIT (64 * MIB)
#define STALL_TIME SECOND
// A client that takes this long over a slice lets the next request have its turn.
#define TURN_STALL_TIME (20 * MILLISECOND)

enum { MAX_TURNS = 2, ACCEPTS_AT_ONCE = 16, TLS_FIRST_BYTE = 0x16 };

struct connection {
    struct connection *next; // oldest first
    struct descriptor socket;
    struct tls *tls;
    struct task *task;
    void (*serve)(struct connection *);

    int64_t accepted;
    int64_t idle_since;  // 0 unless it is waiting for its client
    size_t holding;      // bytes of the request or the reply
    size_t backlog;      // as connection_set_backlog has it
    const char *subject; // of the report that it queues for, or has a turn to build
    bool is_busy, is_timed, has_turn, is_dropped;
};

static SERVER_STATE struct connection *connections;
static SERVER_STATE _Atomic int busy_count;

static void drop(struct connection *connection) {
    descriptor_lose(&connection->socket);
    connection->is_dropped = true;
    connection->idle_since = 0;
}

static bool drop_oldest_idle(void) {
    struct connection *oldest = NULL;
    for (struct connection *next = connections; next; next = next->next)
        if (next->idle_since && (!oldest || next->idle_since < oldest->idle_since))
            oldest = next;
    if (oldest)
        drop(oldest);
    return oldest;
}

static void drop_while_over_budget(const struct connection *spared) {
    for (;;) {
        size_t total = 0;
        struct connection *oldest = NULL;
        for (struct connection *next = connections; next; next = next->next) {
            if (!next->idle_since || next->holding <= SMALL_HOLDING)
                continue;
            total += next->holding;
            if (next != spared && (!oldest || next->idle_since < oldest->idle_since))
                oldest = next;
        }
        if (!oldest || total <= HOLDING_BUDGET ||
            (total <= HOLDING_LIMIT && oldest->is_busy &&
             clock_now() - oldest->idle_since < STALL_TIME))
            return;
        drop(oldest);
    }
}

static size_t receive(struct connection *connection, void *bytes, size_t size, int flags,
                      int64_t deadline) {
    for (task_pace(); clock_now() < deadline; task_wait(&connection->socket, POLLIN, deadline)) {
        ssize_t count = KERNEL_ERRNO(recvfrom, descriptor_number(&connection->socket), bytes, size,
                                     flags | MSG_DONTWAIT);
        if (count >= 0 || errno != EAGAIN)
            return count > 0 ? (size_t)count : 0;
    }
    return 0;
}

struct descriptor *connection_socket(struct connection *connection) {
    return &connection->socket;
}

int64_t connection_deadline(const struct connection *connection) {
    return connection->accepted + ARRIVAL_TIME;
}

size_t connection_receive(struct connection *connection, void *bytes, size_t size) {
    return receive(connection, bytes, size, 0, connection_deadline(connection));
}

size_t connection_read(struct connection *connection, void *bytes, size_t size) {
    size_t count = connection->tls ? tls_read(connection->tls, bytes, size)
                                   : connection_receive(connection, bytes, size);
    connection->holding += count;
    if (connection->holding > SMALL_HOLDING)
        drop_while_over_budget(connection);
    return count;
}

static bool is_about(const struct connection *connection, const char *subject) {
    return connection->subject && strcmp(connection->subject, subject) == 0;
}

// Gives any free turns for `subject` to the connections that have waited longest.
static void grant_turns(const char *subject) {
    size_t taken = 0;
    for (const struct connection *next = connections; next; next = next->next)
        taken += next->has_turn && is_about(next, subject);
    for (struct connection *next = connections; next && taken < MAX_TURNS; next = next->next) {
        if (!next->has_turn && is_about(next, subject)) {
            next->has_turn = true;
            taken++;
            if (next->task != task_current())
                task_wake(next->task);
        }
    }
}

static void end_turn(struct connection *connection) {
    const char *subject = connection->subject;
    connection->subject = NULL;
    connection->has_turn = false;
    if (subject)
        grant_turns(subject);
}

// False if the client has had its time. poll reports POLLOUT only once much of the send buffer is
// free, while send takes any free byte. So we try again often: otherwise a send at the deadline
// would succeed, and a stalled client would get its whole time again.
static bool wait_to_send(struct connection *connection) {
    int64_t now = clock_now(), waited = now - connection->idle_since;
    int64_t left = (task_is_hurried() ? HURRIED_SLICE_TIME : SLICE_TIME) - waited;
    if (!connection->idle_since || left <= 0)
        return false;
    if (waited >= TURN_STALL_TIME)
        end_turn(connection);
    int64_t retry = connection->has_turn ? TURN_STALL_TIME : SEND_RETRY_TIME;
    task_wait(&connection->socket, POLLOUT, now + (retry < left ? retry : left));
    return true;
}

bool connection_send(struct connection *connection, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t count = KERNEL_ERRNO(sendto, descriptor_number(&connection->socket), bytes, size,
                                     MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
        } else if (errno != EAGAIN || !wait_to_send(connection)) {
            return false;
        }
    }
    return true;
}

static bool write_slice(struct connection *connection, const char *bytes, size_t size) {
    return connection->tls ? tls_write(connection->tls, bytes, size)
                           : connection_send(connection, bytes, size);
}

void connection_refuse(struct connection *connection, const char *status, const char *line) {
    char reply[512];
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %s\r\nDate: %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
             "X-Content-Type-Options: nosniff\r\nX-Go-Pprof: 1\r\nConnection: close\r\n\r\n%s\n",
             status, moment_format_as(clock_calendar(), MOMENT_HTTP_FORM).text, line);
    write_slice(connection, reply, strlen(reply));
}

bool connection_write(struct connection *connection, const void *bytes, size_t size) {
    int64_t idle_since = connection->idle_since;
    size_t holding = connection->holding;
    connection->holding += size + connection->backlog;
    for (size_t done = 0; done < size && !connection->is_dropped; done += SLICE) {
        connection->idle_since = clock_now();
        if (done == 0 && connection->holding > SMALL_HOLDING)
            drop_while_over_budget(connection);
        if (!write_slice(connection, (const char *)bytes + done,
                         size - done < SLICE ? size - done : SLICE))
            drop(connection);
        task_pace();
    }
    connection->holding = holding;
    connection->idle_since = connection->is_dropped ? 0 : idle_since;
    return !connection->is_dropped;
}

void connection_set_backlog(struct connection *connection, size_t size) {
    connection->backlog = size;
}

void connection_begin_work(struct connection *connection) {
    connection->idle_since = 0;
    connection->is_busy = true;
    busy_count++;
}

bool connection_has_hung_up(struct connection *connection) {
    struct pollfd entry = {.fd = descriptor_number(&connection->socket), .events = POLLRDHUP};
    return entry.fd < 0 || KERNEL(ppoll, &entry, 1, &(struct timespec){0}, NULL, 0) > 0;
}

bool connection_begin_timed(struct connection *connection) {
    size_t count = 0;
    for (struct connection *next = connections; next; next = next->next)
        count += next->is_timed && !connection_has_hung_up(next);
    connection->is_timed = count < CONNECTION_MAX_TIMED;
    if (connection->is_timed)
        task_watch(&connection->socket);
    return connection->is_timed;
}

bool connection_begin_turn(struct connection *connection, const char *subject) {
    connection->subject = subject;
    grant_turns(subject);
    // While it queues, a large body is held for the client's sake.
    if (!connection->has_turn && connection->holding > SMALL_HOLDING)
        connection->idle_since = clock_now();
    task_watch(&connection->socket);
    while (!connection->has_turn && !task_is_hurried())
        task_pause(NEVER);
    task_watch(NULL);
    connection->idle_since = 0;
    return connection->has_turn;
}

void connection_end_work(struct connection *connection) {
    task_watch(NULL);
    connection->is_timed = false;
    end_turn(connection);
}

int connection_busy_count(void) {
    return busy_count;
}

void connection_hurry_all(void) {
    for (struct connection *next = connections; next; next = next->next)
        if (next->is_busy)
            task_hurry(next->task);
}

// Closing with bytes unread would send a reset, which can destroy the reply before it is read.
static void linger(struct connection *connection) {
    char unwanted[16 * KIB];
    if (shutdown(descriptor_number(&connection->socket), SHUT_WR) != 0)
        return;
    connection->holding = 0;
    connection->idle_since = connection->accepted;
    for (int64_t end = clock_now() + ARRIVAL_TIME;
         clock_now() < end &&
         receive(connection, unwanted, sizeof unwanted, 0, clock_now() + LINGER_TIME);)
        ;
}

static void discard(struct connection *connection) {
    descriptor_close(&connection->socket);
    pages_unmap(connection, sizeof *connection);
}

// True if the client speaks what the port does. One that tries https on a plain port is sent
// nothing, since it would take a reply for the start of a handshake.
static bool start_protocol(struct connection *connection) {
    char first = 0;
    if (!receive(connection, &first, 1, MSG_PEEK, connection_deadline(connection)))
        return false;
    if (!tls_is_required())
        return first != TLS_FIRST_BYTE;
    if (first == TLS_FIRST_BYTE)
        return (connection->tls = tls_accept(connection));
    connection_refuse(connection, "400 Bad Request",
                      "This port serves https, and the request was plain http");
    return false;
}

static void run(void *argument) {
    struct connection *connection = argument;
    if (start_protocol(connection))
        connection->serve(connection);
    tls_close(connection->tls);
    connection_end_work(connection);
    busy_count -= connection->is_busy;
    connection->is_busy = false;
    linger(connection);

    struct connection **link = &connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    discard(connection);
}

static void turn_away(struct connection *connection) {
    char unwanted[16 * KIB];
    KERNEL_ERRNO(recvfrom, descriptor_number(&connection->socket), unwanted, sizeof unwanted,
                 MSG_DONTWAIT);
    if (!tls_is_required())
        connection_refuse(connection, "503 Service Unavailable",
                          "All 256 connections are busy, or there is no memory for one");
    discard(connection);
}

static void admit(struct connection *connection) {
    size_t count = 0;
    struct connection **last = &connections;
    for (; *last; last = &(*last)->next)
        count += !(*last)->is_dropped;
    if ((count < CONNECTION_MAX || drop_oldest_idle()) &&
        (connection->task = task_start(run, connection))) {
        connection->accepted = connection->idle_since = clock_now();
        *last = connection;
    } else {
        turn_away(connection);
    }
}

void connection_accept(struct descriptor *listener, void (*serve)(struct connection *)) {
    for (size_t i = 0; i < ACCEPTS_AT_ONCE; i++) {
        struct connection *connection = pages_map(sizeof *connection, PAGES_NOT_INHERITED);
        if (connection &&
            descriptor_adopt(&connection->socket,
                             (int)KERNEL_ERRNO(accept4, descriptor_number(listener), NULL, NULL,
                                               SOCK_CLOEXEC | SOCK_NONBLOCK))) {
            connection->serve = serve;
            admit(connection);
            continue;
        }
        int error = connection ? errno : ENOMEM;
        if (connection)
            discard(connection);
        // accept gives EMFILE even if no client is waiting, and only for the first try do we know
        // that one is. So only then do we drop an idle connection, or pause.
        if (i == 0 && error != EAGAIN && !(error == EMFILE && drop_oldest_idle()))
            task_pause(clock_now() + SHORTAGE_PAUSE);
        return;
    }
}
