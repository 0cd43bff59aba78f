#include "shim/server/http/date.h"

#include "shim/base/clock.h"

#include <stdio.h>

// 1970 began on a Thursday.
static const char weekdays[][4] = {"Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"};
static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                 "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

struct date date_format(int64_t calendar) {
    char stamp[CLOCK_STAMP_SIZE]; // YYYYMMDDThhmmssZ
    clock_stamp(calendar, stamp);
    int64_t day = calendar / (24 * (60 * MINUTE));
    int month = (stamp[4] - '0') * 10 + (stamp[5] - '0');
    struct date date;
    snprintf(date.text, sizeof date.text, "%.3s, %.2s %.3s %.4s %.2s:%.2s:%.2s GMT",
             weekdays[day % 7], stamp + 6, months[month - 1], stamp, stamp + 9, stamp + 11,
             stamp + 13);
    return date;
}
