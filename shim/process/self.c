#include "shim/process/self.h"

#include "shim/base/clock.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>

// Arguments past this are left out.
#define MAX_ARGUMENTS (256 * KIB)

struct self self = {.name = "", .arguments = ""};

static size_t copy_arguments(char *copy, char **arguments) {
    size_t size = 0;
    for (; *arguments && size + strlen(*arguments) < MAX_ARGUMENTS; arguments++)
        size = (size_t)(stpcpy(copy + size, *arguments) - copy) + 1;
    return size;
}

static size_t read_arguments(char *copy) {
    long file = KERNEL(openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    long size = KERNEL(read, file, copy, MAX_ARGUMENTS - 1);
    KERNEL(close, file);
    return size > 0 ? (size_t)size : 0;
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

// The executable's malloc may be a stub, or a wrapper, that leads to ours. Only a call can tell.
static bool malloc_bypasses_us(void) {
    void *(*first_malloc)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc");
    if (first_malloc == malloc)
        return false;
    size_t slow_paths = local.slow_path_count;
    local.heap_countdown = 0;
    ((void (*)(void *))dlsym(RTLD_DEFAULT, "free"))(first_malloc(1));
    return local.slow_path_count == slow_paths;
}

uint64_t self_identity(void) {
    if (unlikely(self.identity == 0))
        take_identity();
    return self.identity;
}

void self_start(char **arguments) {
    if (self.id != KERNEL(getpid))
        take_identity();
    size_t size = arguments ? 1 : MAX_ARGUMENTS;
    for (char **next = arguments; next && *next && size < MAX_ARGUMENTS; next++)
        size += strlen(*next) + 1;
    char *copy = pages_map(size < MAX_ARGUMENTS ? size : MAX_ARGUMENTS, PAGES_INHERITED);
    if (copy) {
        self.arguments = copy;
        self.arguments_size = arguments ? copy_arguments(copy, arguments) : read_arguments(copy);
    }
    const char *slash = strrchr(self.arguments, '/');
    self.name = slash ? slash + 1 : self.arguments;
    self.allocator = (uintptr_t)libc_next("malloc");
    self.bypasses_allocator_hooks = malloc_bypasses_us();
}

void self_after_fork(void) {
    take_identity();
}
