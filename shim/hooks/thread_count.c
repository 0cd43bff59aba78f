// Chromium, and all that is built on it, aborts a helper process that has a second thread. It
// counts the links of /proc/self/task, so that count leaves ours out. The hooks in privilege.c keep
// our thread inside whatever sandbox the process then enters.
#include "shim/hooks/hook.h"
#include "shim/process/threads/server_thread.h"

#include <sys/stat.h>

// Some versions of musl make the name a macro.
#undef fstatat64

static int hide_our_thread(int result, const char *path, void *found) {
    struct stat *status = found;
    if (result != 0 || !path || status->st_size != 0 || !S_ISDIR(status->st_mode) || local.in_shim)
        return result;
    path += strncmp(path, "/proc/", strlen("/proc/")) == 0 ? strlen("/proc/") : 0;
    if ((strcmp(path, "self/task") == 0 || strcmp(path, "self/task/") == 0) && self_is_ours() &&
        server_thread_is_running() && status->st_nlink > 3)
        status->st_nlink--;
    return result;
}

// Each hook gets a C name other than its symbol's, since libc's headers declare these functions
// with various types, or define them inline.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STAT_AT(name, parameters, arguments)                                                       \
    EXPORT int hooked_##name parameters __asm__(#name);                                            \
    REAL_FUNCTION_AS(hooked_##name, #name, REAL_LIBC, NULL);                                       \
    int hooked_##name parameters {                                                                 \
        return hide_our_thread(REAL(hooked_##name) arguments, path, status);                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
STAT_AT(fstatat, (int at, const char *path, void *status, int flags), (at, path, status, flags))
STAT_AT(fstatat64, (int at, const char *path, void *status, int flags), (at, path, status, flags))
// What a program calls if it was built for glibc before 2.33.
STAT_AT(__fxstatat64, (int version, int at, const char *path, void *status, int flags),
        (version, at, path, status, flags))
