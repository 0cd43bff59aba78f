// Namesakes of the static functions in service.cc.
#include "tests/hosts/builds/spin.h"

#ifdef SECOND_BUILD
#line 300
#endif

APART static void work(long micros) {
    SPIN(micros);
}

APART static void flush(long micros) {
    SPIN(micros);
}

void (*const store_work)(long) = work, (*const store_flush)(long) = flush;
