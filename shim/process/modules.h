// The executable and libraries that samples have met.
//
// Any thread adds, without the loader's lock, and a record never changes. So a frame that names its
// module keeps its meaning after a dlclose, whatever is loaded at that address later. The server
// thread reclaims a record once its library is long gone and no stack has a frame in it.
#pragma once

#include "shim/base/memory/arena.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { MODULE_MAX = 8191, MODULE_BUILD_ID_MAX = 40 };

// Tells a file without a build id from one that replaced it.
struct module_file {
    dev_t device;
    ino_t inode;
    off_t size;
    int64_t modified;
};

struct module {
    uint64_t serial; // never used again, unlike the id and the address of this record
    unsigned id;     // 1 to MODULE_MAX
    bool is_executable;
    bool is_vdso;
    bool is_permanent; // loaded with the program, so never unloaded

    uintptr_t header;     // where its ELF header is loaded; the program headers follow
    uintptr_t bias;       // a loaded address less the same address in the file's tables
    uintptr_t end;        // of its last segment
    uintptr_t code_start; // of its executable segments, in whole pages, as in /proc/PID/maps
    uintptr_t code_limit;
    uint64_t code_offset;   // of code_start in the file
    uintptr_t dynamic;      // where its dynamic section is loaded, or 0
    uintptr_t unwind_index; // where .eh_frame_hdr is loaded, or 0

    uint8_t build_id[MODULE_BUILD_ID_MAX];
    size_t build_id_size;       // 0 if it has none
    uintptr_t build_id_address; // where that is loaded
    struct module_file file;    // only without a build id: what `path` was when we first met it
    const char *name;           // as the loader has it
    const char *path;           // absolute, with links not followed; "[vdso]" for that
};

// The module whose segments hold `address` now, or NULL. The module must not be unloaded meanwhile:
// either the address is from the caller's own stack, or the caller has entered GATE_UNLOAD.
SIGNAL_SAFE const struct module *modules_find(uintptr_t address);

// As modules_find, for any address at all. The record lasts at least as long as the arena.
SERVER_ONLY const struct module *modules_look_up(struct arena *arena, uintptr_t address);

// As modules_look_up, for the module that has been met with this build id, padded with zeros.
SERVER_ONLY const struct module *modules_look_up_build(struct arena *arena,
                                                       const uint8_t build_id[MODULE_BUILD_ID_MAX]);

// NULL for 0.
SIGNAL_SAFE const struct module *modules_get(unsigned id);

// NULL only if there is no memory.
HOOK_SAFE const struct module *modules_executable(void);

// True if `module` is still where it was. As for modules_find, it must not be unloaded meanwhile.
SIGNAL_SAFE bool modules_is_loaded(const struct module *module);

// As modules_is_loaded, for an id that may have been reclaimed since; the module must also hold
// `address`.
SIGNAL_SAFE bool modules_confirm(unsigned id, uintptr_t address);

// Copies from a module's loaded image. False if it has been unloaded, or the range can't be read.
SERVER_ONLY bool modules_read(const struct module *module, uintptr_t address, void *bytes,
                              size_t size);

// How many times a module could not be added.
SERVER_ONLY uint64_t modules_dropped(void);

// Reclaiming has three steps, with no yield between them. First, all but the latest few hundred
// modules that have been unloaded are marked as expired.
SERVER_ONLY void modules_expire(void);
SERVER_ONLY bool modules_any_expired(void);
SERVER_ONLY bool modules_is_expired(unsigned id);

// Then the mark is taken off each module that a stack still needs.
SERVER_ONLY void modules_keep(unsigned id);

// Last, the rest are freed. `forget` is called first, to drop anything else that has their ids.
SERVER_ONLY void modules_reclaim(void (*forget)(bool (*is_gone)(unsigned id)));
