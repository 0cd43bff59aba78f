// Profiles of page faults in progress. A thread signals after a fixed number of its faults, and the
// handler adds that many to each open table.
#pragma once

#include "shim/profiles/store/counters.h"

// A prime, so that samples don't fall into step with a loop over pages.
enum { FAULTS_PERIOD = 61 };

// False if too many are open. A row counts samples and faults, and its label is the thread's name.
SERVER_ONLY bool faults_begin(struct counters *table);

// No handler touches the table afterwards.
SERVER_ONLY void faults_end(struct counters *table);

SIGNAL_SAFE void faults_charge(const uint64_t name[2], stack_id stack);
