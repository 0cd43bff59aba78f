#include "encoder/merge.h"
#include "encoder/pprof.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

static void add_process(struct profile *group, uint64_t base, int64_t pid) {
    struct profile_label labels[] = {{"pid", NULL, pid, NULL}, {"process", "app", 0, NULL}};
    struct profile *member = example_profile(group->allocator, base);
    struct merge_options options = {.labels = labels, .label_count = 2, .name = "app"};
    if (member)
        merge_add(group, member, &options);
}

static uint64_t leaf_address(const struct profile *profile, size_t sample) {
    return profile->locations[profile->samples[sample].locations[0] - 1].address;
}

TEST(test_a_member_can_not_choose_its_own_pid) {
    struct profile *group = profile_create(&supply.allocator, &EXAMPLE_DELAY);
    add_process(group, 0x400000, 10);
    assert_int_equal(group->samples[1].label_count, 2);
    assert_int_equal(profile_find_label(&group->samples[1], "pid")->number, 10);
    assert_string_equal(profile_find_label(&group->samples[0], "thread")->text, "worker");
}

TEST(test_processes_share_functions_and_keep_their_addresses_whoever_else_is_there) {
    struct profile *both = profile_create(&supply.allocator, &EXAMPLE_DELAY);
    struct profile *alone = profile_create(&supply.allocator, &EXAMPLE_DELAY);
    add_process(both, 0x400000, 10);
    add_process(both, 0x700000, 11);
    add_process(alone, 0x700000, 11);
    assert_int_equal(example_total(both, 1), 2000);
    assert_int_equal(leaf_address(both, 2), leaf_address(alone, 0));
    assert_ptr_equal(both->locations[both->samples[0].locations[0] - 1].lines[0].name,
                     both->locations[both->samples[2].locations[0] - 1].lines[0].name);
    assert_int_equal(both->mappings[0].start, 0x400000);
    assert_int_equal(both->period, 1);
    assert_int_equal(both->comment_count, 1);
    assert_string_equal(both->comments[0], "app: 2 samples\nwere dropped");
}

TEST(test_other_sample_types_are_refused) {
    struct profile *heap = profile_create(&supply.allocator, &EXAMPLE_HEAP);
    assert_false(merge_add(heap, example_profile(&supply.allocator, 0x400000), NULL));
    assert_int_equal(heap->sample_count, 0);
}

static void merge_and_write(struct allocator *allocator) {
    struct buffer member = {.allocator = allocator};
    struct profile *group = profile_create(allocator, &EXAMPLE_DELAY);
    if (!group)
        return;
    add_process(group, 0x400000, 10);
    add_process(group, 0x700000, 11);
    pprof_write_member(&member, group);
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(merge_and_write) > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_a_member_can_not_choose_its_own_pid),
        SUPPLY_TEST(test_processes_share_functions_and_keep_their_addresses_whoever_else_is_there),
        SUPPLY_TEST(test_other_sample_types_are_refused),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
