// Folded stacks, as flame graph tools read them: `main;serve;parse 42`.
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

// Appends a line for each distinct list of names whose sum in `column` is not zero, in order.
// Inlined functions are frames and labels are not. A `;` in a name becomes `:`. Working memory
// comes from the profile's allocator.
void folded_write(struct buffer *out, const struct profile *profile, size_t column);
