#include "shim/report/history/handover.h"

#include "shim/base/clock.h"
#include "tests/unit/support/plain_test.h"

enum { CELLS = 10, STEP = 4 << 20, FULL = 100 << 20 };

static struct levels levels = {.cell_count = CELLS, .recorded_cells = CELLS, .count = 2};
static struct levels_cell filler[CELLS + 1], other[CELLS + 1];

// One stack allocates all that it has in the oldest second, and loses a step in each. The other
// gains so many steps in each.
static void play(int steps) {
    for (int i = 0; i < CELLS; i++) {
        levels.ages[i + 1] = (i + 1) * SECOND;
        filler[i] = (struct levels_cell){.level = (float)(FULL - (CELLS - i) * STEP)};
        other[i] = (struct levels_cell){.level = (float)((CELLS - i) * steps * STEP),
                                        .allocated = (float)(steps * STEP)};
    }
    filler[CELLS - 1].allocated = (float)FULL;
    levels.stacks[0] =
        (struct levels_stack){.held = filler->level, .block_size = 1, .cells = filler};
    levels.stacks[1] = (struct levels_stack){.held = other->level, .block_size = 1, .cells = other};
}

TEST(test_what_a_stack_lost_in_the_cell_that_it_filled_counts_but_not_its_temporaries) {
    play(4);
    assert_int_equal(handover_find(&levels, CELLS).bytes, CELLS * STEP);
    filler[CELLS - 1].allocated += (float)FULL;
    assert_int_equal(handover_find(&levels, CELLS).bytes, CELLS * STEP);
}

TEST(test_an_heir_may_have_just_lost_a_little) {
    play(1);
    levels.ages[1] = SECOND / 2;
    other[1] = (struct levels_cell){.level = other[0].level + (2 << 20), .allocated = 4 * STEP};
    other[0].allocated = 0;
    assert_ptr_equal(handover_find(&levels, CELLS).heir, &levels.stacks[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            test_what_a_stack_lost_in_the_cell_that_it_filled_counts_but_not_its_temporaries),
        cmocka_unit_test(test_an_heir_may_have_just_lost_a_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
