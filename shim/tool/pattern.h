// A regular expression as pprof takes it, for libc's matcher.
#pragma once

#include <regex.h>

// Takes POSIX's extended syntax, with Go's \d, \s, \w, \b, (?:...) and a leading (?i). Fails on
// anything else. Free it with regfree.
void pattern_compile(regex_t *pattern, const char *text);
