// Readable names, from the symbol alone: `encode<Json>`, `std::vector::push_back`,
// `core::fmt::write`.
#pragma once

#include "shim/symbols/text.h"

#include <stdbool.h>

SERVER_ONLY bool demangle_is_mangled(const char *symbol);

// Leaves out C++'s parameters, template arguments that are long or the standard library's, Rust's
// hashes, and the suffixes of compilers' clones, such as `.cold`. What can't be understood is
// copied. Never yields.
SERVER_ONLY void demangle(const char *symbol, char name[TEXT_SIZE]);

// As demangle, but with C++'s parameters if `has_parameters`.
SERVER_ONLY void demangle_in_detail(const char *symbol, bool has_parameters, char name[TEXT_SIZE]);

// A mangled symbol with no template arguments at all, as pprof shows another maker's. False if it
// is not understood.
SERVER_ONLY bool demangle_without_arguments(const char *symbol, char name[TEXT_SIZE]);
