// Shortens C++ symbols that are too long to keep or to demangle, by cutting out their template
// arguments and parameters. The names that we show leave such long ones out anyway.
#pragma once

#include "shim/symbols/cursor.h"
#include "shim/symbols/text.h"

// Reads a symbol that starts with _Z, and writes it without those. The cursor is left where its
// parameters start, if it is in a class or a namespace. False if it is not understood.
SERVER_ONLY bool long_names_shorten(struct cursor *cursor, char symbol[TEXT_SIZE]);
