#include "shim/process/memory_lock.h"

#include "shim/base/arch.h"
#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/base/local.h"
#include "shim/base/memory/pages.h"
#include "shim/process/modules.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_jobs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define JOB_TIMEOUT (5 * SECOND)

static _Atomic bool has_locked;

static void each_of_ours(pages_visitor *visit, void *context) {
    const struct module *us = modules_find((uintptr_t)each_of_ours);
    if (us)
        visit(us->header, (us->end - us->header) & -pages_size(), context);
    pages_each(visit, context);
}

static void unlock(uintptr_t start, size_t size, void *unused) {
    (void)unused;
    KERNEL(munlock, start, size);
}

// The lowest of our ranges that ends after `from`, cut off at the end of the search.
struct search {
    uintptr_t from, start, end;
};

static void consider(uintptr_t start, size_t size, void *argument) {
    struct search *search = argument;
    if (start + size > search->from && start < search->start) {
        search->start = start;
        search->end = start + size;
    }
}

struct pass {
    bool locks;
    size_t total;
};

static void visit_mapping(const char *line, void *argument) {
    struct pass *pass = argument;
    char *rest;
    uintptr_t from = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
    while (from < end && !strstr(line, "[vsyscall]")) {
        struct search ours = {from, end, end};
        each_of_ours(consider, &ours);
        size_t size = ours.start > from ? ours.start - from : 0;
        pass->total += size;
        if (pass->locks && size)
            KERNEL(mlock, from, size); // which fails for pages that can't be touched
        from = ours.end;
    }
}

void memory_lock_job(void) {
    struct rlimit limit = {0};
    struct pass pass = {0};
    KERNEL(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    pass.locks = !arch_is_forbidden[SYS_mlock] &&
                 file_each_line(file_of_thread("maps").path, visit_mapping, &pass) &&
                 pass.total <= limit.rlim_cur;
    has_locked = pass.locks && file_each_line(file_of_thread("maps").path, visit_mapping, &pass);
}

// The kernel refuses MCL_CURRENT if all that is mapped, ours included, is over the limit.
static bool lock_without_ours(int (*lock_all)(int), int flags) {
    return errno == ENOMEM && (flags & ~MCL_FUTURE) == MCL_CURRENT &&
           server_jobs_ask(SERVER_JOB_LOCK_MEMORY, clock_now() + JOB_TIMEOUT) && has_locked &&
           (!(flags & MCL_FUTURE) || lock_all(MCL_FUTURE) == 0);
}

int memory_lock_all(int (*lock_all)(int flags), int flags) {
    if (local.in_shim || !self_may_record())
        return lock_all(flags);
    if (flags & MCL_FUTURE)
        pages_avoid_locking();
    int host_errno = errno;
    if (lock_all(flags) != 0 && !lock_without_ours(lock_all, flags))
        return -1;
    each_of_ours(unlock, NULL);
    errno = host_errno;
    return 0;
}
