// The readers of CPython's strings, line tables and frames, with the layout of each version.
#include "tests/unit/support/fake_python.h"
#include "tests/unit/support/fake_walk.h"
#include "tests/unit/support/plain_test.h"

#define FOR_EACH_LAYOUT(layout)                                                                    \
    for (const struct python_layout *(layout) = fake_python_layouts;                               \
         (layout) < fake_python_layouts + COUNT_OF(fake_python_layouts) &&                         \
         (fake_python_start(layout), true);                                                        \
         (layout)++)

static const char *read_string(uintptr_t string) {
    struct runtime_walk walk = fake_walk_start();
    const char *text =
        fake_walk_name(&walk.peek, python_objects_string_at(&walk.peek, (uintptr_t)&string));
    fake_walk_finish(&walk);
    return text;
}

TEST(test_strings_of_each_width_become_utf8) {
    FOR_EACH_LAYOUT(layout) {
        assert_string_equal(read_string(fake_python_ascii("Shape.area")), "Shape.area");
        assert_string_equal(read_string(fake_python_string("gr\xf6\xdf", 4, 1, false)), "größ");
        assert_string_equal(read_string(fake_python_string(u"関数", 2, 2, false)), "関数");
        assert_string_equal(read_string(fake_python_string(U"a𠮷", 2, 4, false)), "a𠮷");
        const uint32_t invalid[] = {0, 0xd800, 'x', 0x110000};
        assert_string_equal(read_string(fake_python_string(invalid, 4, 4, false)),
                            "\ufffd\ufffdx\ufffd");
    }
}

TEST(test_only_a_string_or_a_subclass_is_read_as_one) {
    FOR_EACH_LAYOUT(layout) {
        uintptr_t string = fake_python_ascii("text"), type = fake_python_allocate(1024);
        FAKE_PYTHON_SET(uintptr_t, string, object_type, type);
        assert_string_equal(read_string(string), "");
        FAKE_PYTHON_SET(uintptr_t, type, type_flags, 1 << 28);
        assert_string_equal(read_string(string), "text");
        assert_string_equal(read_string(fake_python_string("abc", 1, 3, false)), "");
        assert_string_equal(read_string((uintptr_t)1 << 46), "");
    }
}

// What 3.9, 3.10 and 3.11 make of one function, whose lines jump far ahead and go back. The starts
// of its lines are as dis.findlinestarts gives them.
#define BYTES(text) text, sizeof(text) - 1
static const struct {
    const char *table;
    size_t size;
    struct {
        int offset, line;
    } starts[8];
} compiled[] = {
    {BYTES("\x00\x01\x04\x7f\x00\x7f\x00\x2f\x02\x01\x02\xff\x04\x02\x08\x01\x0a\x01"),
     {{0, 2}, {4, 303}, {6, 304}, {8, 303}, {12, 305}, {20, 306}, {30, 307}, {32, 307}}},
    {BYTES("\x04\x01\x00\x7f\x00\x7f\x02\x2f\x02\x01\x04\xff\x08\x02\x0a\x01\x04\x01"),
     {{0, 2}, {4, 303}, {6, 304}, {8, 303}, {12, 305}, {20, 306}, {30, 307}, {32, 307}}},
    {BYTES("\x80\x00\xd8\x03\x04\x80\x11\xf0\x5a\x09\x00\x05\x06\xd8\x02\x03\xf1\x03\x01\x05\x04"
           "\x80\x11\xe0\x0a\x0b\xf0\x00\x01\x02\x07\xf0\x00\x01\x02\x07\x80\x51\xd8\x02\x03\x80"
           "\x51\x81\x24\x80\x21\x80\x21\xd8\x08\x09\x80\x18"),
     {{0, 1}, {2, 2}, {6, 303}, {8, 304}, {10, 303}, {16, 305}, {24, 306}, {36, 307}}},
};

TEST(test_each_instruction_has_the_line_that_the_interpreter_gives) {
    FOR_EACH_LAYOUT(layout) {
        __auto_type known = &compiled[layout->minor < 11 ? layout->minor - 9 : 2];
        uintptr_t code = fake_python_code(fake_python_ascii("f"), 1, known->table, known->size);
        for (int offset = 0, start = 0; start < 7; offset += 2) {
            start += offset == known->starts[start + 1].offset;
            struct peek peek = {.span = UINTPTR_MAX};
            assert_int_equal(fake_python_line(&peek, fake_python_frame(code, offset, 0), code, 100),
                             known->starts[start].line);
        }
    }
}

// Each line is six bytes of code. In 3.9 a step comes after its range, and later before it.
TEST(test_a_long_table_is_read_a_part_at_a_time_and_then_from_checkpoints) {
    enum { LINES = 100000, CODE_SIZE = 6, ALLOWANCE = 20000, ONE_GAP = 1500 };
    static uint8_t table[LINES][2];
    FOR_EACH_LAYOUT(layout) {
        for (size_t i = 0; i < LINES; i++)
            memcpy(table[i], layout->minor < 11 ? "\x06\x01" : "\xda\x00", 2);
        uintptr_t code = fake_python_code(fake_python_ascii("f"), 1, table, sizeof table);
        struct peek peek = {.span = UINTPTR_MAX};
        uintptr_t last = fake_python_frame(code, (LINES - 1) * CODE_SIZE, 0);
        int calls = 1;
        while (!fake_python_line(&peek, last, code, ALLOWANCE) && calls < 100)
            calls++;
        assert_in_range(calls, sizeof table / ALLOWANCE, sizeof table / ALLOWANCE + 2);
        for (int offset = 0; offset < LINES * CODE_SIZE; offset += 4094 + offset / 4096 % 3 * 2)
            assert_int_equal(
                fake_python_line(&peek, fake_python_frame(code, offset, 0), code, 4 * ONE_GAP),
                offset / CODE_SIZE + 1 + (layout->minor > 9));
        assert_int_equal(fake_python_line(&peek, last, code, 4 * ONE_GAP),
                         LINES + (layout->minor > 9));
    }
}

// Two calls of the evaluator. Their native frames end 1 KiB and 2 KiB into `stack`.
static uintptr_t thread_state, stack;
static int is_finalizing;
enum { EVALUATOR = 0x100000, NATIVE_FRAME = 1024 };

static void *get_thread_state(void) {
    return (void *)thread_state;
}

static int get_is_finalizing(void) {
    return is_finalizing;
}

static uintptr_t call(const char *name, int line, uintptr_t caller) {
    return fake_python_frame(fake_python_code(fake_python_ascii(name), line, "", 0), 0, caller);
}

// Calls a function from native code, by an evaluator that keeps its record at `on_stack`.
static uintptr_t evaluate(const char *name, int line, uintptr_t caller, uintptr_t on_stack) {
    const struct python_layout *layout = python.layout;
    uintptr_t record = call(name, line, layout->frame_owner ? on_stack : caller);
    if (layout->frame_owner) {
        FAKE_PYTHON_SET(uint8_t, on_stack, frame_owner, layout->first_entry_owner);
        FAKE_PYTHON_SET(uintptr_t, on_stack, frame_previous, caller);
    } else if (layout->state_c_frame) {
        FAKE_PYTHON_SET(uintptr_t, on_stack, c_frame_previous, on_stack + NATIVE_FRAME);
    }
    if (layout->frame_is_entry)
        FAKE_PYTHON_SET(uint8_t, record, frame_is_entry, 1);
    return record;
}

// Returns the outer frame.
static uintptr_t make_thread(void) {
    const struct python_layout *layout = python.layout;
    python.this_thread_state = get_thread_state;
    python.is_finalizing = get_is_finalizing;
    python.code = python.evaluator[0] = (struct runtime_range){EVALUATOR, 1};
    thread_state = fake_python_allocate(256);
    FAKE_PYTHON_SET(uintptr_t, thread_state, state_interpreter, fake_python_allocate(64));
    stack = fake_python_allocate((size_t)3 * NATIVE_FRAME);
    uintptr_t outer = evaluate("outer", 1, 0, stack + NATIVE_FRAME);
    uintptr_t inner = evaluate("inner", 2, outer, stack);
    uintptr_t c_frame = layout->frame_owner ? fake_python_allocate(64) : stack;
    if (layout->state_c_frame)
        FAKE_PYTHON_SET(uintptr_t, thread_state, state_c_frame, c_frame);
    if (layout->state_frame)
        FAKE_PYTHON_SET(uintptr_t, thread_state, state_frame, inner);
    else
        FAKE_PYTHON_SET(uintptr_t, c_frame, c_frame_frame, inner);
    return outer;
}

// Puts a made-up frame after each native one.
static const char *walk_through(uintptr_t evaluators) {
    struct runtime_walk walk = fake_walk_start();
    walk.is_in_hook = true;
    python_frames_begin(&walk);
    for (uintptr_t i = 1; i <= evaluators; i++) {
        python_frames_add(&walk,
                          &(struct native_frame){EVALUATOR, .caller_sp = stack + i * NATIVE_FRAME});
        frame_ring_put(&walk.ring, FRAME_NOT_SAMPLED);
    }
    python_frames_finish(&walk);
    return fake_walk_finish(&walk);
}

TEST(test_each_evaluator_gets_its_own_frames_and_a_cut_walk_gets_the_rest) {
    FOR_EACH_LAYOUT(layout) {
        make_thread();
        assert_string_equal(walk_through(2),
                            "inner app.py:2, [not sampled], outer app.py:1, [not sampled]");
        assert_string_equal(walk_through(0), "inner app.py:2, outer app.py:1");
    }
}

TEST(test_a_name_is_read_once_and_again_when_other_code_takes_its_address) {
    FOR_EACH_LAYOUT(layout) {
        struct peek peek = {.span = UINTPTR_MAX};
        uintptr_t code = peek_word(&peek, make_thread() + layout->frame_code);
        assert_string_equal(walk_through(0), "inner app.py:2, outer app.py:1");
        memcpy((char *)peek_word(&peek, code + layout->code_name) + layout->string_ascii_data,
               "other", sizeof "other");
        FAKE_PYTHON_SET(int32_t, code, code_first_line, 7);
        assert_string_equal(walk_through(0), "inner app.py:2, outer app.py:1");
        (*fake_python_deallocator_of_code())(code);
        assert_int_equal(python_objects_type_of(&peek, code), 0);
        FAKE_PYTHON_SET(uintptr_t, code, object_type, python.code_type);
        assert_string_equal(walk_through(0), "inner app.py:2, other app.py:7");
        // Another tool takes our deallocator out.
        *fake_python_deallocator_of_code() = fake_python_deallocate;
        FAKE_PYTHON_SET(int32_t, code, code_first_line, 8);
        assert_string_equal(walk_through(0), "inner app.py:2, other app.py:8");
    }
}

TEST(test_a_frame_whose_code_is_not_code_ends_the_stack_and_many_give_a_caveat) {
    assert_null(python_frames_caveat());
    for (int round = 0; round < 2; round++) {
        FOR_EACH_LAYOUT(layout) {
            FAKE_PYTHON_SET(uintptr_t, make_thread(), frame_code, fake_python_ascii("freed"));
            assert_string_equal(walk_through(0), "inner app.py:2, [callers unknown]");
        }
    }
    assert_non_null(python_frames_caveat());
}

TEST(test_a_loop_of_frames_ends) {
    FOR_EACH_LAYOUT(layout) {
        uintptr_t outer = make_thread();
        FAKE_PYTHON_SET(uintptr_t, outer, frame_previous, outer);
        assert_non_null(strstr(walk_through(0), "outer app.py:1, [callers skipped]"));
    }
}

// Each of three interpreters has a state whose frames form a loop.
TEST(test_the_search_of_other_interpreters_frames_has_one_bound_and_counts_as_work) {
    enum { MOST_FRAMES = 1 << 15 };
    FOR_EACH_LAYOUT(layout) {
        if (!layout->frame_owner)
            continue;
        python.interpreter_threads = layout->interpreter_next + (int)sizeof(uintptr_t);
        uintptr_t newest = 0;
        for (int i = 0; i < 3; i++) {
            uintptr_t outer = make_thread();
            FAKE_PYTHON_SET(uintptr_t, outer, frame_previous, outer);
            FAKE_PYTHON_SET(uint8_t, stack, frame_owner, 0);
            uintptr_t interpreter =
                fake_python_allocate((size_t)python.interpreter_threads + sizeof thread_state);
            memcpy((char *)interpreter + python.interpreter_threads, &thread_state,
                   sizeof thread_state);
            FAKE_PYTHON_SET(uintptr_t, interpreter, interpreter_next, newest);
            newest = interpreter;
        }
        FAKE_PYTHON_SET(uintptr_t, python.runtime.start, runtime_interpreters, newest);
        static struct thread thread;
        struct runtime_walk walk = fake_walk_start();
        walk.thread = &thread;
        python_frames_begin(&walk);
        fake_walk_finish(&walk);
        assert_in_range(-walk.work_left, MOST_FRAMES, MOST_FRAMES + 100);
    }
}

TEST(test_another_compilers_code_is_told_from_the_jits_at_any_distance) {
    const uintptr_t trace = UINT64_C(0x7f0000000000), numba = 0x200000;
    python.code = (struct runtime_range){EVALUATOR, 1};
    python_jit_note_code(EVALUATOR, (struct runtime_range){trace, 4096});
    for (uintptr_t distance = 4096; distance < UINT64_C(1) << 36; distance *= 2) {
        assert_false(python_jit_owns(trace - distance));
        python_jit_note_code(numba, (struct runtime_range){trace - distance, 4096});
        assert_true(python_jit_owns(trace));
    }
    python_jit_note_code(numba, (struct runtime_range){trace, 4096});
    assert_false(python_jit_owns(trace));
}

TEST(test_no_frame_is_read_during_shutdown) {
    is_finalizing = 1;
    FOR_EACH_LAYOUT(layout) {
        make_thread();
        assert_string_equal(walk_through(1), "[not sampled]");
    }
    is_finalizing = 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_strings_of_each_width_become_utf8),
        cmocka_unit_test(test_only_a_string_or_a_subclass_is_read_as_one),
        cmocka_unit_test(test_each_instruction_has_the_line_that_the_interpreter_gives),
        cmocka_unit_test(test_a_long_table_is_read_a_part_at_a_time_and_then_from_checkpoints),
        cmocka_unit_test(test_a_name_is_read_once_and_again_when_other_code_takes_its_address),
        cmocka_unit_test(test_each_evaluator_gets_its_own_frames_and_a_cut_walk_gets_the_rest),
        cmocka_unit_test(test_a_frame_whose_code_is_not_code_ends_the_stack_and_many_give_a_caveat),
        cmocka_unit_test(test_a_loop_of_frames_ends),
        cmocka_unit_test(
            test_the_search_of_other_interpreters_frames_has_one_bound_and_counts_as_work),
        cmocka_unit_test(test_another_compilers_code_is_told_from_the_jits_at_any_distance),
        cmocka_unit_test(test_no_frame_is_read_during_shutdown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
