// Writes every row of a report as text, however many there are. Rows are named and written a batch
// at a time, so with a sink on `out` the memory does not follow the length of the text.
#pragma once

#include "shim/report/report.h"

// In both, `scratch` is where each batch is kept. It is left empty.

// The debug=1 form.
SERVER_ONLY void listing_write_text(struct report *report, struct arena *scratch,
                                    struct buffer *out);

// Folded stacks. Each list of names has one line, and the lines of one batch are in order.
SERVER_ONLY void listing_write_folded(struct report *report, size_t column, struct arena *scratch,
                                      struct buffer *out);
