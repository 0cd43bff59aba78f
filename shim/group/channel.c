#include "shim/group/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define HEADER_SIZE offsetof(struct channel_frame, bytes)
#define LONGEST_QUEUE (8 * MIB)
#define LEAST_READ KIB

bool channel_open(struct channel *channel, int number) {
    *channel = (struct channel){0};
    arena_start(&channel->arena);
    channel->incoming.allocator = channel->outgoing.allocator = &channel->arena.allocator;
    if (number >= 0)
        KERNEL(setsockopt, number, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)); // for peer.c
    return descriptor_adopt(&channel->socket, number);
}

void channel_close(struct channel *channel) {
    descriptor_close(&channel->socket);
    arena_release(&channel->arena);
    *channel = (struct channel){0};
}

static bool give_up(struct channel *channel) {
    descriptor_lose(&channel->socket);
    return false;
}

static void cut_front(struct buffer *buffer, size_t size) {
    if (size > 0)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size - size);
    buffer_resize(buffer, buffer->size - size);
}

// A failure leaves the socket open: what the peer sent before it went is still to be read.
static bool flush(struct channel *channel) {
    struct buffer *outgoing = &channel->outgoing;
    int number = descriptor_number(&channel->socket);
    if (outgoing->size == 0)
        return number >= 0;
    ssize_t count =
        KERNEL_ERRNO(sendto, number, outgoing->bytes, outgoing->size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return true;
    cut_front(outgoing, count < 0 ? outgoing->size : (size_t)count);
    if (count < 0)
        shutdown(number, SHUT_WR);
    return count >= 0;
}

bool channel_send(struct channel *channel, enum channel_kind kind, uint64_t call, const void *bytes,
                  size_t size) {
    struct channel_frame header = {.kind = kind, .size = (uint32_t)size, .call = call};
    buffer_append(&channel->outgoing, &header, HEADER_SIZE);
    buffer_append(&channel->outgoing, bytes, size);
    if (channel->arena.allocator.failed || channel->outgoing.size > LONGEST_QUEUE)
        return give_up(channel);
    bool is_sound = flush(channel);
    if (channel->outgoing.size > 0 && channel->receiver)
        task_wake(channel->receiver);
    return is_sound;
}

bool channel_drain(struct channel *channel) {
    while (flush(channel)) {
        if (channel->outgoing.size == 0)
            return true;
        task_wait(&channel->socket, POLLOUT, NEVER);
    }
    return false;
}

static bool read_more(struct channel *channel, size_t missing, int64_t deadline) {
    struct buffer *incoming = &channel->incoming;
    cut_front(incoming, channel->taken);
    channel->taken = 0;
    flush(channel);
    channel->receiver = task_current();
    task_wait(&channel->socket, channel->outgoing.size > 0 ? POLLIN | POLLOUT : POLLIN, deadline);
    channel->receiver = NULL;

    char *end = buffer_reserve(incoming, missing + LEAST_READ);
    ssize_t count = end ? KERNEL_ERRNO(recvfrom, descriptor_number(&channel->socket), end,
                                       missing + LEAST_READ, MSG_DONTWAIT)
                        : 0;
    if (count > 0)
        buffer_resize(incoming, incoming->size + (size_t)count);
    else if (count == 0 || errno != EAGAIN)
        return give_up(channel);
    return count > 0 || clock_now() < deadline;
}

bool channel_receive(struct channel *channel, struct channel_frame *frame, int64_t deadline) {
    for (;;) {
        size_t present = channel->incoming.size - channel->taken, needed = HEADER_SIZE;
        if (present >= HEADER_SIZE) {
            memcpy(frame, channel->incoming.bytes + channel->taken, HEADER_SIZE);
            if (frame->size > CHANNEL_LARGEST_FRAME)
                return give_up(channel);
            needed += frame->size;
            if (present >= needed) {
                frame->bytes = channel->incoming.bytes + channel->taken + HEADER_SIZE;
                channel->taken += needed;
                return true;
            }
        }
        if (!read_more(channel, needed - present, deadline))
            return false;
    }
}

bool channel_expect(struct channel *channel, enum channel_kind kind, void *bytes, size_t size,
                    int64_t deadline) {
    struct channel_frame frame;
    if (!channel_receive(channel, &frame, deadline) || frame.kind != kind || frame.size != size)
        return false;
    memcpy(bytes, frame.bytes, size);
    return true;
}
