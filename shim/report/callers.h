// Charges each sample to the first frame that is the program's own, past the library frames that it
// ends in. Library frames further out stay, and so does a stack that has nothing else. A cut
// depends on its stack alone, so any two profiles can be subtracted.
#pragma once

#include "encoder/profile.h"

// Cuts one stack, in place, and returns its new depth.
size_t callers_cut_stack(struct profile *profile, uint32_t *locations, size_t depth);

// Cuts every sample. Add no sample afterwards.
void callers_cut(struct profile *profile);

// Says that the stacks were left whole, in a comment that viewers hide. Compare reads it.
void callers_admit_whole(struct profile *profile);
