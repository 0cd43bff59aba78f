// Any local user can reach the group's socket. No bytes of a stranger's may get it admitted, and no
// bytes from a leader may pass for a proof. They are frames, as pair_send_frames reads them.
#include "shim/base/clock.h"
#include "shim/group/admission.h"
#include "shim/process/self.h"
#include "tests/unit/support/pair.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static const uint8_t *input;
static size_t input_size;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void send_input(struct channel *channel) {
    pair_send_frames(channel, 0, input, input_size);
    shutdown(descriptor_number(&channel->socket), SHUT_WR);
    for (struct channel_frame reply; channel_receive(channel, &reply, NEVER);)
        ;
}

static void grant(struct channel *channel) {
    static struct member member;
    if (!channel_open(&member.channel, dup(descriptor_number(&channel->socket))) ||
        admission_grant(&member, false))
        abort();
    channel_close(&member.channel);
}

static void seek(struct channel *channel) {
    if (admission_seek(channel, &(struct process_info){0}) == ADMISSION_GRANTED)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    self.name = "fuzzed";
    admission_prepare("token", 5);
    input = bytes;
    input_size = size;
    pair_run(grant, send_input);
    pair_run(seek, send_input);
    return 0;
}
