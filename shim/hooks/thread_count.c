// Leaves our thread out of the counts of programs that object to a second one.
#include "shim/base/io/proc_stat.h"
#include "shim/hooks/hook.h"
#include "shim/process/threads/server_thread.h"
#include "shim/runtimes/runtimes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

// Some versions of musl make these names macros.
#undef fopen64
#undef fstatat64

// Chromium, and all that is built on it, aborts a helper process that has a second thread. It
// counts the links of /proc/self/task. The hooks in privilege.c keep our thread inside whatever
// sandbox the process then enters.
static int hide_our_link(int result, const char *path, void *found) {
    struct stat *status = found;
    if (result != 0 || !path || status->st_size != 0 || !S_ISDIR(status->st_mode) || local.in_shim)
        return result;
    path += strncmp(path, "/proc/", strlen("/proc/")) == 0 ? strlen("/proc/") : 0;
    if ((strcmp(path, "self/task") == 0 || strcmp(path, "self/task/") == 0) && self_is_ours() &&
        server_thread_is_running() && status->st_nlink > 3)
        status->st_nlink--;
    return result;
}

// Replaces an open /proc/self/stat with a copy that has one thread less. The file is never rewound,
// since a filter may forbid lseek.
static __attribute__((noinline)) FILE *hide_in_stat(FILE *file) {
    char line[sizeof(struct proc_stat)], *rest = NULL;
    bool shows_ours = file && self_is_ours() && server_thread_is_running();
    FILE *copy = shows_ours ? fmemopen(NULL, sizeof line, "w+") : NULL;
    if (!copy)
        return file;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);
    char *space = strrchr(line, ')');
    for (int field = PROC_STAT_STATE; space && field <= PROC_STAT_THREADS; field++)
        space = strchr(space + 1, ' ');
    long count = space ? strtol(space, &rest, 10) : 0;
    if (count > 1)
        fprintf(copy, "%.*s %ld%s", (int)(space - line), line, count - 1, rest);
    else
        fputs(line, copy);
    rewind(copy);
    return copy;
}

// Each hook gets a C name other than its symbol's, since libc's headers declare these functions
// with various types, or define them inline.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STAT_AT(name, parameters, arguments)                                                       \
    EXPORT int hooked_##name parameters __asm__(#name);                                            \
    REAL_FUNCTION_AS(hooked_##name, #name, REAL_LIBC, NULL);                                       \
    int hooked_##name parameters {                                                                 \
        return hide_our_link(REAL(hooked_##name) arguments, path, status);                         \
    }

// Others get the real file, since they may keep it open and read it again.
#define OPEN(name)                                                                                 \
    EXPORT FILE *hooked_##name(const char *path, const char *mode) __asm__(#name);                 \
    REAL_FUNCTION_AS(hooked_##name, #name, REAL_LIBC, NULL);                                       \
    FILE *hooked_##name(const char *path, const char *mode) {                                      \
        if (runtimes_counts_threads((uintptr_t)__builtin_return_address(0)) && path &&             \
            strcmp(path, "/proc/self/stat") == 0)                                                  \
            return hide_in_stat(REAL(hooked_##name)(path, mode));                                  \
        return REAL(hooked_##name)(path, mode);                                                    \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
OPEN(fopen)
OPEN(fopen64)
STAT_AT(fstatat, (int at, const char *path, void *status, int flags), (at, path, status, flags))
STAT_AT(fstatat64, (int at, const char *path, void *status, int flags), (at, path, status, flags))
// What a program calls if it was built for glibc before 2.33.
STAT_AT(__fxstatat64, (int version, int at, const char *path, void *status, int flags),
        (version, at, path, status, flags))
