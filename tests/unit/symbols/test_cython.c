#include "shim/symbols/cython.h"
#include "tests/unit/support/plain_test.h"

#include <stdio.h>

static void assert_named(const char *symbol, const char *module, const char *expected) {
    char name[TEXT_SIZE];
    snprintf(name, sizeof name, "%s", symbol);
    cython_demangle(name, module);
    assert_string_equal(name, expected);
}

// As Cython 0.29 and 3 write them.
static const struct {
    const char *symbol, *name;
} examples[] = {
    {"__pyx_pw_3pkg_6my_mod_1plain", "pkg.my_mod.plain"},
    {"__pyx_pf_3pkg_6my_mod_plain", "pkg.my_mod.plain"},
    {"__pyx_pf_3pkg_6my_mod_2_private", "pkg.my_mod._private"},
    {"__pyx_pf_3pkg_6my_mod_4read_all", "pkg.my_mod.read_all"},
    {"__pyx_pw_3pkg_6my_mod_5Shape_3get_area", "pkg.my_mod.Shape.get_area"},
    {"__pyx_pf_3pkg_6my_mod_5Shape_area", "pkg.my_mod.Shape.area"},
    {"__pyx_pf_3pkg_6my_mod_6cursor___init__", "pkg.my_mod.cursor.__init__"},
    {"__pyx_pw_3pkg_6my_mod_5outer_5inner_1innermost", "pkg.my_mod.outer.inner.innermost"},
    {"__pyx_f_3pkg_6my_mod_6cursor_fetch", "pkg.my_mod.cursor.fetch"},
    {"__pyx_f_3pkg_6my_mod_5Shape__hidden", "pkg.my_mod.Shape._hidden"},
    {"__pyx_f_5numpy_import_array", "numpy.import_array"},
    {"__pyx_gb_3pkg_6my_mod_5outer_5generator5", "pkg.my_mod.outer.generator5"},
    {"__pyx_fuse_0_1__pyx_f_3pkg_6my_mod_total", "pkg.my_mod.total"},
    {"__pyx_fuse_1__pyx_pw_3pkg_6my_mod_5Shape_26scale", "pkg.my_mod.Shape.scale"},
    {"__pyx_pw_3pkg_6my_mod_34__pyx_fuse_0__pyx_f_3pkg_6my_mod_total", "pkg.my_mod.total"},
    {"__pyx_pw_3pkg_6my_mod_5__pyx_fuse_1_0total", "pkg.my_mod.total"},
    {"__pyx_lambda_funcdef_3pkg_6my_mod_lambda3", "pkg.my_mod.lambda3"},
    {"__pyx_pw_3pkg_6my_mod_5Shape_4area___pyx_lambda_funcdef_lambda4",
     "pkg.my_mod.Shape.area.lambda4"},
    {"__pyx_pw_3pkg_6my_mod_5Shape_4side_1__get__", "pkg.my_mod.Shape.side.__get__"},
    {"__pyx_getprop_3pkg_6my_mod_5Shape_side", "pkg.my_mod.Shape.side.__get__"},
    {"__pyx_specialmethod___pyx_pw_3pkg_6my_mod_5Shape_3__len__", "pkg.my_mod.Shape.__len__"},
    {"__pyx_tp_dealloc_3pkg_6my_mod_Shape", "pkg.my_mod.Shape.tp_dealloc"},
    {"__pyx_tp_new_3pkg_6my_mod___pyx_scope_struct_4_walk", "pkg.my_mod.walk.tp_new"},
};

TEST(test_each_kind_of_function_has_its_python_name) {
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        assert_named(examples[i].symbol, "my_mod.cpython-311-x86_64-linux-gnu.so",
                     examples[i].name);
}

TEST(test_the_file_says_which_scope_is_the_module) {
    assert_named("__pyx_pf_3app_4fast_sum", "fast.so", "app.fast.sum");
    assert_named("__pyx_pf_3app_4fast_sum", "app.so", "app.fast_sum");
}

TEST(test_other_names_are_left_alone) {
    static const char *const names[] = {"main",
                                        "__Pyx_PyObject_Call",
                                        "__pyx_pymod_create",
                                        "__pyx_pw_",
                                        "__pyx_f_9app_x",
                                        "__pyx_memview_get_nn___pyx_t_5numpy_uint64_t",
                                        "__pyx_f_3app_",
                                        "__pyx_tp_new___pyx_scope_struct____Pyx_CFunc_3app_int",
                                        "__pyx_f_99999999999999999999999a_b"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_named(names[i], "app.so", names[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_kind_of_function_has_its_python_name),
        cmocka_unit_test(test_the_file_says_which_scope_is_the_module),
        cmocka_unit_test(test_other_names_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
