// Parts of a profile. Each function leaves the profile as it is, and gives it back if it has
// nothing to leave out.
#pragma once

#include "encoder/profile.h"

struct profile *filter_samples(struct profile *profile,
                               bool (*keeps)(const struct profile_sample *, void *context),
                               void *context);

// Takes the text of --focus, or NULL. Names are full of brackets and stars, so it matches as typed
// too, and only so if it is no regular expression.
void filter_set_focus(const char *text);

// As pprof's -focus: the stacks with a function, a source file or a module that matches.
struct profile *filter_focus(struct profile *profile);

// Without the samples of threads that only waited for work, and with a comment on those.
struct profile *filter_idle(struct profile *profile, size_t column);
