#include "shim/output/tree/binaries.h"

#include "shim/base/io/file.h"
#include "shim/report/builder.h"
#include "shim/support/path.h"
#include "shim/symbols/sources.h"

#include <stdio.h>
#include <string.h>

enum { MAX_BINARIES = 512 };

struct binary {
    struct descriptor file;
    struct module module; // its addresses are those of its file
    char path[sizeof "/proc/self/fd/-2147483648"];
    struct builder_build_id id;
};

static struct arena lasting;
static struct binary *binaries;
static size_t binary_count;

static const struct module *find(const char *id) {
    for (size_t i = 0; i < binary_count; i++)
        if (strcmp(binaries[i].id.text, id) == 0)
            return &binaries[i].module;
    return NULL;
}

static bool add(const struct builds_offer *offer) {
    if (!binaries) {
        arena_start(&lasting);
        binaries = ARENA_NEW(&lasting, struct binary, MAX_BINARIES);
    }
    if (!binaries || binary_count == MAX_BINARIES)
        return false;
    struct binary *binary = &binaries[binary_count];
    if (!file_open(&binary->file, offer->path, 0, &(struct stat){0}))
        return false;
    binary_count++; // before the check, which yields
    snprintf(binary->path, sizeof binary->path, "/proc/self/fd/%d",
             descriptor_number(&binary->file));
    binary->module = (struct module){.serial = binary_count,
                                     .build_id_size = offer->id_size,
                                     .name = binary->path,
                                     .path = binary->path};
    memcpy(binary->module.build_id, offer->id, offer->id_size);
    if (sources_has_file(&binary->module))
        binary->id = builder_format_build_id(offer->id, offer->id_size);
    else
        descriptor_close(&binary->file);
    return binary->file.open;
}

bool binaries_accept(const struct channel_frame *message, struct ucred peer) {
    struct builds_offer offer;
    return builds_read_offer(message, &offer) &&
           (find(builder_format_build_id(offer.id, offer.id_size).text) ||
            (peer.uid == (uid_t)KERNEL(geteuid) && add(&offer)));
}

// Nameless code is called after its file, which the symbolizer knew only by a descriptor.
static void take_answer(struct arena *arena, struct profile *profile,
                        struct profile_location *location, const struct symbols_query *query) {
    struct profile_line line = {"[unknown]", "", "", 0, 0};
    const char *offset = query->line_count ? strchr(query->lines->name, '+') : NULL;
    if (query->module && offset && !query->is_named)
        line.name = arena_format(
            arena, "%s%s", path_base_name(profile->mappings[location->mapping - 1].path), offset);
    if (query->is_named)
        profile_set_lines(profile, location, query->lines, query->line_count);
    else
        profile_set_lines(profile, location, &line, 1);
}

// With no `arena`, fills in a query for each location without lines; else takes their answers.
static struct symbols_query *visit(struct arena *arena, struct profile *profile,
                                   struct symbols_query *query) {
    for (size_t i = 0; profile && i < profile->location_count; i++) {
        struct profile_location *location = &profile->locations[i];
        if (location->line_count > 0)
            continue;
        if (arena)
            take_answer(arena, profile, location, query);
        else if (location->mapping)
            *query = (struct symbols_query){find(profile->mappings[location->mapping - 1].build_id),
                                            .address = location->function_offset};
        query++;
    }
    return query;
}

void binaries_name(struct profile *const *profiles, size_t count) {
    struct arena arena;
    arena_start(&arena);
    size_t most = 1;
    for (size_t i = 0; i < count; i++)
        most += profiles[i] ? profiles[i]->location_count : 0;
    struct symbols_query *queries = ARENA_NEW(&arena, struct symbols_query, most), *next = queries;
    for (size_t i = 0; queries && i < count; i++)
        next = visit(NULL, profiles[i], next);
    if (next > queries)
        symbols_resolve(&arena, queries, (size_t)(next - queries));
    for (size_t i = 0; queries && i < count; i++)
        queries = visit(&arena, profiles[i], queries);
    arena_release(&arena);
}
