// A regular expression as pprof takes it, for libc's matcher.
#pragma once

#include <regex.h>

// Takes POSIX's extended syntax, with Go's \d, \s, \w, \b, (?:...), *? and a leading (?i). Returns
// NULL, or else what is wrong with it.
const char *pattern_compile(regex_t *pattern, const char *text);
