#include "shim/profiles/stalls/watchdog.h"

struct counters watchdog_counters = COUNTERS_TABLE();
