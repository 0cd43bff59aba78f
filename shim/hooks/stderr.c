// Calls with which a service leaves behind the stderr that it started with. Lines that we have held
// back are printed first.
#include "shim/base/io/log.h"
#include "shim/hooks/hook.h"
#include "shim/process/self.h"

#include <unistd.h>

static void before_replacing(int number) {
    if (number == STDERR_FILENO && self_is_ours())
        log_before_losing_stderr();
}

HOOK(int, dup2, (int from, int to)) {
    before_replacing(to);
    return REAL(dup2)(from, to);
}

HOOK(int, dup3, (int from, int to, int flags)) {
    before_replacing(to);
    return REAL(dup3)(from, to, flags);
}

HOOK(pid_t, setsid, (void)) {
    if (self_is_ours())
        log_print_postponed();
    return REAL(setsid)();
}
