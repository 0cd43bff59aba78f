// A unit's line table: its list of files, and the program that gives each address a file and line.
#pragma once

#include "shim/symbols/dwarf/unit.h"
#include "shim/symbols/targets.h"

struct lines_paths {
    struct lines_path *items;
    size_t count, capacity;
};

// Start one as zero. Opening it again uses the same memory.
struct lines {
    const struct unit *unit;
    struct reader_format format;
    struct lines_paths directories, files;

    struct cursor program;
    uint8_t instruction_size, line_range, first_special;
    int8_t line_base;
    uint8_t argument_counts[UINT8_MAX + 1];
};

// A unit without a table gets an empty one. Damage is told to the reader.
SERVER_ONLY void lines_open(struct lines *lines, const struct unit *unit);

// With the directory that it was compiled in; "" if there is no such file.
SERVER_ONLY const char *lines_file(struct lines *lines, uint64_t number);

// Gives each target's innermost frame its file and line, making a nameless frame if it has none.
SERVER_ONLY void lines_find(struct lines *lines, const struct targets *targets);
