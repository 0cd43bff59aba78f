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

SIGNAL_SAFE static inline struct host_text host_text_part(struct host_text text, uint32_t start,
                                                          uint32_t length) {
    return (struct host_text){text.address + (uintptr_t)start * text.width, length, text.width};
}

SIGNAL_SAFE uint32_t host_text_unit(struct peek *peek, struct host_text text, uint32_t index);

SIGNAL_SAFE uint64_t host_text_hash(struct peek *peek, uint64_t hash, struct host_text text);

SIGNAL_SAFE bool host_text_is(struct peek *peek, struct host_text text, const char *ascii);

// Takes the first character off a text that has one, and returns its size in UTF-8.
SIGNAL_SAFE size_t host_text_take(struct peek *peek, struct host_text *text, char utf8[4]);

// The same for a text that is in UTF-8 already. A sequence that is cut or broken becomes `?`.
SIGNAL_SAFE size_t host_text_take_utf8(struct peek *peek, struct host_text *text, char utf8[4]);

// A point in a text, or the distance between two.
struct text_point {
    uint32_t line, column;
};

SIGNAL_SAFE static inline struct text_point text_point_add(struct text_point from,
                                                           struct text_point distance) {
    return (struct text_point){from.line + distance.line,
                               (distance.line ? 0 : from.column) + distance.column};
}

// From its start to its end: how many line feeds it has, and how many units follow the last.
SIGNAL_SAFE struct text_point host_text_measure(struct peek *peek, struct host_text text);
