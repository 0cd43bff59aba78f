// Makes one profile of those that a gathering brought.
//
// What a child inherited at fork counts once: with the ancestor that recorded it if that is among
// the answers, and else with the heir that has most of it.
#pragma once

#include "shim/server/group/gather.h"

// With `labelled`, each sample says whose it is. Processes that did not answer are named in the
// comments. NULL if there is no memory.
SERVER_ONLY struct profile *combine(struct gathering *gathering, const struct profile_shape *shape,
                                    bool labelled);
