#include "shim/process/self.h"

#include "shim/base/clock.h"
#include "shim/base/local.h"
#include "shim/base/memory/pages.h"
#include "shim/support/path.h"

#include <errno.h>
#include <limits.h>
#include <sys/auxv.h>

struct self self = {.name = ""};

// If argv[0] has a space or an equals sign, it is a title. That may hold a secret which the program
// goes on to wipe, so we take the name of the executed file instead.
const char *self_find_name(void) {
    static char name[NAME_MAX + 1];
    const char *path = program_invocation_name;
    if (!path || strpbrk(path, " ="))
        path = (const char *)getauxval(AT_EXECFN);
    return strncpy(name, path_base_name(path ? path : ""), NAME_MAX);
}

static void mark_as_original(void) {
    enum { WIPE_ON_FORK = 18 };
    if (!self.is_original && (self.is_original = pages_map(pages_size(), PAGES_INHERITED)))
        KERNEL(madvise, self.is_original, pages_size(), WIPE_ON_FORK);
    if (self.is_original)
        *self.is_original = true;
}

static void take_identity(void) {
    self.id = (pid_t)KERNEL(getpid);
    mark_as_original();
    self.started = clock_now();
    local.random = hash_word(hash_word(self.identity, (uint64_t)self.id), (uint64_t)self.started);
    self.identity = local_random() >> 2 | 1;
}

uint64_t self_identity(void) {
    if (unlikely(self.identity == 0))
        take_identity();
    return self.identity;
}

void self_start(void) {
    if (self.id != KERNEL(getpid))
        take_identity();
    self.name = self_find_name();
}

void self_after_fork(void) {
    take_identity();
}
