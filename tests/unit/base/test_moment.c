#include "shim/base/config/moment.h"

#include "shim/base/clock.h"
#include "tests/unit/support/plain_test.h"

// 2026-03-14T09:30:05Z
#define THEN (INT64_C(1773480605) * SECOND)

TEST(test_times_as_people_paste_them_mean_one_moment) {
    static const char *const texts[] = {
        "1773480605",
        "@1773480605",
        "1773480605.0",
        "1773480605000",
        "1773480605000000000",
        "2026-03-14T09:30:05Z",
        "2026-03-14t09:30:05z",
        "2026-03-14 09:30:05 UTC",
        "2026-03-14T10:30:05+01:00",
        "2026-03-14T10:30:05 01:00",
        "2026-03-14T04:30:05-0500",
        "2026-03-14 15:00:05 +05:30",
        "2026-03-14 09:30:05.000 +0000 UTC",
        "2026-03-14 11:30:05+02",
        "20260314T093005Z",
        "20260314T093005.000Z",
        "2026/03/14 9:30:05 GMT",
        "Sat Mar 14 09:30:05 UTC 2026",
        "Sat, 14 Mar 2026 09:30:05 GMT",
        "[14/Mar/2026:10:30:05 +0100]",
        "14/Mar/2026:10:30:05  0100",
        "March 14, 2026 9:30:05 AM UTC",
        "2026-03-14 10:30:05 +0100 CET",
        "Sat Mar 14 09:30:05 AM UTC 2026",
        "Sat 14 Mar 2026 09:30:05 AM UTC",
        "Sat 14 Mar 09:30:05 UTC 2026",
        "Sat Mar 14 12:30:05 +03 2026",
        "Sat Mar 14 03:15:05 PM  0545 2026",
        "Fri Mar 13 23:30:05 -10 2026",
        "Mar 13, 2026, 11:30:05.000 pm -10",
        "Mar 14, 2026, 12:30:05.000 AM -09",
        "Sat, 14 Mar 2026 10:30:05 +0100",
        "Sat Mar 14 2026 10:30:05 GMT+0100 (Central European Standard Time)",
        "2026-03-14T10:30:05,000000000+01:00",
        "2026-03-14T10:30:05+1",
        "14-Mar-2026 09:30:05.000 UTC",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        int64_t time = 0;
        if (moment_read(texts[i], &time) != MOMENT_READ || time != THEN)
            fail_msg("%s", texts[i]);
    }
    assert_string_equal(moment_format(THEN).text, "2026-03-14T09:30:05Z");
}

TEST(test_a_time_without_a_zone_is_not_guessed) {
    int64_t time;
    assert_int_equal(moment_read("2026-03-14T09:30:05", &time), MOMENT_LACKS_ZONE);
    assert_int_equal(moment_read("2026-03-14 09:30", &time), MOMENT_LACKS_ZONE);
    assert_int_equal(moment_read("Sat Mar 14 09:30:05 CET 2026", &time), MOMENT_LACKS_ZONE);
}

TEST(test_what_is_no_time_is_refused) {
    static const char *const texts[] = {"",
                                        "yesterday",
                                        "09:30",
                                        "2026-02-30T09:30:05Z",
                                        "-5",
                                        "2026-03-14T25:00:00Z",
                                        "2026-03-14",
                                        "99999999999999999999999",
                                        "2026-03-14T09:30:05+99",
                                        "2026-03-45T09:30:05Z",
                                        "2026-03-14T09:75Z",
                                        "2026-03-14T09:30:75Z",
                                        "2026-03-14T09:30:05+0175",
                                        "5m"};
    int64_t time;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (moment_read(texts[i], &time) != MOMENT_UNKNOWN)
            fail_msg("%s", texts[i]);
}

TEST(test_dates_are_written_and_read_as_libc_s_calendar_has_them) {
    for (time_t second = 0; second < 7200000000; second += 765432) {
        struct moment_text libcs;
        int64_t time = -1;
        strftime(libcs.text, sizeof libcs.text, MOMENT_HTTP_FORM, gmtime(&second));
        assert_string_equal(moment_format_as(second * SECOND, MOMENT_HTTP_FORM).text, libcs.text);
        assert_int_equal(moment_read(libcs.text, &time), MOMENT_READ);
        assert_int_equal(time, second * SECOND);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times_as_people_paste_them_mean_one_moment),
        cmocka_unit_test(test_a_time_without_a_zone_is_not_guessed),
        cmocka_unit_test(test_what_is_no_time_is_refused),
        cmocka_unit_test(test_dates_are_written_and_read_as_libc_s_calendar_has_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
