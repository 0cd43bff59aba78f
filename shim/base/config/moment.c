#include "shim/base/config/moment.h"

#include "shim/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DAY (MINUTE * 60 * 24)

// Years as struct tm counts them, from 1900.
enum { FIRST_YEAR = 70, LAST_YEAR = 300 };

// A little before the last year, so that every time which is read can be written as a date.
#define LATEST (DAY * 365 * (LAST_YEAR - FIRST_YEAR))

// For strptime. The first that fits is taken. A date without a year has it after the zone.
static const char *const date_forms[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y%m%d",    "%d/%b/%Y",
                                         "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%b %d %Y",
                                         "%d %b",    "%b %d",    NULL};
static const char *const time_forms[] = {"%H:%M:%S", "%H:%M", "%H%M%S", "%H%M", NULL};

// Days from 1970 to the start of a month, from 0 to 12. libc's timegm and gmtime would take the
// host's time zone lock, and may allocate.
static int64_t days_before(int year, int month) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { LEAP_DAYS_BEFORE_1970 = 477 };
    int last_february = 1900 + year - (month < 2);
    return 365 * (year - FIRST_YEAR) + before[month] + last_february / 4 - last_february / 100 +
           last_february / 400 - LEAP_DAYS_BEFORE_1970;
}

static int64_t read_fraction(const char **text) {
    int64_t fraction = 0, unit = SECOND;
    if ((**text == '.' || **text == ',') && strspn(*text + 1, DIGITS))
        while (strspn(++*text, DIGITS))
            fraction += (unit /= 10) * (**text - '0');
    return fraction;
}

// A number of 13 digits is in milliseconds, and so on.
static bool read_unix_time(const char *text, int64_t *time) {
    text += *text == '@';
    size_t digits = strspn(text, DIGITS);
    uint64_t value = strtoull(text, NULL, 10);
    uint64_t unit = digits == 19   ? 1
                    : digits == 16 ? MICROSECOND
                    : digits == 13 ? MILLISECOND
                                   : SECOND;
    text += digits;
    int64_t fraction = unit == SECOND ? read_fraction(&text) : 0;
    if (digits == 0 || *text || value >= LATEST / unit)
        return false;
    *time = (int64_t)(value * unit) + fraction;
    return true;
}

// Returns what follows the first of `forms` that `text` starts with, or NULL.
static const char *read_form(const char *text, const char *const *forms, struct tm *fields) {
    for (; *forms; forms++) {
        struct tm read = *fields;
        const char *rest = strptime(text, *forms, &read);
        if (rest && !strspn(rest, DIGITS) && (read.tm_year >= FIRST_YEAR || !strchr(*forms, 'Y'))) {
            *fields = read;
            return rest;
        }
    }
    return NULL;
}

// Reads what follows the time of day: AM or PM, a zone's name, an offset from UTC and a year, in
// any order. In a query the offset's plus arrives as a space.
static enum moment_result read_zone(const char *text, struct tm *fields, int64_t *offset) {
    bool is_utc = false, has_offset = false;
    while (*(text += strspn(text, " \t,[]()"))) {
        size_t letters = strspn(text, LETTERS);
        struct tm shift = {0};
        if (letters) {
            is_utc |=
                (letters == 1 && strchr("Zz", *text)) ||
                (letters == 3 && (!strncasecmp(text, "utc", 3) || !strncasecmp(text, "gmt", 3)));
            if (letters == 2 && strchr("AaPp", text[0]) && strchr("Mm", text[1]))
                fields->tm_hour = fields->tm_hour % 12 + (strchr("Pp", text[0]) ? 12 : 0);
            text += letters;
        } else if (!fields->tm_year && strspn(text, DIGITS) == 4 && strncmp(text, "1970", 4) >= 0) {
            text = strptime(text, "%Y", fields);
        } else {
            int sign = *text == '-' ? -1 : 1;
            text += *text == '+' || *text == '-';
            const char *forms[] = {"%H:%M", strspn(text, DIGITS) == 4 ? "%H%M" : "%H", NULL};
            text = read_form(text, forms, &shift);
            if (!text || has_offset || shift.tm_hour > 14)
                return MOMENT_UNKNOWN;
            *offset = MINUTE * sign * (shift.tm_hour * 60 + shift.tm_min);
            has_offset = true;
        }
    }
    return is_utc || has_offset ? MOMENT_READ : MOMENT_LACKS_ZONE;
}

enum moment_result moment_read(const char *text, int64_t *time) {
    if (read_unix_time(text, time))
        return MOMENT_READ;
    struct tm fields = {0};
    text += strspn(text, " [");
    const char *after_weekday = strptime(text, "%a", &fields);
    text = after_weekday ? after_weekday + strspn(after_weekday, ", ") : text;
    if (!(text = read_form(text, date_forms, &fields)) ||
        !(text = read_form(text + strspn(text, "Tt ,:_"), time_forms, &fields)))
        return MOMENT_UNKNOWN;
    int64_t fraction = read_fraction(&text), offset = 0;
    enum moment_result result = read_zone(text, &fields, &offset);
    int64_t day = days_before(fields.tm_year, fields.tm_mon) + fields.tm_mday - 1;
    if (fields.tm_year < FIRST_YEAR || fields.tm_year > LAST_YEAR ||
        day >= days_before(fields.tm_year, fields.tm_mon + 1))
        return MOMENT_UNKNOWN;
    *time = day * DAY + MINUTE * (fields.tm_hour * 60 + fields.tm_min) + SECOND * fields.tm_sec +
            fraction - offset;
    return *time < LATEST ? result : MOMENT_UNKNOWN;
}

// The compiler checks `form` at each call instead.
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
struct moment_text moment_format_as(int64_t time, const char *form) {
    enum { THURSDAY = 4 }; // 1 January 1970
    int day = (int)(time / DAY), second = (int)(time % DAY / SECOND);
    struct tm fields = {.tm_year = FIRST_YEAR,
                        .tm_wday = (THURSDAY + day) % 7,
                        .tm_hour = second / 3600,
                        .tm_min = second / 60 % 60,
                        .tm_sec = second % 60};
    while (days_before(fields.tm_year + 1, 0) <= day)
        fields.tm_year++;
    while (days_before(fields.tm_year, fields.tm_mon + 1) <= day)
        fields.tm_mon++;
    fields.tm_mday = day - (int)days_before(fields.tm_year, fields.tm_mon) + 1;
    struct moment_text result = {""};
    strftime(result.text, sizeof result.text, form, &fields);
    return result;
}

struct moment_text moment_format(int64_t time) {
    return moment_format_as(time, "%Y-%m-%dT%H:%M:%SZ");
}

struct moment_text moment_format_exactly(int64_t time) {
    struct moment_text result = moment_format(time);
    snprintf(strchr(result.text, 'Z'), sizeof ".000Z", ".%03uZ",
             (unsigned)((uint64_t)time / MILLISECOND % 1000));
    return result;
}

struct moment_text moment_format_span(int64_t span) {
    struct moment_text result;
    int64_t unit = span < 2 * MINUTE ? SECOND : span < 120 * MINUTE ? MINUTE : 60 * MINUTE;
    double count = (double)span / (double)unit;
    snprintf(result.text, sizeof result.text, count < 10 ? "%.2g%c" : "%.0f%c", count,
             unit == SECOND   ? 's'
             : unit == MINUTE ? 'm'
                              : 'h');
    return result;
}

struct moment_text moment_format_length(int64_t length) {
    struct moment_text result;
    if (length < SECOND - MILLISECOND / 2)
        snprintf(result.text, sizeof result.text, "%.3g ms", (double)length / MILLISECOND);
    else if (length < 2 * MINUTE)
        snprintf(result.text, sizeof result.text, "%.3g s", (double)length / SECOND);
    else
        snprintf(result.text, sizeof result.text, "%.0f min", (double)length / MINUTE);
    return result;
}
