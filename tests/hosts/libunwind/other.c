// Stands for a version of libunwind that only the host has. It says so when it is loaded.
#include <stdio.h>

int unw_newest_version(void) {
    return 99;
}

__attribute__((constructor)) static void announce(void) {
    fputs("other libunwind loaded\n", stderr);
}
