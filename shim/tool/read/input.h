// The bytes of a source, and what they are if they are not a profile.
#pragma once

#include "encoder/pprof.h"

// Appends a whole file, pipe or device. `name` is for messages.
void input_read(struct buffer *out, int descriptor, const char *name);

// Fails if `size` more bytes would take `input` past PPROF_LARGEST_FILE.
void input_check_size(const struct buffer *input, size_t size, const char *name);

// The first line, cut to fit a message, if the bytes are plain text and not a page. Or else "".
const char *input_quote(const struct buffer *input);

// What someone has mistaken for a profile, in words that follow its name. NULL if it is not known.
const char *input_recognize(const struct buffer *input);
