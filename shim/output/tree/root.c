#include "shim/output/tree/root.h"

#include "shim/base/io/log.h"
#include "shim/base/libc.h"
#include "shim/group/channel.h"
#include "shim/output/tree/collector.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal_bits.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio_ext.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// The longest that the root's end is delayed. The summary is printed later all the same.
#define TIMEOUT (8 * SECOND)
#define STDOUT_TIMEOUT SECOND

// An orphan would become an ordinary child of such a process, whose wait would then never run out.
static bool adopts_orphans(void) {
    int is_subreaper = 0;
    KERNEL(prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return self.id == 1 || is_subreaper;
}

// In a child of the root, which it leaves with an errno or 0. CLONE_PARENT gives the collector this
// child's exit signal, which is none, so that no plain wait sees it.
CHECKS_ITS_CONTEXT static void launch(const struct collector_root *root, bool stays_child) {
    int error = collector_open(root);
    long child = error ? -error : KERNEL(clone, stays_child ? CLONE_PARENT : 0);
    if (child == 0)
        collector_run();
    KERNEL(exit, child < 0 ? -child : 0);
}

// Returns why not, or NULL.
static const char *start_collector(void) {
    struct collector_root root = {.usage = link_read_usage(),
                                  .cpu = clock_cpu(CLOCK_PROCESS_CPUTIME_ID)};
    if (KERNEL(readlinkat, AT_FDCWD, "/proc/self", root.number, sizeof root.number - 1) <= 0)
        return "it needs /proc";
    if (preflight_forks_into_another_namespace())
        return "this process's children start in another PID namespace";
    bool stays_child = adopts_orphans();
    uint64_t mask = change_real_mask(SIG_BLOCK, UINT64_MAX);
    long child = KERNEL(clone, CLONE_UNTRACED);
    if (child == 0)
        launch(&root, stays_child);
    int status = 0;
    if (child > 0)
        KERNEL(wait4, child, &status, __WALL, NULL);
    change_real_mask(SIG_SETMASK, mask);
    int error = child < 0 ? (int)-child : WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
    return error == EAGAIN ? "there is no room for one more process (ulimit -u)"
           : error         ? libc_error_text(error)
                           : NULL;
}

bool root_start(bool is_allowed) {
    if (!link_inherit()) {
        link_create();
        bool is_wanted = is_allowed && KERNEL(fcntl, STDERR_FILENO, F_GETFD) >= 0;
        const char *obstacle = is_wanted ? start_collector() : NULL;
        if (obstacle)
            log_error("no summary will be printed: %s", obstacle);
        if (obstacle || !is_wanted)
            link_own.root = 0;
        link_export();
    }
    if (!is_allowed)
        link_own.root = 0;
    return link_own.root;
}

SIGNAL_SAFE static bool is_root(void) {
    return link_own.root && self.mode != SELF_PASSIVE && KERNEL(getpid) == link_own.root;
}

// Returns the events, or 0 if the time ran out.
SIGNAL_SAFE static int await(int number, short event, int64_t timeout) {
    struct timespec rest = clock_timespec(timeout); // the kernel counts it down
    struct pollfd entry = {number, .events = event};
    while (KERNEL(ppoll, &entry, 1, &rest) == -EINTR)
        ;
    return entry.revents;
}

// This does without the server thread, which an excluded program lacks. If it fails, the collector
// still sees the root go.
void root_end(int signal) {
    int number = is_root() ? link_connect() : -1;
    if (number < 0)
        return;
    struct link_hello hello = {link_own.password, .is_end = true, signal, link_read_usage()};
    struct channel_frame header = {CHANNEL_HELLO, .size = sizeof hello};
    KERNEL(sendto, number, &header, offsetof(struct channel_frame, bytes), MSG_NOSIGNAL);
    KERNEL(sendto, number, &hello, sizeof hello, MSG_NOSIGNAL);
    await(number, POLLIN, TIMEOUT);
    KERNEL(close, number);
}

// libc flushes stdout last, after the other destructors and files. A SIGPIPE here would lose those,
// so it is left to libc if its reader has gone, or is slow.
void root_flush_stdout(void) {
    if (!is_root() || ftrylockfile(stdout) != 0)
        return;
    if (__fpending(stdout) > 0 && await(STDOUT_FILENO, POLLOUT, STDOUT_TIMEOUT) == POLLOUT)
        fflush(stdout);
    funlockfile(stdout);
}
