// The real functions behind our hooks: for each, the next definition in the loader's search order.
//
// All are looked up at load, because dlsym takes the loader's lock. One that is called sooner, from
// another library's constructor, is looked up then.
#pragma once

#include "shim/base/context.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A family is looked up only if its first member exists. See PROGRAM for REAL_PROGRAM.
enum real_family { REAL_LIBC, REAL_PROGRAM, REAL_NEW, REAL_MALLOCX, REAL_RING, REAL_FAMILIES };

struct real_function {
    void *address;
    const char *name;
    enum real_family family;
    bool stays_exported;
};

// Puts `name` in the table. `first`, or NULL, is its address until it has been looked up.
#define REAL_FUNCTION(name, family, first) REAL_FUNCTION_AS(name, #name, family, first)
#define REAL_FUNCTION_AS(hook, symbol, family, first)                                              \
    static struct real_function real_##hook                                                        \
        __attribute__((section("real_functions"), used, aligned(8))) = {first, symbol, family,     \
                                                                        false}

// The next definition. One of libc's that is missing here fails with ENOSYS; others are NULL.
#define REAL(name) ((__typeof__(&(name)))real_get(&real_##name))

// The same without the test, where it is known to have been looked up or to have a `first`.
#define REAL_AT_HAND(name) ((__typeof__(&(name)))real_##name.address)

// The definition that the program itself calls: its own if it has one, and otherwise our hook. A
// hook that stands for another of the allocator's functions must call that one.
#define PROGRAM(name) ((__typeof__(&(name)))real_get(&real_program_##name))
extern struct real_function real_program_malloc, real_program_free, real_program_realloc,
    real_program_memalign, real_program_malloc_usable_size;

HOOK_SAFE void *real_next_malloc(void);

// Has each hook call what `replacement` gives for its real function.
HOOK_SAFE void real_redirect(void *(*replacement)(void *function));

HOOK_SAFE void *real_find(struct real_function *function);

HOOK_SAFE static inline void *real_get(struct real_function *function) {
    return likely(function->address) ? function->address : real_find(function);
}

// Looks up the whole table, and withdraws each export of ours that has no real function behind it.
// What is loaded or looked up from now on then finds what it would without us.
HOOK_SAFE void real_find_all(void);

// Memory for whatever libc allocates while the host's allocator must not be called. It is zeroed,
// and never reused.
enum { REAL_EARLY_UNITS = 2048 };
extern struct real_early_header {
    alignas(max_align_t) size_t size;
} real_early[REAL_EARLY_UNITS] __attribute__((visibility("hidden")));

// Sends this thread's allocations there, until it is full. Returns the previous setting.
HOOK_SAFE bool real_use_early_memory(bool uses);

HOOK_SAFE void *real_early_allocate(size_t size);
HOOK_SAFE size_t real_early_size(const void *address);

HOOK_SAFE static inline bool real_early_holds(const void *address) {
    return (uintptr_t)address - (uintptr_t)real_early < sizeof real_early;
}
