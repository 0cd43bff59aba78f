// The runtimes that we support. To add one, give it a folder and an entry in each of these arrays.
#pragma once

#include "shim/runtimes/runtime.h"

enum { RUNTIME_COUNT = 2 };

extern const struct runtime_reader *const list_of_readers[RUNTIME_COUNT];
extern const struct runtime *const list_of_runtimes[RUNTIME_COUNT];
