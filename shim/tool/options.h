// The command line.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct option_list {
    const char **items;
    size_t count, capacity;
};

// A text is NULL if its option was not given.
struct options {
    struct option_list sources, bases, debug_dirs;
    const char *sample_index, *focus, *process, *html, *output;
    size_t most_rows; // 0 if not given, and SIZE_MAX for all
    bool by_line, by_cum, keeps_idle;
    bool has_gate;
    double fail_above; // in percent
};

// Without the quotes and line ends that a file of variables may leave. NULL if it is unset or
// blank.
const char *options_read_variable(const char *name);

// Exits after --help or --version, and fails on a mistake.
struct options options_parse(int count, char **words);
