// A string in a runtime's memory: Latin-1, UTF-16 or UTF-32, by its width.
#pragma once

#include "shim/process/peek.h"

// All zeros is the empty string.
struct host_text {
    uintptr_t address;
    uint32_t length; // in units
    uint32_t width;  // the bytes in a unit: 1, 2 or 4
};

// Names and paths are cut after this many units.
enum { HOST_TEXT_LONGEST = 1024 };

SIGNAL_SAFE uint64_t host_text_hash(struct peek *peek, uint64_t hash, struct host_text text);

SIGNAL_SAFE bool host_text_is(struct peek *peek, struct host_text text, const char *ascii);

// Takes the first character off a text that has one, and returns its size in UTF-8.
SIGNAL_SAFE size_t host_text_take(struct peek *peek, struct host_text *text, char utf8[4]);

// How many line feeds it has.
SIGNAL_SAFE uint32_t host_text_count_lines(struct peek *peek, struct host_text text);
