// Readable names, as pprof shows them: `std::vector::push_back`, `core::fmt::write`.
#pragma once

#include "shim/symbols/text.h"

#include <stdbool.h>

SERVER_ONLY bool demangle_is_mangled(const char *symbol);

// Leaves out C++'s parameters and template arguments, Rust's hashes, and the suffixes of compilers'
// clones, such as `.cold`. What can't be understood is copied. Never yields.
SERVER_ONLY void demangle(const char *symbol, char name[TEXT_SIZE]);

// As demangle, but with template arguments or Rust's hash, and perhaps with parameters too.
enum demangle_detail { DEMANGLE_PLAIN, DEMANGLE_ARGUMENTS, DEMANGLE_PARAMETERS };
SERVER_ONLY void demangle_in_detail(const char *symbol, char name[TEXT_SIZE],
                                    enum demangle_detail detail);
