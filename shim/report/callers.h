// Charges each sample to the first frame that is the program's own, past the library frames that it
// ends in. Library frames further out stay, and so does a stack that has nothing else.
#pragma once

#include "encoder/profile.h"

// Cuts one stack, in place, and returns its new depth.
size_t callers_cut_stack(struct profile *profile, uint32_t *locations, size_t depth);

// Cuts every sample. Add no sample afterwards.
void callers_cut(struct profile *profile);

// Leaves the stacks whole, and sets `drop_frames` so that pprof makes the same cuts. Add no sample
// afterwards.
void callers_mark(struct profile *profile);
