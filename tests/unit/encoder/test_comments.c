#include "encoder/comments.h"
#include "encoder/pprof.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

#include <stdio.h>

static struct profile *empty(void) {
    return profile_create(&supply.allocator, &EXAMPLE_DELAY);
}

// As a member's profile reaches the leader.
static void send(struct profile *group, const struct profile *member, const char *name, int pid) {
    struct buffer bytes = {.allocator = &supply.allocator};
    pprof_write_member(&bytes, member);
    comments_copy(group, pprof_read(&supply.allocator, bytes.bytes, bytes.size), name, pid);
}

static void say(struct profile *group, const char *name, int pid, const char *text) {
    struct profile *member = empty();
    profile_add_comment(member, "%s", text);
    send(group, member, name, pid);
}

TEST(test_libraries_are_listed_once_whichever_processes_have_them) {
    struct profile *group = empty();
    for (int pid = 0; pid < 3; pid++) {
        struct profile *member = empty();
        for (int library = 4 * pid; library < 4 * pid + 8; library++)
            profile_add_comment(member, "lib%d.so" PROFILE_ABOUT " is stripped.", library);
        assert_int_equal(member->comment_count, 1);
        send(group, member, "app", pid);
    }
    assert_int_equal(group->comment_count, 1);
    assert_string_equal(
        group->comments[0],
        "lib0.so is stripped. Likewise: lib1.so, lib2.so, lib3.so, lib4.so and 11 more.");
}

TEST(test_one_subject_reads_as_a_sentence_and_two_as_a_list) {
    struct profile *profile = empty();
    profile_add_comment(profile, "process 1 (a)" PROFILE_ABOUT " did not answer");
    assert_string_equal(profile->comments[0], "process 1 (a) did not answer");
    profile_add_comment(profile, "process 2 (a)" PROFILE_ABOUT " did not answer");
    assert_string_equal(profile->comments[0],
                        "process 1 (a) did not answer. Likewise: process 2 (a).");
}

TEST(test_of_comments_that_differ_in_figures_the_largest_is_quoted) {
    struct profile *group = empty();
    say(group, "master", 1, "99 MiB of 500 is missing after 2m3s.");
    say(group, "worker", 2, "276 MiB of 280 is missing after 5s.");
    say(group, "worker", 3, "100 MiB of 900 is missing after 5s.");
    say(group, "worker", 3, "100 MiB of 900 is free after 5s.");
    assert_int_equal(group->comment_count, 2);
    assert_string_equal(group->comments[0], "worker (pid 2): 276 MiB of 280 is missing after 5s. "
                                            "Likewise in 2 more processes.");
    assert_string_equal(group->comments[1], "worker: 100 MiB of 900 is free after 5s.");
}

TEST(test_equal_comments_list_their_programs_and_hidden_ones_stay_hidden) {
    struct profile *group = empty();
    for (int pid = 0; pid < 2 * PROFILE_MAX_COMMENTS; pid++) {
        char hidden[32];
        snprintf(hidden, sizeof hidden, "# at %d", pid);
        say(group, pid % 2 ? "sh" : "make", pid, "Sampling is off.");
        say(group, "sh", pid, hidden);
    }
    assert_int_equal(group->comment_count, 2);
    assert_string_equal(group->comments[0], "make: Sampling is off. Likewise: sh.");
    assert_string_equal(group->comments[1], "# at 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_libraries_are_listed_once_whichever_processes_have_them),
        SUPPLY_TEST(test_one_subject_reads_as_a_sentence_and_two_as_a_list),
        SUPPLY_TEST(test_of_comments_that_differ_in_figures_the_largest_is_quoted),
        SUPPLY_TEST(test_equal_comments_list_their_programs_and_hidden_ones_stay_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
