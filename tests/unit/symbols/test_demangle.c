#include "shim/symbols/demangle.h"

#include "shim/base/io/task.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static const struct {
    const char *symbol, *name;
} examples[] = {
    {"malloc", "malloc"},
    {"dictFind.part.0.cold", "dictFind"},
    {"parse.constprop.0.isra.0", "parse"},
    {"main.coldStart", "main.coldStart"},
    {"net/http.(*conn).serve", "net/http.(*conn).serve"},
    {"_Znwm@plt", "operator new@plt"},
    {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"},
    {"_ZN12_GLOBAL__N_14workEv.cold", "(anonymous namespace)::work"},
    {"_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc", "std::operator<<"},
    {"_ZN3boxIiEltIlEEbT_", "box<int>::operator< <long>"},
    {"_ZN3boxIiErsEi", "box<int>::operator>>"},
    {"_ZN3boxIiEptEv", "box<int>::operator->"},
    {"_ZN3boxIiEssERKS0_", "box<int>::operator<=>"},
    {"_ZN3boxIiEclIlEEvT_", "box<int>::operator()<long>"},
    {"_ZN3boxIXgtLi1ELi2EEE4sizeEv", "box<((1)>(2))>::size"},
    {"_ZZN6shapes7measureEiENKUliE_clEi", "shapes::measure()::{lambda(int)#1}::operator()"},
    {"_ZThn8_NK3box4sizeEi", "non-virtual thunk to box::size"},
    {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"},
    {"_ZN42_$LT$$RF$T$u20$as$u20$core..fmt..Debug$GT$3fmt17h0123456789abcdefE",
     "<&T as core::fmt::Debug>::fmt"},
    {"_RNvNtCs1234_4core4char8from_u32", "core::char::from_u32"},
    {"_Zbroken", "_Zbroken"},
    {"encode<Json>", "encode<Json>"},
    {"encode<box<int> >", "encode<box<int>>"},
    {"_Z6encodeINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEEvv", "encode<std::string>"},
    {"_Z6encodeISt3mapIllSt4lessIlESaISt4pairIKllEEES7_Evv", "encode<std::map, std::map>"},
    {"_Z6encodeIN20warehouse_management17persistence_layer5OrderENS1_7AddressEEvv",
     "encode<Order, Address>"},
    {"less<than", "less<than"},
    {" <", " <"},
    {" <>", " <>"},
    {"_RNvCs1234_5crate10CFGBuilder", "crate::CFGBuilder"},
    {"_RINvC1a1fFG0_RL1_hRL0_hEuE", "a::f::<for<'a, 'b> fn(&'a u8, &'b u8)>"},
    // It binds 62 to the power of 8 lifetimes.
    {"_RMINvC1a1fFGzzzzzzzz_EuEu", "_RMINvC1a1fFGzzzzzzzz_EuEu"},
    // To spell this, libiberty would allocate from the host.
    {"_RNvCs1234_5crateu7caf_dma", "_RNvCs1234_5crateu7caf_dma"},
};

static void test_names_are_short_and_readable(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        char name[TEXT_SIZE];
        demangle(examples[i].symbol, name);
        assert_string_equal(name, examples[i].name);
    }
}

struct job {
    char symbol[TEXT_SIZE], name[TEXT_SIZE];
};

static void run(void *context) {
    struct job *job = context;
    demangle(job->symbol, job->name);
}

static void demangle_in_task(struct job *job) {
    *job->name = '\0';
    assert_non_null(task_start(run, job));
    while (!*job->name)
        task_turn(&(struct descriptor){0}, 0);
}

static char *repeat(char *end, const char *piece, size_t count) {
    while (count--)
        end = stpcpy(end, piece);
    return end;
}

static void test_a_long_name_is_still_read(void **state) {
    (void)state;
    struct job job;
    stpcpy(repeat(stpcpy(job.symbol, "_ZN3boxI"), "7element", 400), "E4sizeEv");
    demangle_in_task(&job);
    assert_string_equal(job.name, "box::size");
}

static void test_no_depth_of_nesting_overflows_a_task_stack(void **state) {
    (void)state;
    static const struct {
        const char *start, *opening, *middle, *closing, *end;
    } shapes[] = {{"_Z1fI", "P", "i", "", "Evv"},   {"_Z1fI", "1aI", "i", "E", "Evv"},
                  {"_Z1fI", "F", "i", "vE", "Evv"}, {"_Z1fIX", "ng", "Li1E", "", "EEvv"},
                  {"_Z", "Z", "1fv", "E1a", ""},    {"_Z1fI", "S_IE", "", "RT_", "Evv"},
                  {"_RINvC1a1f", "R", "u", "", "E"}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        size_t most = (TEXT_SIZE - 32) / (strlen(shapes[i].opening) + strlen(shapes[i].closing));
        for (size_t depth = most; depth > 0; depth = depth * 3 / 4) {
            struct job job;
            char *end = repeat(stpcpy(job.symbol, shapes[i].start), shapes[i].opening, depth);
            stpcpy(repeat(stpcpy(end, shapes[i].middle), shapes[i].closing, depth), shapes[i].end);
            demangle_in_task(&job);
            assert_true(strchr(job.name, 'f'));
        }
    }
}

static void test_a_name_that_doubles_at_each_step_is_left_as_it_is(void **state) {
    (void)state;
    char symbol[TEXT_SIZE], name[TEXT_SIZE], *end = stpcpy(symbol, "_Z1fI1pIiiE");
    for (const char *digit = "123456789ABCDEFGHI"; *digit; digit++)
        end += sprintf(end, "S0_IS%c_S%c_E", *digit, *digit);
    stpcpy(end, "Evv");
    demangle(symbol, name);
    assert_string_equal(name, symbol);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_are_short_and_readable),
        cmocka_unit_test(test_a_long_name_is_still_read),
        cmocka_unit_test(test_no_depth_of_nesting_overflows_a_task_stack),
        cmocka_unit_test(test_a_name_that_doubles_at_each_step_is_left_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
