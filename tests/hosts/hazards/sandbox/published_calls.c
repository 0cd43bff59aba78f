// Prints the name of each published system call, and what it is used for. Those for perf events are
// left out: by default they are never made under a filter. The call for patches has another row
// too.

#include "shim/process/calls.h"

#include <stdio.h>

int main(void) {
    static const char *const uses[CALL_USES] = {
        [CALL_UNTESTED] = "untested", [CALL_FOR_EVERYTHING] = "everything",
        [CALL_FOR_TIMERS] = "timers", [CALL_FOR_SOCKETS] = "sockets",
        [CALL_FOR_HTTPS] = "https",   [CALL_FOR_FILES] = "files",
        [CALL_OPTIONAL] = "optional",
    };
    for (size_t i = 0; i < COUNT_OF(calls_table); i++)
        if (calls_table[i].use != CALL_FOR_PERF && calls_table[i].use != CALL_FOR_PATCHES)
            printf("%s %s\n", calls_table[i].name, uses[calls_table[i].use]);
}
