#include "shim/profiles/threads/threadcreate.h"

struct counters threadcreate_counters = COUNTERS_TABLE();

void threadcreate_count(stack_id creator) {
    counters_record(&threadcreate_counters, creator, (struct counters_label){{0}}, 1, 0);
}
