#include "shim/base/config/moment.h"

#include "shim/base/clock.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { FIRST_YEAR = 1970, LAST_YEAR = 2200 };

// A little before the last year, so that every time which is read can be written as a date.
#define LATEST (MINUTE * 60 * 24 * 365 * (LAST_YEAR - FIRST_YEAR))

// Each is -1 until it has been read.
struct fields {
    int year, month, day, hour, minute, second;
    int64_t fraction, offset;
    bool has_zone, has_offset;
};

// Reads exactly `count` digits, or gives -1.
static int read_digits(const char **text, size_t count) {
    if (strspn(*text, DIGITS) < count)
        return -1;
    int value = 0;
    for (; count > 0; count--)
        value = value * 10 + (*(*text)++ - '0');
    return value;
}

static bool skip_one(const char **text, const char *choices) {
    bool is_there = **text && strchr(choices, **text);
    *text += is_there;
    return is_there;
}

static int64_t read_fraction(const char **text) {
    int64_t fraction = 0;
    if (!**text || !strchr(".,", **text) || !strspn(*text + 1, DIGITS))
        return 0;
    ++*text;
    for (int64_t unit = SECOND / 10; strspn(*text, DIGITS); unit /= 10)
        fraction += unit * read_digits(text, 1);
    return fraction;
}

// A number of 13 digits is in milliseconds, and so on.
static bool read_unix_time(const char *text, int64_t *time) {
    skip_one(&text, "@");
    size_t digits = strspn(text, DIGITS);
    if (digits == 0 || digits > 19 || (digits > 10 && (digits - 10) % 3 != 0))
        return false;
    uint64_t value = 0, unit = SECOND;
    for (size_t i = 0; i < digits; i++) {
        value = value * 10 + (uint64_t)read_digits(&text, 1);
        unit /= i >= 10 ? 10 : 1;
    }
    int64_t fraction = digits <= 10 ? read_fraction(&text) : 0;
    if (*text || value >= LATEST / unit)
        return false;
    *time = (int64_t)(value * unit) + fraction;
    return true;
}

static void read_time_of_day(const char **text, struct fields *fields) {
    fields->hour = read_digits(text, strspn(*text, DIGITS) == 1 ? 1 : 2);
    skip_one(text, ":");
    fields->minute = read_digits(text, 2);
    fields->second = skip_one(text, ":") || strspn(*text, DIGITS) ? read_digits(text, 2) : 0;
    fields->fraction = read_fraction(text);
}

static bool read_offset(const char **text, struct fields *fields) {
    int sign = **text == '-' ? -1 : 1;
    skip_one(text, "+-");
    int hours = read_digits(text, strspn(*text, DIGITS) == 1 ? 1 : 2);
    int minutes = skip_one(text, ":") || strspn(*text, DIGITS) ? read_digits(text, 2) : 0;
    fields->offset = MINUTE * sign * (hours * 60 + minutes);
    fields->has_zone = fields->has_offset = true;
    return hours >= 0 && hours <= 14 && minutes >= 0 && minutes < 60;
}

// The name of a day, or of a zone that we don't know, is passed over.
static void read_word(const char **text, struct fields *fields) {
    static const char months[] = "janfebmaraprmayjunjulaugsepoctnovdec";
    const char *word = *text;
    size_t length = strspn(word, LETTERS);
    *text += length;
    for (size_t month = 0; length >= 3 && month < 12; month++)
        if (strncasecmp(word, months + 3 * month, 3) == 0)
            fields->month = (int)month + 1;
    fields->has_zone |=
        (length == 1 && strchr("Zz", *word)) ||
        (length == 3 && (!strncasecmp(word, "utc", 3) || !strncasecmp(word, "gmt", 3)));
    if (length == 2 && fields->hour >= 0 && strchr("AaPp", *word) && strchr("Mm", word[1]))
        fields->hour = fields->hour % 12 + (strchr("Pp", *word) ? 12 : 0);
}

// In a query a plus arrives as a space, so a number that follows the whole time is an offset.
static bool read_number(const char **text, struct fields *fields) {
    size_t digits = strspn(*text, DIGITS);
    bool is_year = digits == 4 && fields->year < 0 && strncmp(*text, "1970", 4) >= 0;
    if (fields->year < 0 && fields->month < 0 && fields->day < 0 && digits >= 4) {
        fields->year = read_digits(text, 4);
        skip_one(text, "-/");
        fields->month = read_digits(text, 2);
        skip_one(text, "-/");
        fields->day = read_digits(text, 2);
    } else if (is_year) {
        fields->year = read_digits(text, 4);
    } else if (fields->hour >= 0) {
        return !fields->has_offset && read_offset(text, fields);
    } else if (fields->day < 0 && digits <= 2 && (*text)[digits] != ':') {
        fields->day = read_digits(text, digits);
    } else {
        read_time_of_day(text, fields);
    }
    return true;
}

static bool is_leap(int year) {
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static bool to_time(const struct fields *fields, int64_t *time) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int month = fields->month, leap = is_leap(fields->year);
    if (fields->year < FIRST_YEAR || fields->year > LAST_YEAR || month < 1 || month > 12 ||
        fields->day < 1 || fields->day > before[month] - before[month - 1] + (month == 2 && leap) ||
        fields->hour < 0 || fields->hour > 23 || fields->minute < 0 || fields->minute > 59 ||
        fields->second < 0 || fields->second > 60)
        return false;
    int64_t days = before[month - 1] + (month > 2 && leap) + fields->day - 1;
    for (int year = FIRST_YEAR; year < fields->year; year++)
        days += 365 + is_leap(year);
    *time = ((days * 24 + fields->hour) * 60 + fields->minute) * MINUTE + fields->second * SECOND +
            fields->fraction - fields->offset;
    return *time < LATEST;
}

enum moment_result moment_read(const char *text, int64_t *time) {
    if (read_unix_time(text, time))
        return MOMENT_READ;
    struct fields fields = {.year = -1, .month = -1, .day = -1, .hour = -1};
    while (*text) {
        bool is_sound = true;
        if (strspn(text, LETTERS))
            read_word(&text, &fields);
        else if (strspn(text, DIGITS))
            is_sound = read_number(&text, &fields);
        else if (fields.hour >= 0 && strchr("+-", *text))
            is_sound = !fields.has_offset && read_offset(&text, &fields);
        else
            is_sound = skip_one(&text, " \t,/:-_[]()");
        if (!is_sound)
            return MOMENT_UNKNOWN;
    }
    if (!to_time(&fields, time))
        return MOMENT_UNKNOWN;
    return fields.has_zone ? MOMENT_READ : MOMENT_LACKS_ZONE;
}

struct moment_text moment_format(int64_t time) {
    char stamp[CLOCK_STAMP_SIZE];
    struct moment_text result;
    clock_stamp(time, stamp);
    snprintf(result.text, sizeof result.text, "%.4s-%.2s-%.2sT%.2s:%.2s:%.2sZ", stamp, stamp + 4,
             stamp + 6, stamp + 9, stamp + 11, stamp + 13);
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
