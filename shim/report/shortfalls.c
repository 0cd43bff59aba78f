#include "shim/report/shortfalls.h"

#include "shim/base/io/file.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/bypass.h"
#include "shim/report/kinds/kinds.h"
#include "shim/runtimes/runtimes.h"

#include <unistd.h>

static const char NO_TIMERS[] =
    "The seccomp filter forbids timers, so running threads have no stacks in CPU, wall and thread "
    "profiles or in traces. Allow timer_create, timer_settime and timer_delete (@timer in "
    "systemd).";

static const char UNTESTED_FILTER[] =
    "A seccomp filter is in force, and no child process could be started to test it. So no timer "
    "is used, and running threads have no stacks in CPU, wall and thread profiles or in traces.";

size_t shortfalls_of_every_profile(const char *sentences[SHORTFALLS_MAX]) {
    size_t count = warnings_list(sentences);
    count += runtimes_list_caveats(sentences + count);
    if (preflight_forbidden_call(CALL_FOR_TIMERS))
        sentences[count++] = preflight_is_complete() ? NO_TIMERS : UNTESTED_FILTER;
    return count;
}

size_t shortfalls_of_process(const char *sentences[SHORTFALLS_MAX]) {
    size_t count = shortfalls_of_every_profile(sentences);
    count += blind_spots_list(sentences + count);
    if (access("/proc/self/task", R_OK) != 0)
        sentences[count++] = "/proc can't be read, so threads that libc started are not seen, and "
                             "waiting threads have no names.";
    else if (access(file_of_thread("syscall").path, R_OK) != 0 && geteuid() != 0)
        sentences[count++] = "The process is not dumpable, so a thread that waits in a call that "
                             "we don't interpose has no stack.";
    return count;
}
