// Starting other programs.
#include "shim/hooks/exec.h"

#include "shim/hooks/hook.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/stop.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/process/threads/thread_limit.h"
#include "shim/profiles/cpu/perf.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef char *const *strings;

static bool is_program(int directory, const char *path, int flags) {
    struct stat status = {0};
    return KERNEL(newfstatat, directory, path, &status, flags & AT_EMPTY_PATH) == 0 &&
           S_ISREG(status.st_mode) && status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

// Without PATH, libc has a list of its own.
static bool is_on_path(const char *name) {
    const char *list = getenv("PATH");
    size_t name_size = strlen(name) + 1;
    for (const char *start = list, *end; list; start = end + 1) {
        end = strchrnul(start, ':');
        size_t length = (size_t)(end - start);
        if (length + name_size < PATH_MAX) {
            char path[length + 1 + name_size];
            char *slash = mempcpy(path, start, length);
            *slash = '/';
            memcpy(slash + (length > 0), name, name_size);
            if (is_program(AT_FDCWD, path, 0))
                return true;
        }
        if (!*end)
            return false;
    }
    return true;
}

// Programs search for a file by trying to execute each candidate. So we finish replies and write
// files only if the file is there and executable.
void exec_begin(int directory, const char *path, int flags) {
    if (self_is_ours() &&
        (flags == EXEC_SEARCHES && !strchr(path, '/') ? is_on_path(path)
                                                      : is_program(directory, path, flags)))
        server_jobs_finish(SERVER_JOB_BEFORE_EXEC);
    stop_if_ending();
    perf_before_exec();
    signal_before_exec();
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXEC(name, parameters, arguments, ...)                                                     \
    HOOK(int, name, parameters) {                                                                  \
        exec_begin(__VA_ARGS__);                                                                   \
        int result = REAL(name) arguments;                                                         \
        signal_after_exec();                                                                       \
        return result;                                                                             \
    }

#define SPAWN(name)                                                                                \
    HOOK(int, name,                                                                                \
         (pid_t * child, const char *path, const posix_spawn_file_actions_t *actions,              \
          const posix_spawnattr_t *attributes, strings words, strings variables)) {                \
        struct thread_limit_attempt attempt = {0};                                                 \
        int error;                                                                                 \
        do {                                                                                       \
            signal_before_exec();                                                                  \
            error = REAL(name)(child, path, actions, attributes, words, variables);                \
            signal_after_exec();                                                                   \
        } while (error == EAGAIN && thread_limit_should_retry(&attempt));                          \
        return error;                                                                              \
    }

// The words are gathered as libc gathers them, on the stack: this may be a child of vfork.
#define EXEC_LIST(name, call)                                                                      \
    EXPORT int name(const char *path, const char *first, ...) {                                    \
        va_list list;                                                                              \
        size_t count = 1;                                                                          \
        va_start(list, first);                                                                     \
        for (const char *volatile word = first; word; word = va_arg(list, const char *))           \
            count++;                                                                               \
        va_end(list);                                                                              \
        char *words[count];                                                                        \
        va_start(list, first);                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            words[i] = i == 0 ? (char *)first : va_arg(list, char *);                              \
        int result = call;                                                                         \
        va_end(list);                                                                              \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
EXEC(execve, (const char *path, strings words, strings variables), (path, words, variables),
     AT_FDCWD, path, 0)
EXEC(execv, (const char *path, strings words), (path, words), AT_FDCWD, path, 0)
EXEC(execvp, (const char *path, strings words), (path, words), AT_FDCWD, path, EXEC_SEARCHES)
EXEC(execvpe, (const char *path, strings words, strings variables), (path, words, variables),
     AT_FDCWD, path, EXEC_SEARCHES)
EXEC(fexecve, (int file, strings words, strings variables), (file, words, variables),
     file, "", AT_EMPTY_PATH)
EXEC(execveat, (int directory, const char *path, strings words, strings variables, int flags),
     (directory, path, words, variables, flags), directory, path, flags)
EXEC_LIST(execl, execv(path, words))
EXEC_LIST(execlp, execvp(path, words))
EXEC_LIST(execle, execve(path, words, va_arg(list, strings)))
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
