// Making child processes. A child's server thread is started here and not in a fork handler, so
// that it inherits whatever the host's own handlers change.
#include "shim/base/io/log.h"
#include "shim/hooks/hook.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_thread.h"
#include "shim/process/threads/thread_limit.h"
#include "shim/profiles/threads/lifecycle.h"

#include <errno.h>
#include <unistd.h>

static void resume_in_child(void) {
    if (self_is_ours())
        lifecycle_start();
    server_thread_resume_in_child();
}

HOOK(pid_t, fork, (void)) {
    struct thread_limit_attempt attempt = {0};
    int host_errno = errno;
    pid_t child;
    while ((child = REAL(fork)()) < 0 && errno == EAGAIN && thread_limit_should_retry(&attempt))
        errno = host_errno;
    if (child == 0)
        resume_in_child();
    return child;
}

HOOK(int, daemon, (int keeps_directory, int keeps_files)) {
    if (self_is_ours())
        log_print_postponed();
    server_jobs_finish(SERVER_JOB_FINISH); // libc ends the parent where no hook sees it
    uint64_t parent = self.identity;
    int result = REAL(daemon)(keeps_directory, keeps_files);
    if (self.identity != parent)
        resume_in_child();
    return result;
}

HOOK(pid_t, forkpty, (int *master, char *name, const void *modes, const void *size)) {
    pid_t child = REAL(forkpty)(master, name, modes, size);
    if (child == 0)
        resume_in_child();
    return child;
}
