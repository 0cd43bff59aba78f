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

#define PROGRAM_FUNCTION(name)                                                                     \
    struct real_function real_program_##name                                                       \
        __attribute__((section("real_functions"), aligned(8))) = {NULL, #name, REAL_PROGRAM,       \
                                                                  false}
PROGRAM_FUNCTION(malloc);
PROGRAM_FUNCTION(free);
PROGRAM_FUNCTION(realloc);
PROGRAM_FUNCTION(memalign);
PROGRAM_FUNCTION(malloc_usable_size);

static const char *const first_members[REAL_FAMILIES] = {
    [REAL_NEW] = "_Znwm",
    [REAL_MALLOCX] = "sdallocx",
    [REAL_RING] = "__io_uring_get_cqe",
};

// A function that only libc has.
static const char LIBC_MARK[] = "__libc_start_main";

enum { MAX_SUCCESSORS = 64 };

SPARSE struct real_early_header real_early[REAL_EARLY_UNITS];
static _Atomic size_t early_used;
static bool all_found;

static long missing(void) {
    errno = ENOSYS;
    return -1;
}

bool real_use_early_memory(bool uses) {
    bool used = local.uses_early_memory;
    local.uses_early_memory = uses;
    local_clear_heap_gaps();
    return used;
}

// The caller may be the host's allocator, so whatever dlsym allocates comes from early memory.
static void *look_up_in(enum real_family family, const char *name) {
    int host_errno = errno;
    bool was_early = real_use_early_memory(true);
    void *address = family == REAL_PROGRAM ? dlsym(RTLD_DEFAULT, name) : libc_next(name);
    // The first call takes the message, which the host must not find, and the second frees it.
    while (!address && dlerror())
        ;
    real_use_early_memory(was_early);
    errno = host_errno;
    return address;
}

static void *look_up(const char *name) {
    return look_up_in(REAL_LIBC, name);
}

void *real_next_malloc(void) {
    static void *next;
    return next ? next : (next = look_up("malloc"));
}

void real_redirect(void *(*replacement)(void *function)) {
    for (struct real_function *function = __start_real_functions; function < __stop_real_functions;
         function++)
        if (function->family != REAL_PROGRAM)
            function->address = replacement(function->address);
}

static void *keep(struct real_function *function, void *address) {
    return function->address = address || function->family != REAL_LIBC ? address : (void *)missing;
}

// The objects that were loaded after us, in order, up to the first whose tables we can't search.
struct successors {
    struct successor {
        struct dynamic tables;
        uintptr_t bias;
    } objects[MAX_SUCCESSORS];
    size_t count;
    const struct successor *libc;
    bool is_past_us, is_whole;
    bool follows_allocator; // an object before us has a calloc of its own
};

static int add_successor(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct successors *successors = argument;
    uintptr_t bias = object->dlpi_addr, section = dynamic_section_of(object);
    if (!successors->is_past_us || !section) {
        struct dynamic own = dynamic_of(object);
        successors->is_past_us |= section == (uintptr_t)_DYNAMIC;
        successors->follows_allocator |= !successors->is_past_us && own.gnu_hash &&
                                         dynamic_find(&own, "calloc", dynamic_hash("calloc"));
        return 0;
    }
    struct dynamic tables = dynamic_read(section, bias, bias, NULL);
    if (!tables.gnu_hash || successors->count == MAX_SUCCESSORS)
        return 1;
    struct successor *added = &successors->objects[successors->count++];
    *added = (struct successor){tables, bias};
    if (!successors->libc && dynamic_find(&tables, LIBC_MARK, dynamic_hash(LIBC_MARK)))
        successors->libc = added;
    return 0;
}

// dlsym is slow, and slower still when it fails. So the tables decide the two usual cases: nobody
// has the name, or the first to have it is libc, as a plain function. Any other object may be
// outside the global scope, which only dlsym knows.
static void *search(const struct successors *successors, const char *name, bool takes_any) {
    uint32_t hash = dynamic_hash(name);
    for (size_t i = 0; i < successors->count; i++) {
        const struct successor *object = &successors->objects[i];
        const ElfW(Sym) *symbol = dynamic_find(&object->tables, name, hash);
        if (symbol && (takes_any || object == successors->libc) &&
            ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !dynamic_is_old(&object->tables, symbol))
            return (void *)(object->bias + symbol->st_value);
        if (symbol)
            return look_up(name);
    }
    return successors->is_whole ? NULL : look_up(name);
}

static void find_successors(struct successors *successors) {
    successors->count = 0;
    successors->libc = NULL;
    successors->is_past_us = successors->follows_allocator = false;
    successors->is_whole = dl_iterate_phdr(add_successor, successors) == 0;
}

// Before glibc 2.34, dlsym calls calloc. Early memory can't stand in for the program's own, which
// may be what has called this hook.
void *real_find(struct real_function *function) {
    if (all_found)
        return function->address;
    struct successors successors;
    find_successors(&successors);
    return keep(function, successors.follows_allocator && function->family == REAL_LIBC
                              ? search(&successors, function->name, true)
                              : look_up_in(function->family, function->name));
}

// An object that tests a weak reference has our address already. If it also calls the function,
// that call may be bound later, and must not then go to 0.
static int keep_weakly_called(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    struct dynamic tables = dynamic_of(object);
    const ElfW(Rela) *calls = (const ElfW(Rela) *)tables.relocations[1].start;
    for (size_t i = 0; i < tables.relocations[1].size / sizeof *calls; i++) {
        const ElfW(Sym) *symbol = (const ElfW(Sym) *)tables.symbols + ELF64_R_SYM(calls[i].r_info);
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
            continue;
        for (struct real_function *function = __start_real_functions;
             function < __stop_real_functions; function++)
            if (!function->address &&
                strcmp(function->name, (const char *)tables.names + symbol->st_name) == 0)
                function->stays_exported = true;
    }
    return 0;
}

// The loader passes over a symbol whose value is zero. Our symbol table is in a segment without
// code, so it can be made writable for a moment.
static void withdraw_exports(void) {
    uintptr_t base = (uintptr_t)&__ehdr_start;
    struct dynamic tables = dynamic_read((uintptr_t)_DYNAMIC, base, base, NULL);
    uintptr_t symbols = tables.symbols, names = tables.names;
    uintptr_t first_page = symbols & -pages_size();
    if (!tables.gnu_hash || names < symbols ||
        KERNEL(mprotect, first_page, names - first_page, PROT_READ | PROT_WRITE))
        return;
    for (const struct real_function *function = __start_real_functions;
         function < __stop_real_functions; function++) {
        if (function->stays_exported || (function->address && function->address != (void *)missing))
            continue;
        const ElfW(Sym) *symbol =
            dynamic_find(&tables, function->name, dynamic_hash(function->name));
        if (symbol)
            ((ElfW(Sym) *)symbol)->st_value = 0;
    }
    KERNEL(mprotect, first_page, names - first_page, PROT_READ);
}

void real_find_all(void) {
    if (all_found)
        return;
    struct successors successors;
    find_successors(&successors);
    for (size_t family = 0; family < REAL_FAMILIES; family++) {
        if (first_members[family] && !search(&successors, first_members[family], false))
            continue;
        for (struct real_function *function = __start_real_functions;
             function < __stop_real_functions; function++)
            if (function->family == family)
                keep(function, family == REAL_PROGRAM ? look_up_in(family, function->name)
                                                      : search(&successors, function->name, false));
    }
    all_found = true;
    dl_iterate_phdr(keep_weakly_called, NULL);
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
