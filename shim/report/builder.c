#include "shim/report/builder.h"

#include "shim/base/task.h"
#include "shim/process/self.h"
#include "shim/symbols/symbols.h"

#include <stdio.h>
#include <string.h>

struct builder_row {
    const frame *frames;
    struct profile_sample sample;
};

struct builder_place {
    frame frame;
    uint32_t location;
    bool is_allocator;
};

static struct builder_place *find_place(const struct builder *builder, frame of) {
    const uint32_t *number = table_find(&builder->place_numbers, of);
    return number && *number ? &builder->places[*number - 1] : NULL;
}

void builder_note_frames(struct builder *builder, const frame *frames, size_t depth) {
    struct allocator *allocator = builder->place_numbers.allocator = &builder->arena->allocator;
    for (size_t i = 0; i < depth; i++) {
        uint32_t *number = table_put(&builder->place_numbers, frames[i]);
        if (!number || *number ||
            !allocator_reserve(allocator, &builder->places, &builder->place_capacity,
                               builder->place_count + 1, sizeof *builder->places))
            continue;
        builder->places[builder->place_count++] = (struct builder_place){.frame = frames[i]};
        *number = (uint32_t)builder->place_count;
    }
    task_pace();
}

void builder_add(struct builder *builder, const frame *frames, size_t depth,
                 const struct profile_sample *sample) {
    struct profile_label *labels =
        ARENA_NEW(builder->arena, struct profile_label, sample->label_count);
    if (!labels ||
        !allocator_reserve(&builder->arena->allocator, &builder->rows, &builder->row_capacity,
                           builder->row_count + 1, sizeof *builder->rows))
        return;
    struct builder_row *row = &builder->rows[builder->row_count++];
    *row = (struct builder_row){frames, *sample};
    row->sample.depth = depth;
    row->sample.labels = labels;
    for (size_t i = 0; i < sample->label_count; i++)
        labels[i] = sample->labels[i];
    builder_note_frames(builder, frames, depth);
}

static bool add_row(struct builder *builder, const struct tally_row *row,
                    const struct report_request *request, builder_describe *describe,
                    const void *context) {
    static const frame table_full = FRAME_TABLE_FULL;
    struct profile_label labels[PROFILE_MAX_LABELS];
    struct profile_sample sample = {.labels = labels};
    if (!describe(row, &sample, labels, context))
        return false;
    if (!row->stack) {
        sample.label_count = 0;
        builder_add(builder, &table_full, 1, &sample);
        return true;
    }
    if (request->for_group && row->origin != self.identity)
        labels[sample.label_count++] =
            (struct profile_label){REPORT_INHERITED_LABEL, .number = (int64_t)row->origin};
    builder_add(builder, row->stack->frames, row->stack->depth, &sample);
    return true;
}

void builder_add_tally(struct builder *builder, const struct tally *tally,
                       const struct report_request *request, builder_describe *describe,
                       const void *context) {
    const struct tally_row *newest = tally->newest;
    size_t count = tally_count_from(newest);
    const struct tally_row **rows = ARENA_NEW(builder->arena, const struct tally_row *, count);
    if (!rows)
        return;
    for (size_t i = count; i-- > 0; newest = newest->older)
        rows[i] = newest;
    for (size_t i = 0; i < count; i++)
        add_row(builder, rows[i], request, describe, context);
    if (tally->overflow.values[0] != 0 &&
        add_row(builder, &tally->overflow, request, describe, context))
        profile_add_comment(builder->profile,
                            "The table of stacks is full, or got no memory: later stacks are "
                            "counted together, under %s.",
                            frame_made_up_name(FRAME_TABLE_FULL));
}

static uint32_t add_mapping(struct profile *profile, const struct module *module) {
    char build_id[2 * MODULE_BUILD_ID_MOST + 1] = "";
    for (size_t i = 0; i < module->build_id_size; i++)
        snprintf(build_id + 2 * i, 3, "%02x", module->build_id[i]);
    return profile_add_mapping(
        profile, &(struct profile_mapping){module->code_start, module->code_limit,
                                           module->code_offset, module->path, build_id});
}

// Our own hooks are gone already. These are the C++ library's, on its way to malloc.
static bool is_allocator(const struct symbols_query *query) {
    const char *name = query->line_count ? query->lines[query->line_count - 1].system_name : "";
    return name && (strncmp(name, "_Znwm", 5) == 0 || strncmp(name, "_Znam", 5) == 0);
}

static void add_location(struct builder *builder, struct builder_place *place,
                         const struct symbols_query *query, uint32_t *mappings) {
    const struct module *module = query->module;
    if (module && !mappings[module->id])
        mappings[module->id] = add_mapping(builder->profile, module);
    struct profile_location location = {module ? mappings[module->id] : 0, query->address,
                                        query->function_offset, query->lines, query->line_count};
    place->location = profile_add_location(builder->profile, &location);
    place->is_allocator = is_allocator(query);
    if (query->shortfall)
        profile_add_comment(builder->profile, "%s", query->shortfall);
}

void builder_name_frames(struct builder *builder) {
    struct symbols_query *queries =
        ARENA_NEW(builder->arena, struct symbols_query, builder->place_count);
    uint32_t *mappings = ARENA_NEW(builder->arena, uint32_t, MODULE_MOST + 1);
    if (!queries || !mappings)
        return;
    const struct module *executable = modules_executable();
    if (executable)
        mappings[executable->id] = add_mapping(builder->profile, executable);

    size_t count = 0;
    for (size_t i = 0; i < builder->place_count; i++) {
        frame of = builder->places[i].frame;
        const char *name = frame_made_up_name(of);
        if (name)
            builder->places[i].location = profile_add_location(
                builder->profile, &(struct profile_location){
                                      .address = of,
                                      .lines = &(struct profile_line){name, "", "", 0, 0},
                                      .line_count = 1,
                                  });
        else
            queries[count++] =
                (struct symbols_query){.module = frame_module(of), .address = frame_address(of)};
    }
    symbols_resolve(builder->arena, queries, count);
    for (size_t i = 0; i < count; i++) {
        struct builder_place *place =
            find_place(builder, frame_in(queries[i].module, queries[i].address));
        if (place)
            add_location(builder, place, &queries[i], mappings);
        task_pace();
    }
}

const struct profile_location *builder_location(const struct builder *builder, frame of) {
    const struct builder_place *place = find_place(builder, of);
    return place && place->location ? &builder->profile->locations[place->location - 1] : NULL;
}

void builder_finish(struct builder *builder) {
    builder_name_frames(builder);
    if (builder->arena->allocator.failed)
        return;
    for (struct builder_row *row = builder->rows; row < builder->rows + builder->row_count; row++) {
        uint32_t locations[FRAME_MOST];
        size_t depth = 0;
        for (size_t i = 0; i < row->sample.depth; i++) {
            const struct builder_place *place = find_place(builder, row->frames[i]);
            if (depth > 0 || !builder->cuts_allocator_frames || !place->is_allocator ||
                i + 1 == row->sample.depth)
                locations[depth++] = place->location;
        }
        struct profile_sample sample = row->sample;
        sample.locations = locations;
        sample.depth = depth;
        profile_add_sample(builder->profile, &sample);
        task_pace();
    }
}
