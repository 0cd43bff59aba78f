// How well folding estimates the size of the file.
#include "shim/report/fold.h"

#include "encoder/pprof.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "tests/unit/support/plain_test.h"

enum { STACKS = 4000, DEPTH = 100, FIRST_ADDRESS = 0x10000, MOST_BYTES = 256 * KIB };

static struct counters table = COUNTERS_TABLE();
static const struct profile_shape shape = {
    {{"contentions", "count"}, {"delay", "nanoseconds"}}, 2, {"contentions", "count"}, NULL};
static const struct report_kind kind = {"test", .shape = &shape, .table = &table,
                                        .read = snapshot_read_plainly};

// As in a compiler, most frames are the same in every stack, and so have short numbers in the file.
TEST(test_deep_stacks_fill_most_of_the_limit) {
    frame frames[DEPTH];
    for (size_t i = 1; i < DEPTH; i++)
        frames[i] = FIRST_ADDRESS + STACKS + i;
    for (size_t number = 0; number < STACKS; number++) {
        frames[0] = FIRST_ADDRESS + number;
        stack_id stack = stacks_intern(frames, DEPTH);
        counters_record(&table, stack, (struct counters_label){{0}}, 1, 1000);
        stacks_release(stack);
    }
    struct arena arena;
    arena_start(&arena);
    struct report *report = report_take(&kind, &(struct report_request){.arena = &arena});
    struct buffer out = {.allocator = &arena.allocator};
    pprof_write_member(
        &out, fold_report(report, (struct fold_options){.limits = {STACKS, .bytes = MOST_BYTES}}));
    assert_in_range(out.size, MOST_BYTES / 5 * 4, MOST_BYTES);
    arena_release(&arena);
}

int main(void) {
    self_start();
    loader_start();
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_deep_stacks_fill_most_of_the_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
