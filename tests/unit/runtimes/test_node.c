// The readers of V8's objects, strings, functions and inlining.
#include "tests/unit/support/fake_v8.h"
#include "tests/unit/support/fake_walk.h"
#include "tests/unit/support/plain_test.h"

enum { CONCATENATED = 1, EXTERNAL = 2, SLICED = 3, THIN = 5, UNCACHED = 16 };

static struct v8_object read_object(uintptr_t word) {
    struct runtime_walk walk = fake_walk_start();
    struct v8_object object = v8_object_at(&walk.peek, (uintptr_t)&word);
    fake_walk_finish(&walk);
    assert_false(walk.peek.has_failed);
    return object;
}

TEST(test_an_object_is_found_through_a_weak_pointer_and_after_it_has_moved) {
    fake_v8_start(11);
    uintptr_t object = FAKE_V8_OBJECT(FAKE_V8_ARRAY, 0), old = FAKE_V8_OBJECT(FAKE_V8_ARRAY, 0);
    fake_v8_words(old)[0] = object - 1;
    const uintptr_t pointers[] = {object, object | 2, old};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        assert_int_equal(read_object(pointers[i]).address, object - 1);
        assert_int_equal(read_object(pointers[i]).type, FAKE_V8_ARRAY);
    }
}

TEST(test_a_word_that_leads_to_no_map_is_not_an_object) {
    fake_v8_start(11);
    uintptr_t object = FAKE_V8_OBJECT(FAKE_V8_ARRAY, 0);
    fake_v8_words(object)[0] = fake_v8_string("not a map");
    assert_int_equal(read_object(object).address, 0);
    assert_int_equal(read_object(fake_v8_integer(7)).address, 0);
    assert_int_equal(read_object(((uintptr_t)1 << 46) + 1).address, 0);
}

static const char *read_string(uintptr_t string) {
    struct runtime_walk walk = fake_walk_start();
    const char *text = fake_walk_name(&walk.peek, v8_string_at(&walk.peek, (uintptr_t)&string));
    fake_walk_finish(&walk);
    return text;
}

static uintptr_t indirect(int form, int length, uintptr_t first, uintptr_t second) {
    return FAKE_V8_OBJECT(FAKE_V8_ONE_BYTE | form, fake_v8_integer(length), first, second);
}

TEST(test_a_string_in_one_piece_is_read_in_every_form) {
    fake_v8_start(11);
    uintptr_t flat = fake_v8_string("a handler");
    assert_string_equal(read_string(flat), "a handler");
    assert_string_equal(read_string(fake_v8_bytes(FAKE_V8_TWO_BYTE, 3, u"関𠮷", 6)), "関𠮷");
    assert_string_equal(read_string(indirect(THIN, 9, flat, 0)), "a handler");
    assert_string_equal(read_string(indirect(CONCATENATED, 9, flat, 0)), "a handler");
    assert_string_equal(read_string(indirect(SLICED, 4, flat, fake_v8_integer(2))), "hand");
    assert_string_equal(read_string(indirect(EXTERNAL, 3, 0, (uintptr_t) "outside")), "out");
}

TEST(test_any_other_string_is_empty) {
    fake_v8_start(11);
    uintptr_t flat = fake_v8_string("a handler"), loop = indirect(THIN, 1, 0, 0);
    fake_v8_words(loop)[2] = loop;
    assert_string_equal(read_string(loop), "");
    assert_string_equal(read_string(indirect(CONCATENATED, 18, flat, flat)), "");
    assert_string_equal(read_string(indirect(SLICED, 4, flat, fake_v8_integer(6))), "");
    assert_string_equal(read_string(indirect(EXTERNAL | UNCACHED, 3, 0, (uintptr_t) "stale")), "");
    assert_string_equal(read_string(fake_v8_bytes(FAKE_V8_ARRAY, 3, "abc", 3)), "");
}

TEST(test_a_function_has_its_own_name_or_the_inferred_one_and_its_first_line) {
    for (int major = 11; major <= 14; major++) {
        fake_v8_start(major);
        struct runtime_walk walk = fake_walk_start();
        v8_functions_add(&walk, fake_v8_function("own", "inferred", 0) - 1);
        v8_functions_add(&walk, fake_v8_function("", "inferred", 8) - 1);
        v8_functions_add(&walk, fake_v8_function("", "", 20) - 1);
        assert_string_equal(
            fake_walk_finish(&walk),
            "own app.js:11, inferred app.js:13, (anonymous) (app.js:15:2) app.js:15");
    }
}

TEST(test_a_line_that_is_too_far_to_count_comes_from_the_server_unless_the_source_is_gone) {
    static char source[4 << 20];
    for (int is_gone = 0; is_gone < 2; is_gone++) {
        fake_v8_start(11);
        for (size_t i = 0; i < sizeof source; i++)
            source[i] = (char)(i % 100 == 99 ? '\n' : 'a' + is_gone);
        uintptr_t shared = fake_v8_function(is_gone ? "gone" : "far", "", 4000050);
        fake_v8_words(fake_v8_words(shared)[2])[1] =
            indirect(EXTERNAL, sizeof source, 0, (uintptr_t)source);
        struct runtime_walk walk = fake_walk_start();
        v8_functions_add(&walk, shared - 1);
        assert_string_equal(fake_walk_finish(&walk), is_gone ? "gone app.js:0" : "far app.js:0");
        if (is_gone)
            memset(source, '\n', 100);
        v8_lines_job();
        assert_string_equal(fake_walk_finish(&walk),
                            is_gone ? "gone app.js:0" : "far app.js:40011");
    }
}

TEST(test_a_text_is_measured_in_lines_and_columns_at_every_length_and_width) {
    static const char narrow[] = "ab\n\ncdefghijklmnopqrstu\nvwxyz01\n23";
    static const uint16_t wide[] = u"ab\n\ncdefghijklmnopqrst\x0a0a\nvwxyz01\n23";
    struct peek peek = {.span = UINTPTR_MAX};
    struct text_point expected = {0};
    for (uint32_t length = 0; length < sizeof narrow; length++) {
        struct text_point one =
            host_text_measure(&peek, (struct host_text){(uintptr_t)narrow, length, 1});
        struct text_point two =
            host_text_measure(&peek, (struct host_text){(uintptr_t)wide, length, 2});
        assert_memory_equal(&one, &expected, sizeof expected);
        assert_memory_equal(&two, &expected, sizeof expected);
        expected = text_point_add(
            expected, (struct text_point){narrow[length] == '\n', narrow[length] != '\n'});
    }
}

static uint8_t *put_number(uint8_t *at, size_t number) {
    for (int i = 0; i < 4; i++, number >>= 7)
        *at++ = (uint8_t)((number & 0x7f) | (i < 3 ? 0x80 : 0));
    return at;
}

// Function N, if N is even, is called `fN`.
static struct peek_bytes make_wasm_module(unsigned count) {
    static uint8_t bytes[1 << 20] = "\0asm\1\0\0\0"
                                    "\0\5\4note"
                                    "\0SIZE\4name"
                                    "\1SIZE";
    enum { SECTION = 16, SUBSECTION = 26 };
    uint8_t *at = put_number(bytes + SUBSECTION + 4, count / 2);
    for (unsigned index = 0; index < count; index += 2) {
        at = put_number(at, index);
        *at = (uint8_t)sprintf((char *)at + 1, "f%u", index);
        at += 1 + *at;
    }
    put_number(bytes + SECTION, (size_t)(at - bytes) - SECTION - 4);
    put_number(bytes + SUBSECTION, (size_t)(at - bytes) - SUBSECTION - 4);
    return (struct peek_bytes){(uintptr_t)bytes, (uintptr_t)at};
}

// NULL if the work has run out.
static const char *wasm_name(struct peek_bytes module, uint32_t index, int work) {
    struct runtime_walk walk = fake_walk_start();
    walk.work_left = work;
    struct host_text name;
    const char *text = v8_wasm_names_find(&walk, module, 1, index, &name)
                           ? fake_walk_name(&walk.peek, name)
                           : NULL;
    fake_walk_finish(&walk);
    return text;
}

TEST(test_a_search_for_a_name_in_a_large_wasm_module_goes_on_from_where_others_got) {
    struct peek_bytes module = make_wasm_module(100000);
    int walks = 1;
    while (!wasm_name(module, 99998, 70000) && walks < 100)
        walks++;
    assert_in_range(walks, 2, 4);
    assert_string_equal(wasm_name(module, 99998, 300), "f99998");
    assert_string_equal(wasm_name(module, 6400, 300), "f6400");
    assert_string_equal(wasm_name(module, 0, 300), "f0");
    assert_string_equal(wasm_name(module, 6401, 300), "");
    assert_string_equal(wasm_name(module, 200000, 300), "");
}

static const char *inlined_at(uintptr_t shared, uintptr_t address) {
    struct runtime_walk walk = fake_walk_start();
    v8_inlining_add(&walk, shared - 1, address);
    return fake_walk_finish(&walk);
}

TEST(test_inlined_functions_are_found_by_address_but_only_in_the_function_s_own_code) {
    for (int major = 11; major <= 14; major++) {
        fake_v8_start(major);
        uintptr_t outer = fake_v8_function("outer", "", 0);
        uintptr_t middle = fake_v8_function("middle", "", 4);
        uintptr_t start = fake_v8_code(outer, middle, fake_v8_function("inner", "", 8));
        assert_string_equal(inlined_at(outer, start + 9), "");
        assert_string_equal(inlined_at(outer, start + 10), "middle app.js:12");
        assert_string_equal(inlined_at(outer, start + 29), "inner app.js:13, middle app.js:12");
        assert_string_equal(inlined_at(outer, start + 40), "");
        assert_string_equal(inlined_at(middle, start + 10), "");

        struct runtime_walk again = fake_walk_start();
        v8_inlining_add(&again, outer - 1, start + 29);
        assert_string_equal(fake_walk_finish(&again), "inner app.js:13, middle app.js:12");
        assert_int_equal(again.work_left, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_object_is_found_through_a_weak_pointer_and_after_it_has_moved),
        cmocka_unit_test(test_a_word_that_leads_to_no_map_is_not_an_object),
        cmocka_unit_test(test_a_string_in_one_piece_is_read_in_every_form),
        cmocka_unit_test(test_any_other_string_is_empty),
        cmocka_unit_test(test_a_function_has_its_own_name_or_the_inferred_one_and_its_first_line),
        cmocka_unit_test(
            test_a_line_that_is_too_far_to_count_comes_from_the_server_unless_the_source_is_gone),
        cmocka_unit_test(
            test_inlined_functions_are_found_by_address_but_only_in_the_function_s_own_code),
        cmocka_unit_test(test_a_text_is_measured_in_lines_and_columns_at_every_length_and_width),
        cmocka_unit_test(
            test_a_search_for_a_name_in_a_large_wasm_module_goes_on_from_where_others_got),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
