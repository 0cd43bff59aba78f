#include "shim/profiles/memory/range_tree.h"

#include "shim/profiles/store/counters.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ADDRESSES = 200, ROWS = 3, STEPS = 100000 };

// The model: what each address holds. A serial of 0 is nothing.
static struct cell {
    uint64_t serial;
    struct counters_row *row;
} cells[ADDRESSES];

static struct counters_row rows[ROWS];
static struct range_tree tree;
static int64_t observed_count, observed_size;
static unsigned seed;

static void observe(const struct range *range, int sign) {
    observed_count += sign;
    observed_size += sign * (int64_t)(range->end - range->start);
}

static int start(void **state) {
    (void)state;
    tree = (struct range_tree)RANGE_TREE(observe);
    memset(cells, 0, sizeof cells);
    observed_count = observed_size = 0;
    return 0;
}

static int end(void **state) {
    (void)state;
    pages_fail_after(-1);
    slots_destroy(&tree.nodes);
    return 0;
}

static size_t below(size_t limit) {
    return (size_t)rand_r(&seed) * limit / ((size_t)RAND_MAX + 1);
}

static bool is_same(struct cell left, struct cell right) {
    return left.serial == right.serial && left.row == right.row;
}

// Each run of equal cells must be one range.
static void assert_matches_model(void) {
    int64_t count = 0, size = 0;
    uintptr_t searched = 0;
    for (uintptr_t first = 0, last = 0; first < ADDRESSES; first = last) {
        while (last < ADDRESSES && is_same(cells[first], cells[last]))
            last++;
        if (!cells[first].serial)
            continue;
        const struct range *range = range_tree_next(&tree, searched + below(last - searched));
        assert_non_null(range);
        assert_int_equal(range->start, first);
        assert_int_equal(range->end, last);
        assert_true(is_same(cells[first], (struct cell){range->serial, range->row}));
        searched = last;
        count++;
        size += (int64_t)(last - first);
    }
    assert_null(range_tree_next(&tree, searched));
    assert_int_equal(observed_count, count);
    assert_int_equal(observed_size, size);
}

static void test_random_changes_leave_what_a_plain_array_would(void **state) {
    (void)state;
    for (uint64_t step = 0, serial = 1; step < STEPS; step++) {
        uintptr_t first = below(ADDRESSES), left = ADDRESSES - first;
        uintptr_t last = first + 1 + below(below(20) == 0 || left < 8 ? left : 8);
        if (below(3) == 0) {
            uint64_t newest = below(2) ? serial : serial - below(serial < 40 ? serial : 40);
            assert_true(range_tree_remove(&tree, first, last, newest));
            for (uintptr_t i = first; i < last; i++)
                if (cells[i].serial <= newest)
                    cells[i] = (struct cell){0};
        } else {
            bool is_change = below(2) && cells[first].serial;
            struct cell cell = {is_change ? cells[first].serial : ++serial, &rows[below(ROWS)]};
            assert_true(
                range_tree_put(&tree, (struct range){first, last, cell.serial, 0, cell.row}));
            for (uintptr_t i = first; i < last; i++)
                cells[i] = cell;
        }
        assert_matches_model();
    }
}

static void test_an_empty_range_cuts_nothing(void **state) {
    (void)state;
    assert_true(range_tree_put(&tree, (struct range){10, 20, .serial = 1}));
    assert_true(range_tree_remove(&tree, 15, 15, 1));
    assert_int_equal(observed_count, 1);
}

// The kernel hands out addresses in order, which would make a list of a plain search tree.
static void test_many_spans_in_order_are_kept_and_their_memory_is_reused(void **state) {
    (void)state;
    enum { MANY = 200000 };
    for (int round = 0; round < 2; round++) {
        for (uintptr_t i = MANY; i > 0; i--)
            assert_true(range_tree_put(&tree, (struct range){i, i + 1, .serial = i}));
        assert_int_equal(observed_count, MANY);
        assert_true(range_tree_remove(&tree, 0, UINTPTR_MAX, UINT64_MAX));
        assert_int_equal(observed_size, 0);
    }
    assert_int_equal(tree.nodes.count, MANY);
}

static void test_without_memory_a_span_is_lost_and_none_is_wrong(void **state) {
    (void)state;
    assert_true(range_tree_put(&tree, (struct range){0, 100, .serial = 1}));
    pages_fail_after(0);
    for (uintptr_t i = 100; range_tree_put(&tree, (struct range){i, i + 1, .serial = i});)
        i++;
    int64_t size = observed_size;
    assert_false(range_tree_remove(&tree, 40, 60, UINT64_MAX));
    assert_int_equal(range_tree_next(&tree, 0)->end, 40);
    assert_int_equal(range_tree_next(&tree, 40)->start, 100);
    assert_int_equal(observed_size, size - 60);
}

#define SPANS_TEST(name) cmocka_unit_test_setup_teardown(name, start, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        SPANS_TEST(test_random_changes_leave_what_a_plain_array_would),
        SPANS_TEST(test_an_empty_range_cuts_nothing),
        SPANS_TEST(test_many_spans_in_order_are_kept_and_their_memory_is_reused),
        SPANS_TEST(test_without_memory_a_span_is_lost_and_none_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
