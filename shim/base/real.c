#include "shim/base/real.h"

#include "shim/base/arch.h"
#include "shim/base/dynamic.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/memory/pages.h"

#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/mman.h>

extern struct real_function __start_real_functions[] __attribute__((weak, visibility("hidden")));
extern struct real_function __stop_real_functions[] __attribute__((weak, visibility("hidden")));

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static const char *const first_members[REAL_FAMILIES] = {
    [REAL_NEW] = "_Znwm",
    [REAL_MALLOCX] = "sdallocx",
    [REAL_RING] = "__io_uring_get_cqe",
};

SPARSE struct real_early_header real_early[REAL_EARLY_UNITS];
static _Atomic size_t early_used;
static bool all_found;

static long missing(void) {
    errno = ENOSYS;
    return -1;
}

static void *next_definition(const char *name) {
    void *address = libc_next(name);
    // The first call takes the message, which the host must not find, and the second frees it.
    while (!address && dlerror())
        ;
    return address;
}

bool real_use_early_memory(bool uses) {
    bool used = local.uses_early_memory;
    local.uses_early_memory = uses;
    local.heap_countdown = 0;
    local.heap_rate = 0;
    return used;
}

// The caller may be the host's allocator, so whatever dlsym allocates comes from early memory.
static void *look_up(const char *name) {
    int host_errno = errno;
    bool was_early = real_use_early_memory(true);
    void *address = next_definition(name);
    real_use_early_memory(was_early);
    errno = host_errno;
    return address;
}

void *real_find(struct real_function *function) {
    if (all_found)
        return function->address;
    void *address = look_up(function->name);
    return function->address = address || function->family != REAL_LIBC ? address : (void *)missing;
}

// The loader passes over a symbol whose value is zero. Our symbol table is in a segment without
// code, so it can be made writable for a moment.
static void withdraw_exports(void) {
    uintptr_t base = (uintptr_t)&__ehdr_start;
    struct dynamic tables = dynamic_read((uintptr_t)_DYNAMIC, base, base, NULL);
    uintptr_t symbols = tables.symbols, names = tables.names;
    uintptr_t first_page = symbols & -pages_size();
    if (!symbols || names < symbols ||
        KERNEL(mprotect, first_page, names - first_page, PROT_READ | PROT_WRITE))
        return;
    for (const struct real_function *function = __start_real_functions;
         function < __stop_real_functions; function++) {
        if (function->address && function->address != (void *)missing)
            continue;
        for (ElfW(Sym) *symbol = (ElfW(Sym) *)symbols; (uintptr_t)(symbol + 1) <= names; symbol++)
            if (base + symbol->st_value == (uintptr_t)function->hook)
                symbol->st_value = 0;
    }
    KERNEL(mprotect, first_page, names - first_page, PROT_READ);
}

// A failed dlsym allocates its message. libc's family comes first, so malloc has been found by the
// time that the look-up of another family fails.
void real_find_all(void) {
    for (size_t family = 0; family < REAL_FAMILIES; family++) {
        if (family != REAL_LIBC && !next_definition(first_members[family]))
            continue;
        for (struct real_function *function = __start_real_functions;
             function < __stop_real_functions; function++)
            if (function->family == family)
                real_find(function);
    }
    all_found = true;
    withdraw_exports();
}

void *real_early_allocate(size_t size) {
    size_t units = 2 + size / sizeof *real_early;
    size_t first =
        size < sizeof real_early ? atomic_fetch_add(&early_used, units) : REAL_EARLY_UNITS;
    if (first + units > REAL_EARLY_UNITS)
        return NULL;
    real_early[first].size = size;
    return &real_early[first + 1];
}

size_t real_early_size(const void *address) {
    return ((const struct real_early_header *)address - 1)->size;
}
