// The `debug=1` forms, which people read and pprof parses.
#pragma once

#include "encoder/profile.h"
#include "encoder/support/buffer.h"

enum text_form {
    TEXT_COUNTS, // one column, whose type is the title: goroutine, threadcreate
    TEXT_HEAP,   // the heap's four columns, or the two in use; a period of 0 or 1 is no sampling
    TEXT_BLOCK,  // contentions and delay
    TEXT_MUTEX,
};

// Appends the records, largest first, and then the comments.
void text_write(struct buffer *out, const struct profile *profile, enum text_form form);
