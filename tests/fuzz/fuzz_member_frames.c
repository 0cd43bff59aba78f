// A real leader answers a real request about a member that replies with the fuzzer's bytes.
//
// The first byte picks the route. The rest are frames, as pair_send_frames reads them.
#include "shim/group/admission.h"
#include "shim/group/leader.h"
#include "shim/process/self.h"
#include "shim/server/routes/routes.h"
#include "tests/unit/support/pair.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { STREAM = SOCK_STREAM | SOCK_NONBLOCK };

static const char *const routes[] = {
    "heap?",
    "heap?debug=1&",
    "mutex?format=flame&",
    "block?format=folded&",
    "goroutine?debug=2&",
    "?",
    "processes?",
    "config?",
    "cmdline?",
    "symbol?0x1+0x2&",
    "history?",
    "stalls?debug=1&",
};

static struct descriptor rendezvous, port;
static const uint8_t *input;
static size_t input_size;
static int running;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// Given no name, the kernel picks an abstract one.
static void listen_anywhere(struct descriptor *listener) {
    const struct sockaddr nameless = {.sa_family = AF_UNIX};
    if (!descriptor_adopt(listener, socket(AF_UNIX, STREAM, 0)) ||
        bind(listener->number, &nameless, sizeof nameless.sa_family) || listen(listener->number, 1))
        abort();
}

static int connect_to(const struct descriptor *listener) {
    struct sockaddr_un name;
    socklen_t size = sizeof name;
    int number = socket(AF_UNIX, STREAM, 0);
    if (getsockname(listener->number, (struct sockaddr *)&name, &size) ||
        connect(number, (struct sockaddr *)&name, size))
        abort();
    return number;
}

static void lead(void *unused) {
    (void)unused;
    leader_run(&rendezvous);
}

static void serve(struct connection *connection) {
    exchange_run(connection, routes_answer);
}

static void play_client(void *unused) {
    (void)unused;
    struct descriptor client;
    char text[4096];
    descriptor_adopt(&client, connect_to(&port));
    dprintf(client.number, "GET /debug/pprof/%sprocess=member HTTP/1.1\r\n\r\n",
            routes[input[0] % COUNT_OF(routes)]);
    connection_accept(&port, serve);
    size_t total = 0;
    for (ssize_t count; task_wait(&client, POLLIN, NEVER) &&
                        (count = recv(client.number, text, sizeof text, 0)) > 0;)
        total += (size_t)count;
    if (total == 0)
        abort();
    descriptor_close(&client);
    running--;
}

static void play_member(void *unused) {
    (void)unused;
    struct channel channel;
    struct channel_frame question;
    channel_open(&channel, connect_to(&rendezvous));
    self.name = "member";
    if (admission_seek(&channel, &(struct process_info){0}) != ADMISSION_GRANTED)
        abort();
    self.name = "leader";
    task_start(play_client, NULL);
    if (!channel_receive(&channel, &question, NEVER))
        abort();
    pair_send_frames(&channel, question.call, input + 1, input_size - 1);
    channel_close(&channel);
    running--;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct descriptor no_doorbell = {0};
    if (size == 0)
        return 0;
    if (!port.open) {
        listen_anywhere(&port);
        listen_anywhere(&rendezvous);
        task_start(lead, NULL);
    }
    input = bytes;
    input_size = size;
    task_start(play_member, NULL);
    for (running = 2; running > 0 || roster_first();)
        task_turn(&no_doorbell, NEVER);
    return 0;
}
