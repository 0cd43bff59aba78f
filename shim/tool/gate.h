// --fail-above: whether a total grew by more than a limit, beyond sampling error.
#pragma once

#include "shim/tool/compare.h"
#include "shim/tool/options.h"

// Whether a directory's or a bundle's column of this type is checked with no --sample-index. Delays
// depend on the scheduler, and what is in use on the moment, so they are checked only if asked for.
bool gate_checks_unasked(const char *sample_type);

// Appends the verdict, with its causes, and returns how many comparisons failed. It moves those to
// the front. The tool fails if the profiles can't be of a job that ran.
size_t gate_judge(struct buffer *out, const struct options *options, struct comparison *comparisons,
                  size_t count);
