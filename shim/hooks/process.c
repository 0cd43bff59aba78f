// Ending the process, starting other programs, and loading code.
#include "shim/base/local.h"
#include "shim/hooks/hook.h"
#include "shim/process/gate.h"
#include "shim/process/loader.h"
#include "shim/process/server_thread.h"
#include "shim/process/signal.h"
#include "shim/process/thread_limit.h"
#include "shim/profiles/blind_spots.h"
#include "shim/profiles/perf.h"
#include "shim/runtimes/peek.h"

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

typedef char *const *strings;

HOOK(void, _exit, (int status)) {
    server_jobs_finish(SERVER_JOB_FINISH);
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status) {
    _exit(status);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXEC(name, parameters, arguments)                                                          \
    HOOK(int, name, parameters) {                                                                  \
        server_jobs_finish(SERVER_JOB_BEFORE_EXEC);                                                \
        perf_before_exec();                                                                        \
        signal_before_exec();                                                                      \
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
        } while (error == EAGAIN && thread_limit_make_room(&attempt));                             \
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
EXEC(execve, (const char *path, strings words, strings variables), (path, words, variables))
EXEC(execv, (const char *path, strings words), (path, words))
EXEC(execvp, (const char *path, strings words), (path, words))
EXEC(execvpe, (const char *path, strings words, strings variables), (path, words, variables))
EXEC(fexecve, (int file, strings words, strings variables), (file, words, variables))
EXEC(execveat, (int directory, const char *path, strings words, strings variables, int flags),
     (directory, path, words, variables, flags))
EXEC_LIST(execl, execv(path, words))
EXEC_LIST(execlp, execvp(path, words))
EXEC_LIST(execle, execve(path, words, va_arg(list, strings)))
SPAWN(posix_spawn)
SPAWN(posix_spawnp)

HOOK(int, dlclose, (void *handle)) {
    // clang-format on
    gate_close(GATE_UNLOAD);
    loader_note_unload(handle);
    int result = PEEK_AROUND(true, REAL(dlclose)(handle));
    loader_note_unload(handle);
    gate_open(GATE_UNLOAD);
    return result;
}

// The loader goes by the return address, for $ORIGIN and the like. So these two end in a jump.
HOOK(void *, dlopen, (const char *path, int flags)) {
    enum { DEEPBIND = 8 }; // which only glibc has
    if (flags & DEEPBIND)
        blind_spots_note(BLIND_TO_DEEPBIND);
    return REAL(dlopen)(path, flags);
}

HOOK(void *, dlmopen, (long space, const char *path, int flags)) {
    if (space != 0 && !local.in_shim)
        blind_spots_note(BLIND_TO_NAMESPACE);
    return REAL(dlmopen)(space, path, flags);
}
