// A pointer that the host has passed to a call, which the kernel would answer with EFAULT if it is
// bad. Programs pass such pointers on purpose. The caller keeps good memory in place until its call
// returns, so one check is enough. All other memory of the host's is read through process/peek.h.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>

SIGNAL_SAFE bool argument_is_readable(const void *argument, size_t size);
