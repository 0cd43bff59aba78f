#include "encoder/amount.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

// A unit's worth is 1 where a kind of unit starts. Each kind goes from its smallest unit up.
static const struct unit {
    const char *symbol, *name;
    double worth;
} units[] = {
    {"B", "byte", 1},           {"kB", "kilobyte", 0x1p10}, {"MB", "megabyte", 0x1p20},
    {"GB", "gigabyte", 0x1p30}, {"TB", "terabyte", 0x1p40}, {"PB", "petabyte", 0x1p50},
    {"ns", "nanosecond", 1},    {"us", "microsecond", 1e3}, {"ms", "millisecond", 1e6},
    {"s", "second", 1e9},       {"hrs", "hour", 3600e9},    {"", "", 1},
};

// The last row, if it is none of the others.
static const struct unit *find_unit(const char *text) {
    const struct unit *unit = units;
    for (; *unit->name; unit++) {
        size_t length = strlen(unit->name);
        if (strcasecmp(text, unit->symbol) == 0 ||
            (strncasecmp(text, unit->name, length) == 0 &&
             (!text[length] || strcasecmp(text + length, "s") == 0)))
            break;
    }
    return unit;
}

// The largest unit of its kind that `count` of `unit` make one of.
static const struct unit *suit(const struct unit *unit, double count) {
    double size = __builtin_fabs(count) * unit->worth;
    while (*unit->name && unit[1].worth > 1 && size >= unit[1].worth)
        unit++;
    return unit;
}

struct amount amount_format_among(int64_t value, const char *unit, int64_t least, int64_t most) {
    const struct unit *given = find_unit(unit), *shown = suit(given, (double)least);
    // Two decimals can show a hundredth of a unit.
    if (shown != suit(given, (double)most) && 100 * (double)least < (double)most)
        shown = suit(given, 100 * (double)least);
    struct amount amount;
    int length = snprintf(amount.text, sizeof amount.text, "%.2f",
                          (double)value * given->worth / shown->worth);
    if (strcmp(amount.text + (*amount.text == '-'), "0.00") == 0)
        return (struct amount){"0"};
    length -= strcmp(amount.text + length - 3, ".00") == 0 ? 3 : 0;
    snprintf(amount.text + length, sizeof amount.text - (size_t)length, "%s", shown->symbol);
    return amount;
}

struct amount amount_format(int64_t value, const char *unit) {
    return amount_format_among(value, unit, value, value);
}

struct amount amount_format_share(int64_t part, int64_t whole) {
    double share = whole ? __builtin_fabs((double)part / (double)whole) * 100 : 0;
    if (share >= 99.95 && share <= 100.05)
        return (struct amount){"100%"};
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, share >= 1 ? "%.2f%%" : "%.2g%%", share);
    return amount;
}
