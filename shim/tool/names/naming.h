// Gives a saved profile the names and lines that its process would have given, had its debug files
// been installed. They are sought by build id: on this machine, in each --debug-dir, and then
// through debuginfod.
#pragma once

#include "encoder/profile.h"
#include "shim/tool/options.h"

// Fails if a --debug-dir can't be read.
void naming_start(const struct options *options);

// `profile` must be in the lasting arena. Returns a new profile, or the same one if nothing was
// gained. The old one is not to be used.
struct profile *naming_apply(struct profile *profile);

// After the last profile: says which debug files were sought in vain, if the user asked for any.
void naming_finish(void);
