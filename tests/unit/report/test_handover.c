#include "shim/report/history/handover.h"

#include "shim/base/clock.h"
#include "tests/unit/support/plain_test.h"

enum { CELLS = 10, STEP = 4 << 20, FULL = 100 << 20 };

// In each second, one stack loses a step and another gains four. The first allocated all that it
// had in the oldest second, with some temporaries.
static double lost_after_filling_with(float temporaries) {
    static struct levels levels = {.cell_count = CELLS, .recorded_cells = CELLS, .count = 2};
    struct levels_cell filler[CELLS + 1] = {0}, leaker[CELLS + 1] = {0};
    for (int i = 0; i < CELLS; i++) {
        levels.ages[i + 1] = (i + 1) * SECOND;
        filler[i].level = (float)(FULL - (CELLS - i) * STEP);
        leaker[i].level = (float)((CELLS - i) * 4 * STEP);
        leaker[i].allocated = 4 * STEP;
    }
    filler[CELLS - 1].allocated = FULL + temporaries;
    levels.stacks[0] = (struct levels_stack){.held = filler->level, .cells = filler};
    levels.stacks[1] = (struct levels_stack){.held = leaker->level, .cells = leaker};
    return handover_find(&levels, CELLS).bytes;
}

TEST(test_what_a_stack_lost_in_the_cell_that_it_filled_counts) {
    assert_int_equal(lost_after_filling_with(0), CELLS * STEP);
}

TEST(test_its_temporaries_do_not) {
    assert_int_equal(lost_after_filling_with(FULL), CELLS * STEP);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_a_stack_lost_in_the_cell_that_it_filled_counts),
        cmocka_unit_test(test_its_temporaries_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
