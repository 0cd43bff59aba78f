// Names stacks: turns their frames into a profile's locations, naming each distinct frame once.
//
// Note some stacks, name them together, and then locate each. That can be repeated. Whoever gives a
// stack keeps it from being reclaimed until it has been located.
#pragma once

#include "encoder/profile.h"
#include "shim/base/memory/arena.h"
#include "shim/stack/stacks.h"
#include "shim/support/table.h"
#include "shim/symbols/symbols.h"

// Each takes about 300 bytes while it is being named. Smaller batches would read a large program's
// symbols more often.
enum { BUILDER_MAX_FRAMES_AT_ONCE = 12 << 10 };

// Leaves the frames of some modules for another process to name. Such a location has no lines, and
// its `function_offset` is its address in the module's file.
struct builder_deferral {
    bool (*may_defer)(const struct module *module, int64_t deadline); // asked once for each module
    int64_t deadline;
    struct table answers; // by a module's serial number
};

struct builder {
    struct profile *profile;

    struct table noted;    // by frame: its location
    size_t named_count;    // of those, which are in the order in which they were noted
    struct table mappings; // by a module's serial number
    struct symbols_budget budget;
    struct builder_deferral *deferral; // or NULL
    frame *frames;                     // space for one stack
    uint32_t *locations;               // likewise
};

// False if there is no memory, or `profile` is NULL.
SERVER_ONLY bool builder_start(struct builder *builder, struct arena *arena,
                               struct profile *profile);

// Notes up to `max_depth` frames, from the leaf; that is at most frame_max_depth.
SERVER_ONLY void builder_note(struct builder *builder, stack_id stack, size_t max_depth);

// True once enough frames have been noted. Naming more at once would take too much memory.
SERVER_ONLY bool builder_is_full(const struct builder *builder);

// Adds the frames that have been noted to the profile, with comments on what their names lack.
SERVER_ONLY void builder_name(struct builder *builder);

// Puts the locations of a stack that has been named in `builder->locations`, and returns how many.
// 0 if there was no memory.
SERVER_ONLY size_t builder_locate(struct builder *builder, stack_id stack, size_t max_depth);

// As a profile's mapping has it.
struct builder_build_id {
    char text[2 * MODULE_BUILD_ID_MAX + 1];
};
SERVER_ONLY struct builder_build_id builder_format_build_id(const uint8_t *id, size_t size);

// The location at this index of `builder->locations`. It may move at the next builder_name.
SERVER_ONLY static inline const struct profile_location *
builder_location_at(const struct builder *builder, size_t index) {
    return &builder->profile->locations[builder->locations[index] - 1];
}
