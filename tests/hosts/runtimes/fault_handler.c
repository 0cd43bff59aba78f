// A library that handles SIGSEGV, and expects to see none.

#include "tests/hosts/hazards/hazard.h"

static void on_fault(int number) {
    _exit(number);
}

__attribute__((constructor)) static void load(void) {
    hazard_handle(SIGSEGV, on_fault, 0);
}
