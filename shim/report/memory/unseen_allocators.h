// Says which allocators in the program the heap profile does not see, and why.
#pragma once

#include "shim/report/caveat_list.h"

SERVER_ONLY void unseen_allocators_find(struct caveat_list *list);
