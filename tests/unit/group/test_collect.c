// A group's profile, collected with no HTTP: from this process, and from members that it forks.
#include "shim/base/io/task.h"
#include "shim/group/admission.h"
#include "shim/group/collect.h"
#include "shim/group/leader.h"
#include "shim/group/member.h"
#include "shim/group/rendezvous.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/profiles/waits/contention.h"
#include "tests/unit/support/plain_test.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MEMBERS = 3, STACKS = 1000, FIRST_ADDRESS = 0x10000 };

// The leader is first. The last member answers with bytes that are no profile.
static pid_t pids[1 + MEMBERS];

static struct arena arena;
static struct collect_request request;
static const struct profile *profile;
static const char *failure;
static bool is_done;

// Stack N has a delay of `scale` times N + 1.
static void record(int64_t scale) {
    for (int64_t i = 0; i < STACKS; i++) {
        stack_id stack = stacks_intern(&(frame){FIRST_ADDRESS + (frame)i}, 1);
        counters_record(&contention_counters, stack, (struct counters_label){{0}}, COUNTERS_ONE,
                        scale * (i + 1));
        stacks_release(stack);
    }
}

static void follow(void *is_broken) {
    static struct channel channel;
    while (rendezvous_try(&channel, NULL) != RENDEZVOUS_MEMBER)
        task_pause(clock_now() + MILLISECOND);
    if (admission_seek(&channel, &(struct process_info){0}) == ADMISSION_GRANTED && !is_broken)
        member_run(&channel);
    for (struct channel_frame message; channel_receive(&channel, &message, NEVER);)
        if (message.kind == CHANNEL_ASK)
            channel_send(&channel, CHANNEL_END, message.call, "\xff\xff", 2);
}

static void lead(void *unused) {
    (void)unused;
    static struct channel no_leader;
    static struct descriptor rendezvous;
    if (rendezvous_try(&no_leader, &rendezvous) == RENDEZVOUS_LEADER)
        leader_run(&rendezvous);
}

static void turn(void) {
    task_turn(&(struct descriptor){0}, clock_now() + MILLISECOND);
}

static void start_group(void) {
    pids[0] = getpid();
    snprintf(settings.address.text, sizeof settings.address.text, "test-%d", pids[0]);
    for (size_t i = 1; i <= MEMBERS; i++) {
        if ((pids[i] = fork()) == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            self_after_fork();
            record((int64_t)i + 1);
            for (task_start(follow, (void *)(uintptr_t)(i == MEMBERS));;)
                turn();
        }
    }
    record(1);
    for (task_start(lead, NULL); roster_count() < MEMBERS;)
        turn();
}

static void run_collect(void *unused) {
    (void)unused;
    failure = NULL;
    profile = collect(&arena, &request, &failure);
    is_done = true;
}

static void collect_mutex(int64_t pid, uint64_t rows) {
    arena_release(&arena);
    request =
        (struct collect_request){kinds_find("mutex"), {.pid = pid}, .limits = {rows, .bytes = MIB}};
    is_done = false;
    for (task_start(run_collect, NULL); !is_done;)
        turn();
}

static int64_t delay_of(pid_t pid) {
    int64_t sum = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        if (profile_find_label(&profile->samples[i], "pid")->number == pid)
            sum += profile->samples[i].values[1];
    return sum;
}

static bool has_comment(const char *words) {
    for (size_t i = 0; i < profile->comment_count; i++)
        if (strstr(profile->comments[i], words))
            return true;
    return false;
}

TEST(test_each_process_keeps_its_total_and_its_largest_rows_within_the_limit) {
    collect_mutex(0, 300);
    assert_int_equal(profile->sample_count, 300);
    for (int64_t i = 0; i < MEMBERS; i++)
        assert_int_equal(delay_of(pids[i]), (i + 1) * STACKS * (STACKS + 1) / 2);
    // The processes take turns, each from its largest row down.
    for (size_t i = 0; i < 60; i++) {
        uint64_t address = profile->locations[profile->samples[i].locations[0] - 1].address;
        assert_in_range(FIRST_ADDRESS + STACKS - 1 - address, i / MEMBERS, i / MEMBERS + 1);
    }
    assert_true(has_comment("901 of 1000 stacks"));
}

TEST(test_a_member_that_sends_nonsense_is_named_and_the_rest_are_served) {
    char words[80];
    snprintf(words, sizeof words, "process %d (%s) sent a malformed", pids[MEMBERS], self.name);
    collect_mutex(0, 10000);
    assert_int_equal(profile->sample_count, MEMBERS * STACKS);
    assert_true(has_comment(words));
}

TEST(test_one_selected_process_has_its_own_rows_and_labels) {
    for (size_t i = 0; i < MEMBERS; i++) {
        collect_mutex(pids[i], 10000);
        assert_int_equal(profile->sample_count, STACKS);
        assert_int_equal(delay_of(pids[i]), (i + 1) * STACKS * (STACKS + 1) / 2);
        assert_int_equal(profile->samples[0].label_count, 2);
    }
}

TEST(test_with_no_answer_there_is_a_reason) {
    kill(pids[1], SIGKILL);
    assert_int_equal(waitpid(pids[1], NULL, 0), pids[1]);
    collect_mutex(pids[1], 10000);
    assert_null(profile);
    assert_string_equal(failure, "the process has gone");
}

int main(void) {
    self_start();
    loader_start();
    arena_start(&arena);
    start_group();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_process_keeps_its_total_and_its_largest_rows_within_the_limit),
        cmocka_unit_test(test_a_member_that_sends_nonsense_is_named_and_the_rest_are_served),
        cmocka_unit_test(test_one_selected_process_has_its_own_rows_and_labels),
        cmocka_unit_test(test_with_no_answer_there_is_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
