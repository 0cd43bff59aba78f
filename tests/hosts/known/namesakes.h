#pragma once

#include "tests/hosts/known/known.h"

#define allocate(mebibytes)                                                                        \
    ({                                                                                             \
        KEEP(malloc((mebibytes)*MIB));                                                             \
        KEEP(0);                                                                                   \
    })

void call_other_file();
