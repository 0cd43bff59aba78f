#include "shim/runtimes/runtimes.h"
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

TEST(test_each_runtime_splits_the_names_that_it_writes_in_a_perf_map) {
    struct function_description function;
    assert_true(runtimes_split_perf_map_name("JS:*get size /my app/main.js:12:3", &function));
    assert_string_equal(function.name, "get size");
    assert_string_equal(function.file, "/my app/main.js");
    assert_int_equal(function.line, 12);
    assert_true(runtimes_split_perf_map_name("JS:~ file:///app/main.mjs:7:1", &function));
    assert_string_equal(function.name, "(anonymous) (main.mjs:7:1)");
    assert_true(runtimes_split_perf_map_name("py::Index.add:/app/main.py", &function));
    assert_string_equal(function.name, "py::Index.add");
    assert_string_equal(function.file, "/app/main.py");
    assert_false(runtimes_split_perf_map_name("void Main.run(int)", &function));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_outlasts_passes_that_come_back_to_back_and_then_needs_a_stack),
        cmocka_unit_test(test_each_runtime_splits_the_names_that_it_writes_in_a_perf_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
