// Finds the files that describe a module, and refuses any that belongs to another build.
#pragma once

#include "shim/symbols/image.h"

// Any of the images may be closed. It must not move while open.
struct sources {
    struct image program;  // the module's own file; failing that, its loaded image
    struct image separate; // its debug file
    struct image mini;     // its MiniDebugInfo, if it has no debug file
    struct image shared;   // what dwz moved out of several debug files
    struct image *debug;   // `program` or `separate`: the one to look in for DWARF
    bool lacks_file;       // it was deleted, replaced or put out of reach
    bool lacks_shared;
};

// More places to look, for pprofshim-report. Each function gives a path, or NULL. The file is then
// checked like any other.
struct sources_finder {
    const char *(*by_build_id)(const uint8_t *id, size_t size);
    // Several files may have one name, and `index` counts them. `name` has no directory.
    const char *(*by_name)(const char *name, size_t index);
};

// The name under which a finder has every package of split debug information.
#define SOURCES_PACKAGES ".dwp"

SERVER_ONLY void sources_set_finder(const struct sources_finder *places);

// Opens the finder's next file of this name. Start `index` at 0. False if there are no more.
SERVER_ONLY bool sources_open_next(struct image *image, struct work *work, const char *name,
                                   size_t *index);

SERVER_ONLY void sources_open(struct sources *sources, struct work *work,
                              const struct module *module);

SERVER_ONLY void sources_close(struct sources *sources);

// True if the module's own file can be opened. `found`, unless NULL, then says which file it is.
SERVER_ONLY bool sources_has_file(const struct module *module, struct module_file *found);

// Keeps the executable open, since a chroot is about to put it out of reach.
SERVER_ONLY void sources_keep_executable(void);

// Opens a file that debug information names: in `directory`, or beside the file that names it.
SERVER_ONLY bool sources_open_named(struct image *image, struct image *referrer,
                                    const char *directory, const char *name);

// Opens the package of split debug information that lies beside a file.
SERVER_ONLY bool sources_open_split_package(struct image *image, struct image *referrer);

// True if a debug package has put a file where this module's would be. Opens nothing.
SERVER_ONLY bool sources_has_debug_package(const struct module *module);
