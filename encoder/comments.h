// A profile's comments, which say each thing once, however many libraries or processes it is true
// of. profile_add_comment is here too.
//
// Comments that differ only in their subjects (see PROFILE_ABOUT) become one line: the first, and
// then "Likewise: b, c, d and 9 more." So do those of several processes that differ only in their
// figures. That line quotes the process whose first figure is the largest.
#pragma once

#include "encoder/profile.h"

// What one of `profile->comments` is made from. Its strings are the profile's own.
struct comment {
    const char *text;
    const char **subjects;
    size_t subject_count, subject_capacity;

    // If processes made it: how many, and the one that is quoted.
    size_t process_count;
    const char *name;
    int64_t pid;
    bool figures_differ;
};

// The first comment that starts so, or NULL. The second function also takes out all such.
const char *comments_find(const struct profile *profile, const char *start);
const char *comments_take(struct profile *profile, const char *start);

// Adds the comments of `from`. With a `name`, those that have no subject are about that process.
void comments_copy(struct profile *into, const struct profile *from, const char *name, int64_t pid);
