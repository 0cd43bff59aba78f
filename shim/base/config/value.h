// Values as people type them. Each parser takes trimmed text in any letter case, and leaves its
// result alone when it returns false.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Some editors start a UTF-8 file with one.
HOOK_SAFE const char *value_skip_byte_order_mark(const char *text);

// Cuts spaces, line ends and matching quotes from both ends, in place.
HOOK_SAFE char *value_trim(char *text);

// true, on, yes or 1; false, off, no or 0.
HOOK_SAFE bool value_switch(const char *text, int64_t *result);

// For the refusal of a number: what is wrong with a separator in it, ending in "; ". Or else "".
HOOK_SAFE const char *value_doubt(const char *text);

// In the next four, "off" is 0. They refuse a separator that may mark either thousands or a
// fraction, and a part of a count, a byte or a nanosecond.

// 100, 1_000, 1,000, 1e3, 1e+03, 1k; with "Hz" after it or not.
HOOK_SAFE bool value_count(const char *text, int64_t *result);

// Bytes: 4096, 512k, 1.5 MiB. Every unit is a power of 1024.
HOOK_SAFE bool value_size(const char *text, int64_t *result);

// Nanoseconds: 10us, 1.5s, 1m30s. A bare number is in `bare_unit`.
HOOK_SAFE bool value_duration(const char *text, int64_t bare_unit, int64_t *result);

// 80%, in hundredths of a percent.
HOOK_SAFE bool value_percentage(const char *text, int64_t *result);

// 27, PROF, SIGPROF, SIGRTMIN+3, RTMAX-1.
HOOK_SAFE bool value_signal(const char *text, int64_t *result);
