#include "shim/support/sort.h"
#include "tests/unit/support/plain_test.h"

static uint64_t key_at(const void *keys, size_t index) {
    return ((const uint64_t *)keys)[index];
}

TEST(test_a_search_finds_what_a_scan_would) {
    static const uint64_t keys[] = {0, 3, 3, 3, 4, 9, UINT64_MAX};
    static const uint64_t sought[] = {0, 1, 3, 4, 5, 9, 10, UINT64_MAX};
    for (size_t count = 0; count <= sizeof keys / sizeof *keys; count++) {
        for (size_t i = 0; i < sizeof sought / sizeof *sought; i++) {
            size_t index = 0;
            while (index < count && keys[index] < sought[i])
                index++;
            assert_int_equal(sort_first_from(keys, count, sought[i], key_at), index);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_search_finds_what_a_scan_would)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
