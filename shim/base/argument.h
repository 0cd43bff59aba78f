// Checks a pointer that the host has passed to a hook. Programs pass bad ones on purpose, and
// expect EFAULT. Good memory stays mapped until the call returns, so one check is enough. All other
// memory of the host's is read through process/peek.h.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>

SIGNAL_SAFE bool argument_is_readable(const void *argument, size_t size);
