// Finds functions of the interpreter that no export names, from the code of those that one does. So
// it needs no symbols.
#pragma once

#include "shim/runtimes/python/python.h"

struct python_disassembler {
    const struct module *module;
    runtime_function_finder *find_function;
};

// The function into which the compiler has moved the unlikely paths of `hot`, or zeros. Only the
// first `limit` bytes of `hot` are searched.
SIGNAL_SAFE struct runtime_range python_disassembly_cold_part(struct python_disassembler with,
                                                              struct runtime_range hot,
                                                              size_t limit);

// `start` is PyGC_Collect. `collector` starts as zeros, and stays so if nothing is found.
SIGNAL_SAFE void python_disassembly_find_collector(struct python_disassembler with,
                                                   struct runtime_range start,
                                                   struct python_collector *collector);
