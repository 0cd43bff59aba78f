#include "shim/server/pages/flame.h"
#include "shim/server/pages/index_page.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

#define MARKUP "'\"><script>{{page.js}}"

static size_t occurrences(const char *part) {
    size_t count = 0;
    for (const char *next = buffer_text(&out); (next = strstr(next, part)); next++)
        count++;
    return count;
}

static void write_index(struct buffer *page, const char *text) {
    const struct index_process processes[] = {
        {12, text, text, 3, 1960000000, 19600000, 3 * MIB / 2, NULL},
        {13, text, .title = "", .failure = text}};
    struct index_page index = {
        .program = text,
        .routes = &(struct index_route){"heap", text, INDEX_SNAPSHOT, true, true, 7},
        .route_count = 1,
        .stalls = &(struct index_stalls){.arena = &(struct arena){.mapped = 0}},
        .processes = processes,
        .process_count = 2,
        .settings =
            (struct index_setting[]){
                {text, true, {{text, processes, 2}}, 1, 0},
                {text, false, {{text, processes, 1}, {"", processes + 1, 1}}, 2, 0}},
        .setting_count = 2,
        .caveats = (struct index_caveat[]){{text, .remedy = REMEDY_MEMORY_REPORT}, {.text = text}},
        .caveat_count = 2,
        .pid = text,
        .process = text,
    };
    index_page_write(page, &index);
}

static void write_flame(struct buffer *page, const char *text) {
    struct profile *profile = example_profile(page->allocator, 0x1000);
    flame_write_head(page, &(struct flame_head){text, .program = text});
    if (!profile)
        return;
    example_location(profile, 1, text);
    profile_add_comment(profile, "%s", text);
    flame_write_profile(page, profile, &(struct flame_view){1, false, text});
}

TEST(test_the_hosts_text_is_neither_markup_nor_a_pattern) {
    write_index(&out, MARKUP);
    write_flame(&out, MARKUP);
    flame_write_error(&out, MARKUP);
    assert_int_equal(occurrences("><script>{{"), 0);
    assert_int_equal(occurrences("const byId"), 2);
}

TEST(test_every_link_carries_the_filters) {
    write_index(&out, "a&b *");
    assert_int_equal(occurrences("href='heap?"), 4);
    assert_int_equal(occurrences("pid=a%26b%20%2A&amp;process=a%26b%20%2A'"), 5);
    assert_int_equal(occurrences("goroutine?debug=2&amp;pid=a%26b"), 1);
}

TEST(test_a_process_has_its_figures_rounded) {
    write_index(&out, "app");
    assert_int_equal(occurrences("<td>3</td><td>2.0 s</td><td>0.02 s, 1.0%</td><td>1.5 MiB</td>"),
                     1);
}

static void write_both(struct allocator *allocator) {
    struct buffer page = {.allocator = allocator};
    write_index(&page, "app");
    write_flame(&page, "app");
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(write_both) > 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_the_hosts_text_is_neither_markup_nor_a_pattern),
        SUPPLY_TEST(test_every_link_carries_the_filters),
        SUPPLY_TEST(test_a_process_has_its_figures_rounded),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
