// Finds the samples of a wall profile whose threads only wait for work, from the recorder's guess
// and the names in their stacks. In doubt a sample is not idle: an idle thread that is shown does
// less harm than a slow request that is hidden.
//
// This is done on the whole answer, since a process that has exited leaves its stacks unnamed.
#pragma once

#include "encoder/profile.h"
#include "shim/profiles/threads/idle.h"

// True if a function's name says that it only passes a wait on, as `WaitLatch` does.
SERVER_ONLY bool idle_stacks_only_passes_on(const char *name);

// How a sample carries its guess until it is judged. Its text is NULL for IDLE_NO.
SERVER_ONLY struct profile_label idle_stacks_label(enum idle_guess guess);

// Leaves `idle=true` on each idle sample, and no such label on the others.
SERVER_ONLY void idle_stacks_judge(struct profile *profile);

// Takes out the samples that have been judged idle, and says how much they had.
SERVER_ONLY void idle_stacks_drop(struct profile *profile);

enum idle_stacks_waits {
    IDLE_STACKS_SURE_WAITS,    // not those in doubt, which would fill a summary's few rows
    IDLE_STACKS_RUNTIME_LOCKS, // for a lock of Python's or Java's, whose holder is not seen
};

// Leaves only those waits in a profile that has been judged.
SERVER_ONLY void idle_stacks_keep(struct profile *profile, enum idle_stacks_waits wanted);
