// A thread's latest CPU sample, as kept in its record.
#pragma once

#include "shim/process/frame.h"

struct thread_sample {
    int64_t cpu_time;
    uint64_t name[2];
    bool is_taken;
    stack_id stack; // which the record holds
};
