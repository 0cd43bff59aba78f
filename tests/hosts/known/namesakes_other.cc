// A second source file for namesakes.cc.

#include "tests/hosts/known/namesakes.h"

SITE void work() {
    allocate(29);
}

extern "C" __attribute__((noinline)) void parse(void) {
    allocate(31);
}

void call_other_file() {
    work();
    parse();
    KEEP(0);
}
