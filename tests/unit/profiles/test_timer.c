#include "shim/base/clock.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/cpu/timer.h"
#include "tests/unit/support/plain_test.h"

static void allow_timers(void) {
    assert_true(timer_review_limit() > 0);
    assert_false(timer_is_at_limit());
}

TEST(test_a_child_makes_no_timer_on_what_its_parent_was_allowed) {
    allow_timers();
    timer_after_fork(false);
    assert_true(timer_is_at_limit());
}

TEST(test_what_a_review_allowed_ends_with_the_sampling) {
    struct sampler_recording *recording = sampling_begin(NULL, SECOND, SAMPLING_NOW);
    assert_false(timer_is_at_limit());
    sampling_end(recording);
    assert_true(timer_is_at_limit());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_child_makes_no_timer_on_what_its_parent_was_allowed),
        cmocka_unit_test(test_what_a_review_allowed_ends_with_the_sampling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
