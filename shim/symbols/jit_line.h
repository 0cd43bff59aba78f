// One line of a perf map, and the ways in which runtimes write names there.
#pragma once

#include "encoder/profile.h"
#include "shim/symbols/text.h"

struct jit_line {
    uint64_t start;
    uint32_t size;
    const char *name; // the rest of the line
};

// False if `text` is not `START SIZE NAME`.
SERVER_ONLY bool jit_line_parse(const char *text, struct jit_line *line);

// Splits V8's and CPython's names into function and file. Any other is kept whole.
SERVER_ONLY struct profile_line jit_line_describe(const char *name, struct intern *texts);
