#include "shim/server/server.h"

#include "shim/base/log.h"
#include "shim/base/settings.h"
#include "shim/server/http/exchange.h"
#include "shim/server/listener.h"
#include "shim/server/routes/routes.h"
#include "shim/server/tls.h"
#include "shim/server/token.h"

#include <poll.h>
#include <string.h>

#define RETRY_PAUSE SECOND

static SERVER_STATE struct descriptor port;

bool server_prepare(void) {
    if (settings.address.kind == ADDRESS_OFF || settings.has_bad_guard)
        return false;
    const char *failure = address_resolve(&settings.address);
    if (failure) {
        log_error("PPROF_ADDR=\"%.200s\": %s; not serving", settings.address_text, failure);
        return false;
    }
    char reason[400];
    if (token_set_up(settings.token, settings.token_file, reason, sizeof reason) &&
        tls_set_up(settings.tls_cert, settings.tls_key, reason, sizeof reason))
        return true;
    log_error("%s; not serving", reason);
    return false;
}

static void serve_client(struct connection *connection) {
    exchange_run(connection, routes_answer);
}

static void serve(void *unused) {
    (void)unused;
    for (;;) {
        if (descriptor_number(&port) < 0) {
            descriptor_close(&port);
            if (listener_open(&port))
                task_pause(clock_now() + RETRY_PAUSE);
        } else if (task_wait(&port, POLLIN, NEVER)) {
            connection_accept(&port, serve_client);
        }
    }
}

bool server_begin(void) {
    int error = listener_open(&port);
    if (error)
        listener_complain(strerror(error));
    else
        listener_announce(&port);
    task_start(serve, NULL);
    return false;
}

bool server_has_unfinished_work(void) {
    return connection_busy_count() > 0;
}

void server_finish(void) {
    while (server_has_unfinished_work()) {
        connection_hurry_all();
        task_pause(clock_now() + MILLISECOND);
    }
}
