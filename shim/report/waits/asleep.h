// Checks the block profile against the time for which the kernel has had the threads asleep.
//
// Each process notes its figure in a hidden comment. Only the whole answer is judged, or a shell
// that waits for its child would speak up in a group that has plenty in its profile.
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"

// Since the start: the time in which threads neither ran nor waited for a processor. A thread that
// has ended counts as far as the last call. One that now waits for work adds nothing.
SERVER_ONLY int64_t asleep_time(void);

// The second gives seconds, or 0 for a profile that has no such note.
SERVER_ONLY void asleep_note(struct profile *profile, int64_t time);
SERVER_ONLY double asleep_noted(const struct profile *profile);

// Adds a comment if `delay`, the profile's total in nanoseconds, is little of those seconds.
SERVER_ONLY void asleep_compare(struct profile *profile, double seconds, double delay);
