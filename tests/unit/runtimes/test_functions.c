#include "shim/runtimes/functions.h"
#include "tests/unit/support/plain_test.h"

#include <string.h>
#include <unistd.h>

static frame intern(const char *name) {
    struct peek peek = {.span = UINTPTR_MAX};
    return functions_intern(&peek, &(struct function){.name = {(uintptr_t)name, strlen(name), 1}});
}

TEST(test_a_name_outlasts_passes_that_come_back_to_back_and_then_needs_a_stack) {
    char name[16];
    frame stored = intern("stored"), dropped = intern("dropped");
    for (int pass = 0; pass < 3; pass++)
        functions_reclaim(0);
    usleep(250000);
    functions_keep(stored);
    functions_reclaim(0);
    assert_true(functions_copy_name(stored, name, sizeof name));
    assert_string_equal(name, "stored");
    assert_false(functions_copy_name(dropped, name, sizeof name));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_outlasts_passes_that_come_back_to_back_and_then_needs_a_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
