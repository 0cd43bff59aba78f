// Brings allocators that are linked into the program or a library into the heap profile, by
// patching their entries at a moment when no other thread can run them.
#pragma once

#include "shim/profiles/memory/linked/entries.h"

// At load, for every object.
HOOK_SAFE void linked_start(void);

// Before a thread is created. An earlier constructor may do that, as jemalloc does for its
// background threads, and it would be too late at load.
HOOK_SAFE void linked_before_thread(void);

HOOK_SAFE void linked_before_dlopen(void);

// As dlopen starts to initialize the library at `address`, with the loader's lock held.
HOOK_SAFE void linked_add(void *address);

enum linked_state {
    LINKED_PATCHED = PATCH_DONE,
    LINKED_UNKNOWN_CODE = PATCH_UNKNOWN_CODE,
    LINKED_FORBIDDEN = PATCH_FORBIDDEN,
    LINKED_NO_ROOM = PATCH_NO_ROOM,
    LINKED_STRIPPED,
    LINKED_INLINED,
    LINKED_OFF,
    LINKED_THREADS,
    LINKED_MISSED, // it was loaded without a call of linked_add, and so has no record
    LINKED_STATES,
};

// An object that holds an allocator, or may.
struct linked_object {
    _Atomic uintptr_t dynamic; // where its dynamic section is; 0 if the record is free
    enum linked_state state;
    unsigned allocators;  // a bit for each of entries.h
    bool is_suspect;      // no symbol shows any of those
    bool has_next_malloc; // the hooks see its standard functions, patched or not
    bool is_from_load;
    struct patch *patches;
};

enum { LINKED_MAX_OBJECTS = 64 };
extern struct linked_object linked_objects[LINKED_MAX_OBJECTS];

// The record of the object that has this dynamic section, or NULL.
SIGNAL_SAFE const struct linked_object *linked_find(uintptr_t dynamic);
SIGNAL_SAFE bool linked_is_patched(uintptr_t dynamic);
