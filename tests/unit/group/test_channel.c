// Frames between a leader and a member, and how the two come to accept each other.
//
// cmocka can't jump out of a task, so the tasks note what they saw, and the tests check that.
#include "shim/base/clock.h"
#include "shim/base/io/task.h"
#include "shim/group/admission.h"
#include "shim/group/question.h"
#include "shim/process/self.h"
#include "tests/unit/support/pair.h"
#include "tests/unit/support/plain_test.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FRAMES = 100 };

static char bytes[CHANNEL_LARGEST_FRAME + 1];
static size_t intact, received;

static size_t size_of_frame(size_t number) {
    return number * CHANNEL_LARGEST_FRAME / (FRAMES - 1);
}

static void send_many(struct channel *channel) {
    for (size_t i = 0; i < FRAMES; i++) {
        memset(bytes, (int)i, sizeof bytes);
        channel_send(channel, CHANNEL_PART, i, bytes, size_of_frame(i));
    }
    channel_drain(channel);
}

static void receive_all(struct channel *channel) {
    intact = received = 0;
    for (struct channel_frame message; channel_receive(channel, &message, NEVER); received++)
        intact += message.kind == CHANNEL_PART && message.call == received &&
                  message.size == size_of_frame(received) &&
                  (message.size == 0 || message.bytes[message.size - 1] == (char)received);
}

TEST(test_more_frames_than_the_socket_holds_arrive_whole_and_in_order) {
    pair_run(send_many, receive_all);
    assert_int_equal(intact, FRAMES);
    assert_int_equal(received, FRAMES);
}

static void drip_one_and_a_half(struct channel *channel) {
    struct channel_frame frames[] = {{.kind = CHANNEL_PART}, {CHANNEL_PART, .size = 5}};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        for (size_t offset = 0; offset < offsetof(struct channel_frame, bytes); offset++) {
            send(descriptor_number(&channel->socket), (char *)&frames[i] + offset, 1, 0);
            task_pause(0);
        }
    }
}

TEST(test_a_frame_may_come_a_byte_at_a_time_and_one_that_is_cut_off_is_not_given) {
    pair_run(drip_one_and_a_half, receive_all);
    assert_int_equal(intact, 1);
    assert_int_equal(received, 1);
}

static void send_too_large(struct channel *channel) {
    channel_send(channel, CHANNEL_PART, 0, bytes, sizeof bytes);
    channel_send(channel, CHANNEL_PART, 0, NULL, 0);
    channel_drain(channel);
}

TEST(test_a_frame_that_is_too_large_breaks_the_channel) {
    pair_run(send_too_large, receive_all);
    assert_int_equal(received, 0);
}

static size_t queued;

static void flood(struct channel *channel) {
    for (queued = 0; queued < GIB && channel_send(channel, CHANNEL_PART, 0, bytes, MIB / 16);)
        queued += MIB / 16;
}

TEST(test_a_peer_that_does_not_read_costs_bounded_memory) {
    pair_run(flood, receive_all);
    assert_in_range(queued, MIB, 9 * MIB);
}

static struct member member;
static int ends[2];
static bool is_trusted, is_granted, is_done;

static void grant(void *unused) {
    (void)unused;
    channel_open(&member.channel, ends[0]);
    is_granted = admission_grant(&member, is_trusted);
    channel_close(&member.channel);
    is_done = true;
}

static void seek(void *unused) {
    (void)unused;
    struct channel channel;
    channel_open(&channel, ends[1]);
    KERNEL(exit_group, admission_seek(&channel, &(struct process_info){
                                                    0})); // ASan warns of _exit on a task's stack
}

// The member is a fork. With a `token` it is as if it had been started apart, with that token.
static enum admission meet(bool trusts, const char *token) {
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    pid_t child = fork();
    if (child == 0) {
        self.identity++;
        self.name = "worker";
        if (token)
            admission_prepare(token, strlen(token));
    }
    close(ends[child != 0]);
    is_trusted = trusts;
    task_start(child ? grant : seek, NULL);
    for (is_done = false; !is_done;)
        task_turn(&(struct descriptor){0}, NEVER);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(is_granted, WEXITSTATUS(status) == ADMISSION_GRANTED);
    return (enum admission)WEXITSTATUS(status);
}

TEST(test_a_trusted_process_is_admitted_only_with_the_same_token) {
    assert_int_equal(meet(true, "token"), ADMISSION_GRANTED);
    assert_string_equal(member.info.name, "worker");
    assert_int_equal(meet(true, "other"), ADMISSION_OTHER_GUARD);
    assert_int_equal(meet(true, ""), ADMISSION_OTHER_GUARD);
}

TEST(test_a_stranger_is_admitted_only_with_the_secret_that_forks_inherit) {
    assert_int_equal(meet(false, NULL), ADMISSION_GRANTED);
    assert_int_equal(meet(false, "token"), ADMISSION_STRANGER);
}

TEST(test_fields_are_read_in_order_and_are_empty_past_the_end) {
    struct arena arena;
    arena_start(&arena);
    struct buffer answer = {.allocator = &arena.allocator};
    question_add_number(&answer, INT64_MIN);
    question_add_text(&answer, "");
    buffer_append_text(&answer, "cut off");
    struct question_fields fields = {.bytes = &answer};
    assert_true(question_next_number(&fields) == INT64_MIN);
    assert_string_equal(question_next_text(&fields), "");
    assert_string_equal(question_next_text(&fields), "cut off");
    assert_string_equal(question_next_text(&fields), "");
    assert_int_equal(question_next_number(&fields), 0);
    arena_release(&arena);
}

int main(void) {
    self_start();
    admission_prepare("token", strlen("token"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_more_frames_than_the_socket_holds_arrive_whole_and_in_order),
        cmocka_unit_test(
            test_a_frame_may_come_a_byte_at_a_time_and_one_that_is_cut_off_is_not_given),
        cmocka_unit_test(test_a_frame_that_is_too_large_breaks_the_channel),
        cmocka_unit_test(test_a_peer_that_does_not_read_costs_bounded_memory),
        cmocka_unit_test(test_a_trusted_process_is_admitted_only_with_the_same_token),
        cmocka_unit_test(test_a_stranger_is_admitted_only_with_the_secret_that_forks_inherit),
        cmocka_unit_test(test_fields_are_read_in_order_and_are_empty_past_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
