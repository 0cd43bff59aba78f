#include "shim/report/builder.h"

#include "shim/base/io/task.h"
#include "shim/runtimes/runtimes.h"
#include "shim/symbols/symbols.h"

#include <stdio.h>
#include <string.h>

struct builder_build_id builder_format_build_id(const uint8_t *id, size_t size) {
    struct builder_build_id hex = {""};
    for (size_t i = 0; i < size; i++)
        snprintf(hex.text + 2 * i, 3, "%02x", id[i]);
    return hex;
}

static uint32_t find_mapping(struct builder *builder, const struct module *module) {
    uint32_t *mapping = module ? table_put(&builder->mappings, module->serial) : NULL;
    if (mapping && !*mapping) {
        struct builder_build_id build_id =
            builder_format_build_id(module->build_id, module->build_id_size);
        *mapping = profile_add_mapping(
            builder->profile,
            &(struct profile_mapping){module->code_start, module->code_limit, module->code_offset,
                                      module->path, build_id.text});
    }
    return mapping ? *mapping : 0;
}

bool builder_start(struct builder *builder, struct arena *arena, struct profile *profile) {
    *builder = (struct builder){
        .profile = profile,
        .noted.allocator = &arena->allocator,
        .mappings.allocator = &arena->allocator,
        .frames = ARENA_NEW(arena, frame, frame_max_depth()),
        .locations = ARENA_NEW(arena, uint32_t, frame_max_depth()),
    };
    if (!profile || !builder->frames || !builder->locations)
        return false;
    find_mapping(builder, modules_executable());
    return true;
}

void builder_note(struct builder *builder, stack_id stack, size_t max_depth) {
    size_t depth = stacks_read(stack, builder->frames, max_depth);
    for (size_t i = 0; i < depth; i++)
        table_put(&builder->noted, builder->frames[i]);
    task_pace();
}

bool builder_is_full(const struct builder *builder) {
    return builder->noted.count - builder->named_count >= BUILDER_MAX_FRAMES_AT_ONCE;
}

// For a made-up frame, or an interpreter's. With no system name, pprof does not take a name such as
// `<module>` for C++, and cut it.
static uint32_t locate_without_module(struct builder *builder, frame of) {
    struct function_description function;
    struct profile_line line = {frame_made_up_name(of), "", "", 0, 0};
    if (!line.name && functions_describe(of, &function))
        line = (struct profile_line){function.name, "", function.file, function.line,
                                     function.first_line};
    line.name = line.name ? line.name : "[unknown]";
    return profile_add_location(
        builder->profile,
        &(struct profile_location){.address = of, .lines = &line, .line_count = 1});
}

static bool is_deferred(struct builder_deferral *deferral, const struct module *module) {
    enum { UNASKED, NO, YES };
    uint32_t *answer = deferral && module ? table_put(&deferral->answers, module->serial) : NULL;
    if (answer && *answer == UNASKED)
        *answer = deferral->may_defer(module, deferral->deadline) ? YES : NO;
    return answer && *answer == YES;
}

static uint32_t locate_without_name(struct builder *builder, frame of) {
    const struct module *module = frame_module(of);
    return profile_add_location(
        builder->profile,
        &(struct profile_location){find_mapping(builder, module), frame_address(of),
                                   .function_offset = frame_address(of) - module->bias});
}

static void add_answer(struct builder *builder, const struct symbols_query *query) {
    struct profile_location location = {find_mapping(builder, query->module), query->address,
                                        query->function_offset, query->lines, query->line_count};
    struct function_description function;
    struct profile_line split;
    if (!query->module && query->is_named &&
        runtimes_split_perf_map_name(query->lines->name, &function)) {
        split = (struct profile_line){function.name, query->lines->name, function.file,
                                      function.line, function.first_line};
        location.lines = &split;
    }
    *table_find(&builder->noted, frame_in(query->module, query->address)) =
        profile_add_location(builder->profile, &location);
    if (query->caveat)
        profile_add_comment(builder->profile, "%s", query->caveat);
}

void builder_name(struct builder *builder) {
    if (builder->named_count == builder->noted.count)
        return;
    struct arena scratch;
    arena_start(&scratch);
    struct symbols_query *queries =
        ARENA_NEW(&scratch, struct symbols_query, builder->noted.count - builder->named_count);
    size_t count = 0;
    for (; queries && builder->named_count < builder->noted.count; builder->named_count++) {
        frame of = table_key_at(&builder->noted, builder->named_count);
        if (frame_made_up_name(of) || of & FRAME_INTERPRETED)
            *table_find(&builder->noted, of) = locate_without_module(builder, of);
        else if (is_deferred(builder->deferral, frame_module(of)))
            *table_find(&builder->noted, of) = locate_without_name(builder, of);
        else
            queries[count++] =
                (struct symbols_query){.module = frame_module(of), .address = frame_address(of)};
    }
    if (count > 0)
        symbols_resolve_batch(&scratch, queries, count, &builder->budget);
    for (size_t i = 0; i < count; i++, task_pace())
        add_answer(builder, &queries[i]);
    builder->profile->allocator->failed |= scratch.allocator.failed;
    arena_release(&scratch);
}

size_t builder_locate(struct builder *builder, stack_id stack, size_t max_depth) {
    size_t depth = stacks_read(stack, builder->frames, max_depth);
    for (size_t i = 0; i < depth; i++) {
        const uint32_t *location = table_find(&builder->noted, builder->frames[i]);
        if (!location || *location == 0)
            return 0;
        builder->locations[i] = *location;
    }
    return depth;
}
