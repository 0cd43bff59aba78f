#include "shim/base/real.h"

#include "shim/base/libc.h"
#include "shim/base/local.h"

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>

extern struct real_function __start_real_functions[] __attribute__((weak, visibility("hidden")));
extern struct real_function __stop_real_functions[] __attribute__((weak, visibility("hidden")));

static const char *const first_members[REAL_FAMILIES] = {
    [REAL_NEW] = "_Znwm",
    [REAL_MALLOCX] = "mallocx",
};

struct early_header {
    alignas(max_align_t) size_t size;
};

static struct early_header early[32 * KIB / sizeof(struct early_header)];
static _Atomic size_t early_used;
static bool all_found;

static long missing(void) {
    errno = ENOSYS;
    return -1;
}

static void *look_up(const char *name) {
    int host_errno = errno;
    bool was_finding = local.finding_real;
    local.finding_real = true;
    local.heap_countdown = 0;
    local.heap_drawn = false;
    void *address = libc_next(name);
    // The first call takes the message, which the host must not find, and the second frees it.
    while (!address && dlerror())
        ;
    local.finding_real = was_finding;
    errno = host_errno;
    return address;
}

void *real_find(struct real_function *function) {
    if (all_found)
        return function->address;
    void *address = look_up(function->name);
    return function->address = address || function->family != REAL_LIBC ? address : (void *)missing;
}

void real_find_all(void) {
    bool present[REAL_FAMILIES];
    for (size_t family = 0; family < REAL_FAMILIES; family++)
        present[family] = !first_members[family] || look_up(first_members[family]);
    for (struct real_function *function = __start_real_functions; function < __stop_real_functions;
         function++)
        if (present[function->family])
            real_find(function);
    all_found = true;
}

void *real_early_allocate(size_t size) {
    size_t units = 2 + size / sizeof *early;
    size_t place = size < sizeof early ? atomic_fetch_add(&early_used, units) : COUNT_OF(early);
    if (place + units > COUNT_OF(early))
        return NULL;
    early[place].size = size;
    return &early[place + 1];
}

bool real_early_holds(const void *address) {
    return (uintptr_t)address - (uintptr_t)early < sizeof early;
}

size_t real_early_size(const void *address) {
    return ((const struct early_header *)address - 1)->size;
}
