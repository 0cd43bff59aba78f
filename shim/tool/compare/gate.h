// --fail-above: whether a total grew by more than a limit, beyond sampling error.
#pragma once

#include "shim/tool/compare/compare.h"
#include "shim/tool/options.h"

// Appends the verdict, with its causes. False if any pair fails, and one that does is then moved to
// the front. The tool fails if the profiles can't be of a job that ran.
bool gate_judge(struct buffer *out, const struct options *options, struct pair *pairs,
                size_t count);
