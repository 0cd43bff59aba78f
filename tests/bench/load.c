// load PORT REQUEST...
//
// Keeps one request in flight on each of 32 loopback connections, taking the requests in turn with
// a random digit for each '#', and a byte for each %XX. A reply must fit in one packet. Each line
// of input is how many seconds to do that for, and is answered with the number of replies, the
// seconds they took, and the 99th percentile of their latency in nanoseconds.
//
// It never sleeps during a burst. If it did, the server would pay to wake it, and wait for it.
#include "tests/bench/timing.h"

#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { CONNECTIONS = 32, MAX_REPLIES = 1 << 22 };

typedef struct {
    int socket;
    int turn;
    double sent_at;
} connection;

static connection connections[CONNECTIONS];
static char **requests;
static int request_count;
static double latencies[MAX_REPLIES];

static void load_send(connection *to) {
    static uint64_t state = 1;
    const char *pattern = requests[to->turn++ % request_count];
    char text[1024];
    size_t length = 0;
    for (; *pattern && length < sizeof text; pattern++, length++) {
        text[length] = *pattern;
        if (*pattern == '%') {
            text[length] = (char)strtol((char[]){pattern[1], pattern[2], 0}, NULL, 16);
            pattern += 2;
        } else if (*pattern == '#') {
            state = state * 6364136223846793005u + 1;
            text[length] = (char)('0' + (state >> 33) % 10);
        }
    }
    to->sent_at = timing_now(CLOCK_MONOTONIC);
    if (write(to->socket, text, length) != (ssize_t)length)
        err(1, "write");
}

static void load_connect(connection *to, int port, int poller) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = to};
    to->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(to->socket, (struct sockaddr *)&address, sizeof address) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, to->socket, &event) != 0)
        err(1, "connect");
}

static void load_burst(int poller, double seconds) {
    double start = timing_now(CLOCK_MONOTONIC), now = start;
    double end = start + seconds * 1e9;
    size_t replies = 0;
    for (int i = 0; i < CONNECTIONS; i++)
        load_send(&connections[i]);
    for (int busy = CONNECTIONS; busy > 0;) {
        struct epoll_event events[CONNECTIONS];
        int ready = epoll_wait(poller, events, CONNECTIONS, 0);
        if (ready <= 0 && timing_now(CLOCK_MONOTONIC) - now > 10e9)
            errx(1, "the server stopped answering");
        for (int i = 0; i < ready; i++) {
            connection *from = events[i].data.ptr;
            char reply[4096];
            if (read(from->socket, reply, sizeof reply) <= 0)
                errx(1, "the server hung up");
            now = timing_now(CLOCK_MONOTONIC);
            latencies[replies++] = now - from->sent_at;
            if (now < end && replies < MAX_REPLIES - CONNECTIONS)
                load_send(from);
            else
                busy--;
        }
    }
    printf("%zu %f %f\n", replies, (now - start) / 1e9, timing_percentile(latencies, replies, 99));
}

int main(int count, char **arguments) {
    if (count < 3)
        errx(2, "usage: load PORT REQUEST...");
    requests = arguments + 2;
    request_count = count - 2;

    int poller = epoll_create1(0);
    for (int i = 0; i < CONNECTIONS; i++)
        load_connect(&connections[i], (int)strtol(arguments[1], NULL, 10), poller);
    setlinebuf(stdout);
    for (char line[32]; fgets(line, sizeof line, stdin);)
        load_burst(poller, strtod(line, NULL));
    return 0;
}
