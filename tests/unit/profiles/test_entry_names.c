#include "shim/profiles/memory/linked/names.h"
#include "tests/unit/support/plain_test.h"

#include <stdio.h>

// The numbers of the block, the count and the size among its arguments; "" if it is no entry.
static void check(enum names_family family, const char *prefix, const char *name,
                  const char *expected) {
    const struct calls_form *form =
        names_match(&(struct names_prefix){prefix, strlen(prefix), family}, name);
    char found[16] = "";
    if (form)
        snprintf(found, sizeof found, "%d%d%d", form->block, form->count, form->size);
    if (strcmp(found, expected) != 0)
        fail_msg("%s is \"%s\", not \"%s\"", name, found, expected);
}

TEST(test_an_entry_s_name_tells_its_arguments) {
    check(NAMES_JEMALLOC, "_rjem_", "_rjem_rallocx", "102");
    check(NAMES_JEMALLOC, "je_", "je_calloc_with_usize", "012");
    check(NAMES_REDIS, "z", "zcalloc", "001");
    check(NAMES_REDIS, "z", "zcalloc_num", "012");
    check(NAMES_REDIS, "ztry", "ztryrealloc_usable_internal.lto_priv.0", "102");
    check(NAMES_MIMALLOC, "mi_", "mi_reallocarray", "123");
    check(NAMES_MIMALLOC, "mi_", "mi_new_n", "012");
    check(NAMES_MIMALLOC, "mi_", "mi_new_nothrow", "001");
    check(NAMES_TCMALLOC, "tc_", "tc_deletearray_sized_aligned", "100");
    check(NAMES_CXX, "_Z", "_ZnamSt11align_val_tRKSt9nothrow_t12__hot_cold_t", "001");
}

TEST(test_a_compiler_s_copy_is_trusted_only_with_the_block_that_it_frees) {
    check(NAMES_REDIS, "z", "zfree.part.0", "100");
    check(NAMES_REDIS, "z", "zrealloc.isra.0.lto_priv.1", "100");
    check(NAMES_REDIS, "z", "zmalloc.constprop.0", "");
    check(NAMES_REDIS, "z", "zfree.cold", "");
    check(NAMES_HEAP, "mi_heap_", "mi_heap_realloc.part.0", "");
}

TEST(test_a_lookalike_is_no_entry) {
    check(NAMES_JEMALLOC, "je_", "je_malloc_usable_size", "");
    check(NAMES_JEMALLOC, "je_", "je_free_default", "");
    check(NAMES_HEAP, "mi_heap_", "mi_heap_new", "");
    check(NAMES_HEAP, "mi_heap_", "mi_heap_delete", "");
    check(NAMES_MIMALLOC, "mi_", "mi_delete", ""); // MySQL's
    check(NAMES_LIBC, "", "malloc_aligned", "");
    check(NAMES_CXX, "_Z", "_ZnwmPv", ""); // placement new
    check(NAMES_CXX, "_Z", "_ZdlPvS_", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_entry_s_name_tells_its_arguments),
        cmocka_unit_test(test_a_compiler_s_copy_is_trusted_only_with_the_block_that_it_frees),
        cmocka_unit_test(test_a_lookalike_is_no_entry)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
