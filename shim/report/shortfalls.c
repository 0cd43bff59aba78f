#include "shim/report/shortfalls.h"

#include "shim/process/self.h"
#include "shim/report/kinds.h"
#include "shim/stack/dwarf.h"

#include <unistd.h>

static const char NO_LIBUNWIND[] =
    "libunwind could not be loaded, so stacks follow frame pointers, and stop or skip callers in "
    "code built without them. Install libunwind8.";

size_t shortfalls_of_every_profile(const char *sentences[SHORTFALLS_MAX]) {
    size_t count = warnings_list(sentences);
    if (!dwarf_is_loaded())
        sentences[count++] = NO_LIBUNWIND;
    return count;
}

size_t shortfalls_of_process(const char *sentences[SHORTFALLS_MAX]) {
    size_t count = shortfalls_of_every_profile(sentences);
    if (self.bypasses_allocator_hooks)
        sentences[count++] = heap_report_bypassed;
    if (access("/proc/self/task", R_OK) != 0)
        sentences[count++] = "/proc can't be read, so threads that libc started are not seen, and "
                             "waiting threads have no names.";
    else if (access("/proc/thread-self/syscall", R_OK) != 0 && geteuid() != 0)
        sentences[count++] = "The process is not dumpable, so a thread that waits in a call that "
                             "we don't interpose has no stack.";
    return count;
}
