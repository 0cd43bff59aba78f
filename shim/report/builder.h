// Turns rows of frames into a profile, naming each distinct frame once.
#pragma once

#include "encoder/support/table.h"
#include "shim/report/report.h"
#include "shim/stack/tally.h"

// Start one as `{.arena = arena, .profile = profile}`.
struct builder {
    struct arena *arena;
    struct profile *profile;
    bool cuts_allocator_frames; // operator new and its like are not call sites

    struct builder_row *rows;
    size_t row_count, row_capacity;
    struct builder_place *places;
    size_t place_count, place_capacity;
    struct table place_numbers; // by frame, from 1
};

// Adds a row. `sample` gives its values and labels; the labels are copied, and their text and the
// frames must last until builder_finish.
SERVER_ONLY void builder_add(struct builder *builder, const frame *frames, size_t depth,
                             const struct profile_sample *sample);

// Fills in `sample` for a row of a tally, with room for two labels. False leaves the row out.
typedef bool builder_describe(const struct tally_row *row, struct profile_sample *sample,
                              struct profile_label *labels, const void *context);

// Adds a tally's rows, oldest first, and its overflow with a comment. Inherited rows get
// REPORT_INHERITED_LABEL if the request is for a group.
SERVER_ONLY void builder_add_tally(struct builder *builder, const struct tally *tally,
                                   const struct report_request *request, builder_describe *describe,
                                   const void *context);

// Has frames named without adding a row.
SERVER_ONLY void builder_note_frames(struct builder *builder, const frame *frames, size_t depth);

// Names the frames. After it, builder_location works.
SERVER_ONLY void builder_name_frames(struct builder *builder);

// Where a frame of some row is in the profile; NULL if there was no memory.
SERVER_ONLY const struct profile_location *builder_location(const struct builder *builder,
                                                            frame of);

// Names the frames and adds the rows to the profile.
SERVER_ONLY void builder_finish(struct builder *builder);
