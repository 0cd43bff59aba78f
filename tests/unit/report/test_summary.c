#include "shim/report/summary.h"
#include "shim/report/summary_rows.h"
#include "shim/support/utf8.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

static const char *repeated(const char *part, int count) {
    struct buffer text = {.allocator = &supply.allocator};
    while (count-- > 0)
        buffer_append_text(&text, part);
    return buffer_text(&text);
}

static const char *numbered(const char *text, size_t number) {
    struct buffer name = {.allocator = &supply.allocator};
    buffer_format(&name, "%zu%s", number, text);
    return buffer_text(&name);
}

static void fill(struct summary *summary, const char *text) {
    const char *more = repeated("m", 90);
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_DELAY);
    for (size_t i = 0; profile && i < 20; i++) {
        uint32_t location = example_location(profile, i + 1, numbered(text, i));
        profile_add_sample(profile,
                           &(struct profile_sample){&location, 1, .values = {1, INT64_MAX / 32}});
    }
    *summary = (struct summary){text, .table_end = {text, more}};
    for (size_t i = 0; i < 20; i++) {
        summary_add_finding(summary, numbered(text, i), more);
        summary_add_note(summary, numbered(text, i), more);
        summary->figures[i % SUMMARY_MAX_FIGURES] = (struct summary_figure){text, text};
        summary->sections[i % SUMMARY_MAX_SECTIONS] =
            (struct summary_section){text, profile, 1, more};
        for (size_t cell = 0; cell < SUMMARY_MAX_CELLS; cell++)
            summary->table[i % SUMMARY_MAX_ROWS][cell] = text;
    }
}

static void test_the_fullest_summary_fits_the_screen(void **state) {
    (void)state;
    static const char *const parts[] = {"x", "word ", " ", "界", "\033[2J\n", "\xff", "a<b(c::"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        struct summary summary;
        fill(&summary, repeated(parts[i], 400));
        buffer_resize(&out, 0);
        summary_write(&out, &summary);
        int lines = 0, width = 0;
        for (const char *next = out.bytes; *next;) {
            uint32_t code = utf8_next(&next).code;
            assert_true(code == '\n' || code >= ' ');
            lines += code == '\n';
            width = code == '\n' ? 0 : width + 1 + (code == 0x754c);
            assert_in_range(width, 0, SUMMARY_WIDTH);
        }
        assert_in_range(lines, 30, SUMMARY_LINES);
        assert_non_null(strstr(out.bytes, "more did not fit"));
    }
}

static void test_a_name_is_shortened_by_its_least_telling_parts(void **state) {
    (void)state;
    static const struct {
        size_t most;
        const char *name;
    } forms[] = {
        {99, "outer::space::Map<Key<int, long>, Value>::find(Key<int, long> const&, bool)"},
        {60, "outer::space::Map<…>::find(Key<…> const&, bool)"},
        {40, "outer::space::Map<…>::find(…)"},
        {28, "…Map<…>::find(…)"},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        assert_string_equal(summary_rows_shorten(&supply.allocator, forms->name, forms[i].most),
                            forms[i].name);
}

// Each frame is a module's path and a function's name, innermost first.
static struct summary_row row_of(const char *const *frames) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    uint32_t locations[8];
    size_t depth = 0;
    for (; *frames; frames += 2, depth++) {
        struct profile_mapping mapping = {.path = frames[0], .build_id = ""};
        struct profile_line line = {frames[1], frames[1], .file = ""};
        locations[depth] = profile_add_location(
            profile, &(struct profile_location){profile_add_mapping(profile, &mapping), depth + 1,
                                                .lines = &line, 1});
    }
    profile_add_sample(profile, &(struct profile_sample){locations, depth, .values = {1}});
    return summary_rows_find(profile, 0).rows[0];
}

#define ROW_OF(...) row_of((const char *const[]){__VA_ARGS__, NULL})
#define LIBC "/lib/libc.so.6"

static void test_a_sample_goes_to_the_nearest_function_that_tells_something(void **state) {
    (void)state;
    struct summary_row row =
        ROW_OF(LIBC, "_int_malloc", LIBC, "malloc", "/app", "parse", "/app", "main");
    assert_string_equal(row.name, "parse");
    assert_string_equal(row.callee, "malloc");
    row = ROW_OF("/libz.so.1", "libz.so.1+0x10", "/libz.so.1", "deflate", "/app", "main");
    assert_string_equal(row.name, "deflate");
    assert_string_equal(row.callee, "libz.so.1");
    assert_string_equal(ROW_OF("/app", "app+0x10", "/app", "main").name, "app+0x10");
    assert_string_equal(ROW_OF("/app", "app+0x10", "/libevent.so", "event_loop").name, "app+0x10");
    assert_string_equal(ROW_OF(LIBC, "memcpy", LIBC, "start_thread").name, "memcpy");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_the_fullest_summary_fits_the_screen),
        SUPPLY_TEST(test_a_name_is_shortened_by_its_least_telling_parts),
        SUPPLY_TEST(test_a_sample_goes_to_the_nearest_function_that_tells_something),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
