// The comments in which a process said that a module's names were incomplete: see
// symbols/shortfalls.h. In a file they are plain text, as encoder/comments.h spelled them.
#pragma once

#include "encoder/profile.h"
#include "shim/tool/names/debug_dirs.h"

// What is known of one mapping of a profile. An array of these has one for each, in order.
struct naming_module {
    const char *name; // without its directory
    bool has_samples, has_lines;
    bool has_offsets;        // a function has no name
    bool has_bare_addresses; // a location has no function, which only other profilers write
    bool may_fall_short;     // a comment names it, or may count it among "N more"
    enum debug_level found;  // what it has now been named from
};

// Sets `may_fall_short`.
void naming_comments_read(const struct profile *profile, struct naming_module *modules);

// True if they repeat or start with a process's name, as in a sum of files. A copy joins them.
bool naming_comments_are_summed(const struct profile *profile);

// Copies the comments, less what they say of modules that have since been named.
void naming_comments_copy(struct profile *into, const struct profile *from,
                          const struct naming_module *modules);
