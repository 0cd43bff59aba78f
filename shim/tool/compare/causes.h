// The functions that a total's growth comes from.
#pragma once

#include "shim/tool/compare/compare.h"

// Appends a line for each function whose growth is beyond chance and explains some of the total's.
void causes_write(struct buffer *out, const struct change *change, bool by_line);
