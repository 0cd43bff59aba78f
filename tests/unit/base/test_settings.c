#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/config/value.h"
#include "tests/unit/support/plain_test.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define REFUSED INT64_MIN

struct example {
    const char *text;
    int64_t value;
};

#define EXPECT(parse, ...) expect(parse, (const struct example[]){__VA_ARGS__, {NULL, 0}})

static void expect(bool (*parse)(const char *, int64_t *), const struct example *examples) {
    for (; examples->text; examples++) {
        int64_t value = REFUSED;
        bool parsed = parse(examples->text, &value);
        if (value != examples->value || parsed != (value != REFUSED))
            fail_msg("\"%s\" gave %lld", examples->text, (long long)value);
    }
}

static bool in_seconds(const char *text, int64_t *value) {
    return value_duration(text, SECOND, value);
}

TEST(test_sizes_are_read_as_people_write_them) {
    EXPECT(value_size, {"4096", 4096}, {"512k", 512 * KIB}, {"512 KiB", 512 * KIB},
           {"1.5MB", 1536 * KIB}, {"2Gi", 2 * GIB}, {"1,048,576", MIB}, {"1_024", KIB}, {"OFF", 0},
           {"0", 0}, {"+1", 1}, {"1e6", 1000000}, {"1.048576e+06", MIB}, {"1E10", 10000000000},
           {"0.125M", 128 * KIB}, {"64\xc2\xa0KiB", 64 * KIB});
}

TEST(test_an_ambiguous_or_impossible_size_is_refused) {
    EXPECT(value_size, {"", REFUSED}, {"-1", REFUSED}, {"1,5M", REFUSED}, {"0.5", REFUSED},
           {"1k2", REFUSED}, {"k", REFUSED}, {"12 parsecs", REFUSED},
           {"99999999999999999999", REFUSED}, {"0,125M", REFUSED}, {"524.288", REFUSED},
           {"1e+", REFUSED}, {"1e99", REFUSED});
}

TEST(test_durations_take_units_and_sums) {
    EXPECT(in_seconds, {"30", 30 * SECOND}, {"10us", 10000}, {"10\xc2\xb5s", 10000},
           {"1m30s", 90 * SECOND}, {"2 Min", 2 * MINUTE}, {"0.5s", SECOND / 2}, {"1m30", REFUSED},
           {"soon", REFUSED});
}

static bool in_nanoseconds(const char *text, int64_t *value) {
    return value_duration(text, 1, value);
}

TEST(test_a_separator_that_may_mark_thousands_or_a_fraction_is_not_guessed) {
    EXPECT(value_count, {"1.000", REFUSED}, {"10.000 Hz", REFUSED}, {"1,500k", REFUSED},
           {"1.500k", REFUSED}, {"1.5", REFUSED}, {"1234,567", REFUSED}, {"1 000", REFUSED},
           {"1,000", 1000}, {"100.0", 100}, {"1.5k", 1500}, {"1.000e+03", 1000});
    EXPECT(value_size, {"1,024k", REFUSED}, {"1.024 KiB", REFUSED}, {"1.048.576", REFUSED},
           {"1.5", REFUSED}, {"4,096 bytes", 4096}, {"1,024.5k", MIB + 512}, {"1.25M", 1280 * KIB});
    EXPECT(in_nanoseconds, {"1,250s", REFUSED}, {"1,250ms", REFUSED}, {"1.250ms", REFUSED},
           {"1m 1,250s", REFUSED}, {"10.000", REFUSED}, {"10,000", 10000}, {"0.125ms", 125000},
           {"1.250s", 1250 * MILLISECOND}, {"1,000,000us", SECOND},
           {"1_250ms", 1250 * MILLISECOND});
    EXPECT(in_seconds, {"1,250", REFUSED}, {"1,5", REFUSED}, {"12.345", 12345 * MILLISECOND});
    EXPECT(value_percentage, {"1,500%", REFUSED}, {"1.5%", 150});
    assert_non_null(strstr(value_doubt("1m 1,250s"), "thousands or a fraction"));
    assert_non_null(strstr(value_doubt("1,5M"), "with a point"));
    assert_string_equal(value_doubt("1.5 parsecs"), "");
}

TEST(test_only_spare_signals_are_accepted) {
    EXPECT(value_signal, {"SIGPROF", SIGPROF}, {"prof", SIGPROF}, {"27", SIGPROF},
           {"rtmin+3", SIGRTMIN + 3}, {"SIGRTMAX-1", SIGRTMAX - 1}, {"SIGKILL", REFUSED},
           {"11", REFUSED}, {"32", REFUSED}, {"0", REFUSED}, {"RTMAX+1", REFUSED});
}

TEST(test_quotes_spaces_and_line_ends_are_trimmed) {
    assert_string_equal(value_trim((char[]){" \"' 1 MiB '\"\r\n"}), "1 MiB");
    assert_string_equal(value_trim((char[]){"\"half"}), "\"half");
    assert_string_equal(value_trim((char[]){"''"}), "");
    assert_string_equal(value_trim((char[]){"\xc2\xa0voil\xc3\xa0\xc2\xa0 "}), "voil\xc3\xa0");
}

TEST(test_every_spelling_of_an_address_has_one_name) {
    static const char *const spellings[][2] = {
        {"6060", "127.0.0.1:6060"},
        {"LocalHost:6060", "127.0.0.1:6060"},
        {"http://127.0.0.1:6060/debug/pprof/", "127.0.0.1:6060"},
        {":6060", ":6060"},
        {"*:6060", ":6060"},
        {"[0:0::1]:80/", "[::1]:80"},
        {"UNIX:///run/App.sock", "unix:/run/App.sock"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct address address;
        assert_true(address_parse(spellings[i][0], &address));
        assert_null(address_resolve(&address));
        assert_string_equal(address.text, spellings[i][1]);
    }
}

TEST(test_a_bad_address_is_never_taken_for_an_open_one) {
    static const char *const bad[] = {"localhost", ":",  ":65536", "::1:6060", "[]:6060",
                                      "a b:1",     "on", "unix:",  ":60x",     "0:6060"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct address address;
        if (address_parse(bad[i], &address) && !address_resolve(&address))
            fail_msg("\"%s\" was taken for %s", bad[i], address.text);
    }
}

TEST(test_a_bad_value_leaves_the_default_and_the_other_settings) {
    setenv("PPROF_CPU_HZ", "fast", 1);
    setenv("PPROF_HEAP_RATE", "'1m'\r", 1);
    setenv("PPROF_BLOCK_RATE", "", 1);
    setenv("PPROF_EXCLUDE", "sh, *-helper", 1);
    settings_load();
    assert_int_equal(settings.cpu_hz, 100);
    assert_int_equal(settings.heap_rate, MIB);
    assert_int_equal(settings.block_rate, 10 * MICROSECOND);
    assert_true(settings_exclude("sh"));
    assert_true(settings_exclude("log-helper"));
    assert_false(settings_exclude("bash"));
}

TEST(test_a_list_of_programs_is_read_as_people_write_it) {
    static const char *const lists[] = {"sh bash", "sh; bash", "\"sh\", \"bash\"", "sh,,bash,"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        setenv("PPROF_EXCLUDE", lists[i], 1);
        settings_load();
        assert_true(settings_exclude("sh") && settings_exclude("bash"));
        assert_false(settings_exclude("dash"));
    }
    setenv("PPROF_EXCLUDE", "sh, my job", 1);
    settings_load();
    assert_true(settings_exclude("my job"));
    assert_false(settings_exclude("job"));
}

TEST(test_a_path_may_start_at_home) {
    setenv("HOME", "/home/me", 1);
    setenv("PPROF_DIR", "\"~/out\"", 1);
    setenv("PPROF_TOKEN_FILE", "~token", 1);
    settings_load();
    assert_string_equal(settings.directory, "/home/me/out");
    assert_string_equal(settings.token_file, "~token");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_are_read_as_people_write_them),
        cmocka_unit_test(test_an_ambiguous_or_impossible_size_is_refused),
        cmocka_unit_test(test_durations_take_units_and_sums),
        cmocka_unit_test(test_a_separator_that_may_mark_thousands_or_a_fraction_is_not_guessed),
        cmocka_unit_test(test_only_spare_signals_are_accepted),
        cmocka_unit_test(test_quotes_spaces_and_line_ends_are_trimmed),
        cmocka_unit_test(test_every_spelling_of_an_address_has_one_name),
        cmocka_unit_test(test_a_bad_address_is_never_taken_for_an_open_one),
        cmocka_unit_test(test_a_bad_value_leaves_the_default_and_the_other_settings),
        cmocka_unit_test(test_a_list_of_programs_is_read_as_people_write_it),
        cmocka_unit_test(test_a_path_may_start_at_home),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
