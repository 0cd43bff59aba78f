// Makes one profile of those that a gathering brought.
#pragma once

#include "shim/group/gather.h"

enum combine_labels {
    COMBINE_UNLABELLED,
    COMBINE_LABELLED, // each sample says whose it is
    COMBINE_GROUP,    // and so does each comment
};

// Processes that did not answer are named in the comments. NULL if there is no memory.
SERVER_ONLY struct profile *combine(struct gathering *gathering, const struct profile_shape *shape,
                                    enum combine_labels labels);
