#include "shim/group/shares.h"
#include "shim/process/self.h"
#include "tests/unit/support/plain_test.h"

enum { PARENT = 100 };

static void grant(struct shares_claim *claims, size_t count, uint64_t rows) {
    struct arena arena;
    arena_start(&arena);
    struct shares_claim **list = ARENA_NEW(&arena, struct shares_claim *, count);
    for (size_t i = 0; i < count; i++)
        list[i] = &claims[i];
    shares_grant_all(&arena.allocator, list, count, (struct fold_limits){rows, .bytes = MIB});
    arena_release(&arena);
    uint64_t granted_rows = 0, granted_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        granted_rows += claims[i].grant.limits.rows;
        granted_bytes += claims[i].grant.limits.bytes;
    }
    assert_in_range(granted_rows, count, rows);
    assert_in_range(granted_bytes, MIB - count, MIB);
}

static struct shares_claim claim(uint64_t identity, uint64_t own_rows, int64_t inherited_bytes) {
    struct shares_claim made = {identity, .demand.rows.own_count = own_rows};
    if (inherited_bytes)
        made.demand.rows.ancestors[0] = (struct inherited_rows){PARENT, inherited_bytes, 10};
    return made;
}

TEST(test_small_processes_keep_every_row_and_large_ones_share_the_rest) {
    struct shares_claim claims[] = {claim(1, 99, 0), claim(2, 5000, 0), claim(3, UINT64_MAX, 0)};
    grant(claims, COUNT_OF(claims), 1000);
    assert_int_equal(claims[0].grant.limits.rows, 100);
    assert_int_equal(claims[1].grant.limits.rows, 450);
    assert_int_equal(claims[2].grant.limits.rows, 450);
}

TEST(test_a_living_parent_shows_its_own_rows) {
    struct shares_claim claims[] = {claim(1, 0, 900), claim(PARENT, 10, 0), claim(2, 0, 900)};
    grant(claims, COUNT_OF(claims), 1000);
    assert_true(claims[0].grant.owned == 0 && claims[2].grant.owned == 0);
}

TEST(test_a_dead_parent_s_rows_go_to_the_one_child_that_has_most_of_them) {
    struct shares_claim claims[] = {claim(1, 0, 500), claim(2, 0, 900), claim(3, 0, 900)};
    grant(claims, COUNT_OF(claims), 1000);
    assert_true(claims[0].grant.owned == 0 && claims[2].grant.owned == 0);
    assert_int_equal(claims[1].grant.owned, 1);
    uint64_t spare = (1000 - (1 + 11 + 1)) / COUNT_OF(claims);
    assert_int_equal(claims[1].grant.limits.rows, 11 + spare);
}

TEST(test_only_forks_are_taken_to_share_names_and_only_this_process_alone_is_not_merged) {
    struct shares_claim claims[] = {claim(self.identity, 1, 0), claim(2, 1, 0), claim(3, 1, 0)};
    claims[2].demand.layout = 1;
    grant(claims, COUNT_OF(claims), 1000);
    assert_int_equal(claims[0].grant.limits.sharers, 2);
    assert_int_equal(claims[2].grant.limits.sharers, 1);
    grant(claims, 1, 1000);
    assert_int_equal(claims[0].grant.limits.sharers, 0);
    grant(claims + 1, 1, 1000);
    assert_int_equal(claims[1].grant.limits.sharers, 1);
}

int main(void) {
    self_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_processes_keep_every_row_and_large_ones_share_the_rest),
        cmocka_unit_test(test_a_living_parent_shows_its_own_rows),
        cmocka_unit_test(test_a_dead_parent_s_rows_go_to_the_one_child_that_has_most_of_them),
        cmocka_unit_test(
            test_only_forks_are_taken_to_share_names_and_only_this_process_alone_is_not_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
