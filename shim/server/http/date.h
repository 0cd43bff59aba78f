// The time, as HTTP's Date header gives it.
#pragma once

#include "shim/base/context.h"

#include <stdint.h>

struct date {
    char text[sizeof "Mon, 02 Jan 2006 15:04:05 GMT"];
};

// `calendar` is in nanoseconds since 1970. The host's locale and time zone have no effect.
SERVER_ONLY struct date date_format(int64_t calendar);
