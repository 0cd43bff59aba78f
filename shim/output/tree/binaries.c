#include "shim/output/tree/binaries.h"

#include "shim/base/io/file.h"
#include "shim/group/peer.h"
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
    const char *key; // NULL until the file has been checked
};

static struct arena lasting;
static struct binary *binaries;
static size_t binary_count;

bool binaries_describe(const struct module *module, struct link_offer *offer) {
    *offer = (struct link_offer){.id_size = module->build_id_size};
    if (*module->path != '/' || strlen(module->path) >= sizeof offer->path)
        return false;
    memcpy(offer->id, module->build_id, offer->id_size);
    memcpy(offer->path, module->path, strlen(module->path));
    return offer->id_size > 0 || sources_has_file(module, &offer->file);
}

// A profile's mapping has only these to know a file by. So without a build id, the first file to
// have a path keeps it.
static const char *key_of(const char *build_id, const char *path) {
    return *build_id ? build_id : path;
}

static const struct module *find(const char *key) {
    for (size_t i = 0; i < binary_count; i++)
        if (binaries[i].key && strcmp(binaries[i].key, key) == 0)
            return &binaries[i].module;
    return NULL;
}

static void add(const struct link_offer *offer, const char *key) {
    if (!binaries) {
        arena_start(&lasting);
        binaries = ARENA_NEW(&lasting, struct binary, MAX_BINARIES);
    }
    if (!binaries || binary_count == MAX_BINARIES)
        return;
    struct binary *binary = &binaries[binary_count];
    if (!file_open(&binary->file, offer->path, 0, &(struct stat){0}))
        return;
    binary_count++; // before the check, which yields
    snprintf(binary->path, sizeof binary->path, "/proc/self/fd/%d",
             descriptor_number(&binary->file));
    binary->module = (struct module){.serial = binary_count,
                                     .build_id_size = offer->id_size,
                                     .file = offer->file,
                                     .name = binary->path,
                                     .path = binary->path};
    memcpy(binary->module.build_id, offer->id, offer->id_size);
    if (sources_has_file(&binary->module, NULL) && !find(key))
        binary->key = arena_format(&lasting, "%s", key);
    else
        descriptor_close(&binary->file);
}

bool binaries_accept(const struct channel_frame *message, struct ucred peer) {
    struct link_offer offer;
    if (message->size != sizeof offer)
        return false;
    memcpy(&offer, message->bytes, sizeof offer);
    if (offer.id_size > sizeof offer.id || offer.path[sizeof offer.path - 1])
        return false;
    struct builder_build_id id = builder_format_build_id(offer.id, offer.id_size);
    const char *key = key_of(id.text, offer.path);
    if (!find(key) && peer_is_still_own_user(peer))
        add(&offer, key);
    const struct module *module = find(key);
    return module && memcmp(&module->file, &offer.file, sizeof offer.file) == 0;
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

static const struct module *module_of(const struct profile_mapping *mapping) {
    return find(key_of(mapping->build_id, mapping->path));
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
            *query = (struct symbols_query){module_of(&profile->mappings[location->mapping - 1]),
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
