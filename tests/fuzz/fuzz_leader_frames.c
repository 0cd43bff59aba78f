// A real member answers a leader that sends the fuzzer's bytes, as pair_send_frames reads them.
// Meanwhile the member is waiting for the leader to name an address.
#include "shim/base/clock.h"
#include "shim/base/io/task.h"
#include "shim/group/member.h"
#include "shim/group/names.h"
#include "shim/process/self.h"
#include "tests/unit/support/pair.h"

#include <stdlib.h>

static const uint8_t *input;
static size_t input_size;
static bool is_asking;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void ask_for_names(void *unused) {
    (void)unused;
    static const struct module module = {
        .serial = 1, .build_id = {1}, .build_id_size = 1, .name = "absent", .path = "/absent"};
    struct arena arena;
    arena_start(&arena);
    struct intern texts = text_table(&arena.allocator);
    struct symbols_query query = {&module, .address = 0x1000}, *queries[] = {&query};
    int64_t deadline = clock_now() + MINUTE;
    names_ask_leader(&(struct lookup){&module, TABLES_CODE, &texts, deadline, deadline, true},
                     queries, 1);
    if (query.lines && query.line_count == 0)
        abort();
    arena_release(&arena);
    is_asking = false;
}

static void play_member(struct channel *channel) {
    is_asking = task_start(ask_for_names, NULL);
    member_run(channel);
    while (is_asking || member_timed_count() > 0)
        task_pause(0);
}

static void play_leader(struct channel *channel) {
    struct channel_frame request;
    if (!channel_receive(channel, &request, NEVER) || request.kind != CHANNEL_NEED_NAMES)
        abort();
    pair_send_frames(channel, request.call, input, input_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    self.name = "member";
    input = bytes;
    input_size = size;
    pair_run(play_member, play_leader);
    return 0;
}
