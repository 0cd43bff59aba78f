// Asks the dynamic loader what lies at an address, without taking its lock.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct loader_object {
    uintptr_t header; // where its ELF header should be
    uintptr_t bias;
    uintptr_t dynamic; // where its dynamic section is loaded
    uintptr_t name;    // where the loader keeps it
    bool is_executable;
    const void *entry; // in the loader's list
};

// False if the executable asks the loader for no library, as a Go program without cgo does. It then
// has no libc, and may put the thread pointer to its own use.
HOOK_SAFE bool loader_executable_has_libraries(void);

HOOK_SAFE void loader_start(void);

// False if no object holds `address`. If true, that is the only one that can.
SIGNAL_SAFE bool loader_find(uintptr_t address, struct loader_object *object);

// A walk over the list of objects that debuggers read, which may change under it.
struct loader_walk {
    const void *next;
    size_t steps;
};
HOOK_SAFE struct loader_walk loader_begin_walk(void);
SIGNAL_SAFE bool loader_next(struct loader_walk *walk, struct loader_object *object);

SIGNAL_SAFE uintptr_t loader_executable_header(void);

// True of the objects that were there at load.
SIGNAL_SAFE bool loader_is_permanent(const struct loader_object *object);

// Set once the host calls dlclose on one of those. An earlier constructor may have opened it with
// dlopen, in which case it can be unloaded after all.
extern _Atomic bool loader_doubts_permanence;

// Calls `visit` with an address in each object that was there at load, and was found by a relative
// path. That path means nothing after a chdir.
struct module;
HOOK_SAFE void loader_each_relative(const struct module *(*visit)(uintptr_t address));

// Before and after each dlclose.
HOOK_SAFE void loader_note_unload(void *handle);

// Changes whenever something may have been unloaded.
SIGNAL_SAFE uint64_t loader_unloads(void);
