// The leader's end of the group: a task for each member's connection.
#pragma once

#include "shim/base/io/descriptor.h"

// Takes in members until `rendezvous` is lost, and then lets them all go.
SERVER_ONLY void leader_run(struct descriptor *rendezvous);
