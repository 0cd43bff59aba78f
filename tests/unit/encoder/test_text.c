#include "encoder/dump.h"
#include "encoder/escape.h"
#include "encoder/folded.h"
#include "encoder/text.h"
#include "shim/support/poisson.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

enum { RATE = 512 << 10 };

#define REPLACED "\xef\xbf\xbd"

static void assert_starts_with(const char *start) {
    buffer_resize(&out, strnlen(buffer_text(&out), strlen(start)));
    assert_string_equal(buffer_text(&out), start);
}

// As the recorder weighs `allocated` samples of `size` bytes, of which `live` remain.
static struct profile *heap(int64_t size, double allocated, double live, double rate) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_HEAP);
    profile->period = RATE;
    uint32_t location = example_location(profile, 0x10, "grow");
    double weight = 1 / poisson_chance((double)size, rate);
    struct profile_sample sample = {
        &location,
        1,
        {(int64_t)(allocated * weight), (int64_t)(allocated * weight * (double)size),
         (int64_t)(live * weight), (int64_t)(live * weight * (double)size)},
        &(struct profile_label){"bytes", NULL, size, "bytes"},
        1};
    profile_add_sample(profile, &sample);
    return profile;
}

TEST(test_the_mutex_form_has_the_largest_delay_first_and_comments_last) {
    text_write(&out, example_profile(&supply.allocator, 0x400000), TEXT_MUTEX);
    assert_string_equal(out.bytes, "--- mutex:\ncycles/second=1000000000\nsampling period=1\n"
                                   "700 1 @ 0x3 0x400111\n"
                                   "# labels: {\"pid\":\"7\"}\n"
                                   "#\t0x2\t[made up]+0x0\t??:0\n"
                                   "#\t0x400110\tmain+0x10\tapp.c:9\n\n"
                                   "300 3 @ 0x400221 0x400111\n"
                                   "# labels: {\"thread\":\"worker\"}\n"
                                   "#\t0x400220\tparse+0x20\tparse.h:4\n"
                                   "#\t0x400220\tserve+0x20\tapp.c:3\n"
                                   "#\t0x400110\tmain+0x10\tapp.c:9\n\n"
                                   "# 2 samples were dropped\n");
}

TEST(test_a_count_without_a_stack_still_has_an_address) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    profile_add_sample(profile, &(struct profile_sample){.values = {4}});
    text_write(&out, profile, TEXT_COUNTS);
    assert_string_equal(out.bytes, "goroutine profile: total 4\n4 @ 0x1\n\n");
}

TEST(test_the_heap_form_has_the_values_that_were_sampled) {
    text_write(&out, heap(64, 5, 2, RATE), TEXT_HEAP);
    assert_starts_with("heap profile: 2: 128 [5: 320] @ heap/1048576\n2: 128 [5: 320] @ 0x11\n#\t");
}

TEST(test_equal_heap_totals_are_made_to_differ) {
    text_write(&out, heap(RATE, 1, 1, RATE), TEXT_HEAP);
    assert_starts_with("heap profile: 1: 524288 [1: 524289] @ heap/1048576\n"
                       "1: 524288 [1: 524288] @");
}

TEST(test_rows_from_another_rate_are_written_scaled) {
    text_write(&out, heap(64, 3, 1, 1), TEXT_HEAP);
    assert_starts_with("heap profile: 1: 64 [3: 192] @ heap/2\n1: 64 [3: 192] @");
}

TEST(test_folded_stacks_are_root_first_and_summed_over_labels_and_addresses) {
    struct profile *profile = example_profile(&supply.allocator, 0x400000);
    struct profile_sample unlabelled = profile->samples[0];
    unlabelled.label_count = 0;
    profile_add_sample(profile, &unlabelled);
    for (uint64_t address = 5; address <= 6; address++) {
        uint32_t location = example_location(profile, address, "a;b\nc");
        profile_add_sample(profile, &(struct profile_sample){&location, 1, {0, 2}, NULL, 0});
    }
    folded_write(&out, profile, 1);
    assert_string_equal(out.bytes, "a:b c 4\nmain;[made up] 700\nmain;serve;parse 600\n");
    buffer_resize(&out, 0);
    folded_write(&out, profile, 0);
    assert_string_equal(out.bytes, "main;[made up] 1\nmain;serve;parse 6\n");
}

static void dump_example(struct buffer *buffer, const char *name) {
    const struct profile_line lines[] = {{name, "", name, 8, 0}, {"main", "", "", 0, 0}};
    const struct profile_location frames[] = {{0, 0, 0x1a, lines, 1}, {0, 0, 0x2, lines + 1, 1}};
    dump_write(buffer, &(struct dump_thread){12, name, "sync.Mutex.Lock", 0x4040, name, 13, true,
                                             NULL, 5, frames, 1, frames + 1, 1});
}

TEST(test_a_dump_reads_as_go_writes_it) {
    dump_example(&out, "db");
    dump_write(&out, &(struct dump_thread){.id = 13, .state = "running"});
    assert_string_equal(
        out.bytes, "goroutine 12 [sync.Mutex.Lock (db) on 0x4040 db held by 13 deadlock, 5 "
                   "minutes]:\ndb(...)\n\tdb:8 +0x1a\ncreated by main in goroutine 1\n\t??:0 +0x2\n"
                   "\ngoroutine 13 [running]:\n[unknown](...)\n\t??:0 +0x0\n");
}

TEST(test_no_name_can_break_a_dump) {
    dump_example(&out, "#,]:\n(x)");
    assert_starts_with("goroutine 12 [sync.Mutex.Lock (#;}: (x)) on 0x4040 #;}: (x) held by 13 "
                       "deadlock, 5 minutes]:\n_#,]: {x}(...)\n\t#,]_ (x):8 +0x1a\n");
}

TEST(test_json_can_not_end_a_string_or_a_script) {
    escape_json(&out, "\"\\</script>&\n\xe2\x80\xa8é\xff");
    assert_string_equal(out.bytes,
                        "\"\\\"\\\\\\u003c/script\\u003e\\u0026\\u000a\\u2028é" REPLACED "\"");
}

TEST(test_html_can_not_open_a_tag_or_end_an_attribute) {
    escape_html(&out, "<a b='c' d=\"&\">\n\x1b");
    assert_string_equal(out.bytes, "&lt;a b=&#39;c&#39; d=&quot;&amp;&quot;&gt;\n ");
}

TEST(test_a_line_has_no_controls_and_no_false_characters) {
    escape_line(&out, "a\r\n\t\x1b\xc2\x85|\xc0\xaf|\xed\xa0\x80|\xf0\x9f\x98\x80|\xe2\x82");
    assert_string_equal(out.bytes, "a     |" REPLACED REPLACED "|" REPLACED REPLACED REPLACED
                                   "|\xf0\x9f\x98\x80|" REPLACED REPLACED);
}

TEST(test_a_line_can_not_reorder_the_text_around_it) {
    escape_line(&out,
                "<\xd8\x9c\xe2\x80\x8e\xe2\x80\x8f\xe2\x80\xaa\xe2\x80\xac\xe2\x80\xae\xe2\x80\xac"
                "\xe2\x81\xa6\xe2\x81\xa9\xc2\x9b\x7f>\xd7\x90");
    assert_string_equal(out.bytes, "<           >\xd7\x90");
}

static void write_every_form(struct allocator *allocator) {
    struct profile *profile = example_profile(allocator, 0x400000);
    for (enum text_form form = TEXT_COUNTS; profile && form <= TEXT_MUTEX; form++)
        text_write(&(struct buffer){.allocator = allocator}, profile, form);
    if (profile)
        folded_write(&(struct buffer){.allocator = allocator}, profile, 0);
    dump_example(&(struct buffer){.allocator = allocator}, "db");
    escape_json(&(struct buffer){.allocator = allocator}, "<>");
    escape_html(&(struct buffer){.allocator = allocator}, "<<<<<<>>>>>>");
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(write_every_form) > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_the_mutex_form_has_the_largest_delay_first_and_comments_last),
        SUPPLY_TEST(test_a_count_without_a_stack_still_has_an_address),
        SUPPLY_TEST(test_the_heap_form_has_the_values_that_were_sampled),
        SUPPLY_TEST(test_equal_heap_totals_are_made_to_differ),
        SUPPLY_TEST(test_rows_from_another_rate_are_written_scaled),
        SUPPLY_TEST(test_folded_stacks_are_root_first_and_summed_over_labels_and_addresses),
        SUPPLY_TEST(test_a_dump_reads_as_go_writes_it),
        SUPPLY_TEST(test_no_name_can_break_a_dump),
        SUPPLY_TEST(test_json_can_not_end_a_string_or_a_script),
        SUPPLY_TEST(test_html_can_not_open_a_tag_or_end_an_attribute),
        SUPPLY_TEST(test_a_line_has_no_controls_and_no_false_characters),
        SUPPLY_TEST(test_a_line_can_not_reorder_the_text_around_it),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
