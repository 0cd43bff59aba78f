#include "tests/unit/support/pair.h"

#include "shim/base/clock.h"
#include "shim/base/io/task.h"

#include <stdlib.h>
#include <sys/socket.h>

// A member's tasks may look at its channel after that has closed, so these are never freed.
static struct end {
    struct channel channel;
    pair_side *side; // NULL once it has returned
} ends[2];

static void run_side(void *argument) {
    struct end *end = argument;
    end->side(&end->channel);
    channel_close(&end->channel);
    end->side = NULL;
}

void pair_run(pair_side *first, pair_side *second) {
    int numbers[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, numbers) != 0)
        abort();
    for (size_t i = 0; i < 2; i++) {
        ends[i].side = i ? second : first;
        if (!channel_open(&ends[i].channel, numbers[i]) || !task_start(run_side, &ends[i]))
            abort();
    }
    while (ends[0].side || ends[1].side)
        task_turn(&(struct descriptor){0}, NEVER);
}

void pair_send_frames(struct channel *channel, uint64_t call, const uint8_t *bytes, size_t size) {
    enum { RAW = 0xff, HEAD = 3 };
    for (const uint8_t *end = bytes + size; end - bytes >= HEAD;) {
        size_t length = (size_t)(bytes[1] | bytes[2] << 8), left = (size_t)(end - bytes) - HEAD;
        length = length < left ? length : left;
        if (bytes[0] == RAW)
            send(descriptor_number(&channel->socket), bytes + HEAD, length, MSG_NOSIGNAL);
        else
            channel_send(channel, bytes[0], call, bytes + HEAD, length);
        bytes += HEAD + length;
    }
    channel_drain(channel);
}
