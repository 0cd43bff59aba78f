// Finds the profiles in files, directories, bundles and URLs, and adds them up by kind.
#pragma once

#include "shim/tool/options.h"
#include "shim/tool/read/sums.h"

// Fails unless there is a profile, and a process that --process matches.
struct sums *sources_read(const struct option_list *sources, const struct options *options);
