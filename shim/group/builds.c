#include "shim/group/builds.h"

#include "shim/group/names.h"
#include "shim/group/peer.h"
#include "shim/report/builder.h"
#include "shim/support/hash.h"
#include "shim/symbols/sources.h"

#include <string.h>

enum { MAX_ACCEPTED = 512 };

// No module of this process's own has a serial number with this bit.
#define FOREIGN (UINT64_C(1) << 63)

bool builds_offer(const struct module *module, int64_t deadline) {
    if (!module->build_id_size || *module->path != '/' ||
        strlen(module->path) >= BUILDS_PATH_SIZE || clock_now() >= deadline)
        return false;
    struct builds_offer offer = {module->code_start, .id_size = module->build_id_size};
    memcpy(offer.id, module->build_id, module->build_id_size);
    memcpy(offer.path, module->path, strlen(module->path));
    struct arena arena;
    arena_start(&arena);
    struct buffer reply = {.allocator = &arena.allocator};
    bool is_accepted =
        names_call(CHANNEL_OFFER_BUILD, &offer, sizeof offer, &reply, deadline) && reply.size > 0;
    arena_release(&arena);
    return is_accepted;
}

// A module that is not loaded here. Its addresses are those of its file.
static struct module describe(const struct builds_offer *offer) {
    uint64_t hash = hash_bytes(0, offer->path, strlen(offer->path));
    struct module module = {.serial = FOREIGN | hash_bytes(hash, offer->id, offer->id_size),
                            .build_id_size = offer->id_size,
                            .name = offer->path,
                            .path = offer->path};
    memcpy(module.build_id, offer->id, offer->id_size);
    return module;
}

static const struct module *find_loaded(struct arena *arena, const struct builds_offer *offer) {
    const struct module *module = names_find_build(arena, offer->id, offer->address_hint);
    return module && strcmp(module->path, offer->path) == 0 ? module : NULL;
}

static bool can_name(const struct builds_offer *offer, struct ucred member) {
    struct arena arena;
    arena_start(&arena);
    bool is_loaded = find_loaded(&arena, offer);
    arena_release(&arena);
    struct module module = describe(offer);
    return is_loaded || (peer_is_still_own_user(member) && sources_has_file(&module, NULL));
}

void builds_on_offer(struct channel *channel, const struct channel_frame *message,
                     struct buffer *accepted) {
    struct builds_offer offer = {0};
    if (message->size == sizeof offer)
        memcpy(&offer, message->bytes, sizeof offer);
    if (accepted && accepted->size < MAX_ACCEPTED * sizeof offer && offer.id_size > 0 &&
        offer.id_size <= sizeof offer.id && *offer.path == '/' &&
        !offer.path[BUILDS_PATH_SIZE - 1] && can_name(&offer, channel->peer)) {
        // A member whose exec has failed offers its builds again.
        if (!accepted->size || !memmem(accepted->bytes, accepted->size, &offer, sizeof offer))
            buffer_append(accepted, &offer, sizeof offer);
        if (!accepted->allocator->failed)
            channel_send(channel, CHANNEL_NAMES, message->call, "yes", strlen("yes"));
    }
    channel_send(channel, CHANNEL_NAMES, message->call, NULL, 0);
}

// Some profiles whose addresses are looked up together.
struct batch {
    struct arena arena;
    struct table by_serial; // indexes into `modules`, from 1
    const struct module **modules;
    size_t module_capacity;
    struct symbols_query *queries;
    size_t count, capacity;
};

// Gives the same module for every offer of one build, so that its files are read once.
static const struct module *module_of(struct batch *batch, const struct builds_offer *offer) {
    struct module foreign = describe(offer);
    uint32_t *number = table_put(&batch->by_serial, foreign.serial);
    if (!number ||
        !allocator_reserve(&batch->arena.allocator, &batch->modules, &batch->module_capacity,
                           batch->by_serial.count, sizeof(const struct module *)))
        return NULL;
    if (*number)
        return batch->modules[*number - 1];
    const struct module *module = find_loaded(&batch->arena, offer);
    struct module *copy = module ? NULL : ARENA_NEW(&batch->arena, struct module, 1);
    if (copy)
        module = memcpy(copy, &foreign, sizeof foreign);
    *number = (uint32_t)batch->by_serial.count;
    return batch->modules[*number - 1] = module;
}

static const struct module *find_module(struct batch *batch, const struct buffer *accepted,
                                        const struct profile_mapping *mapping) {
    const struct builds_offer *offers = (const void *)accepted->bytes;
    for (size_t i = 0; i < accepted->size / sizeof *offers; i++)
        if (offers[i].address_hint == mapping->start &&
            strcmp(builder_format_build_id(offers[i].id, offers[i].id_size).text,
                   mapping->build_id) == 0)
            return module_of(batch, &offers[i]);
    return NULL;
}

// Adds a query for each location that is left without lines, in order.
static void ask(struct batch *batch, const struct builds_profile *source) {
    static const struct profile_line unknown = {"[unknown]", "", "", 0, 0};
    struct profile *profile = source->profile;
    const struct module **modules =
        ARENA_NEW(&batch->arena, const struct module *, profile->mapping_count + 1);
    for (size_t i = 0; modules && i < profile->mapping_count; i++, task_pace())
        modules[i + 1] = find_module(batch, &source->accepted, &profile->mappings[i]);
    for (size_t i = 0; modules && i < profile->location_count; i++) {
        struct profile_location *location = &profile->locations[i];
        const struct module *module = modules[location->mapping];
        if (location->line_count > 0)
            continue;
        if (!module) {
            profile_set_lines(profile, location, &unknown, 1);
            profile_add_comment(profile, "Some names are missing, since the port passed to another "
                                         "process as this one exited.");
        } else if (allocator_reserve(&batch->arena.allocator, &batch->queries, &batch->capacity,
                                     batch->count + 1, sizeof *batch->queries)) {
            batch->queries[batch->count++] =
                (struct symbols_query){module, .address = module->bias + location->function_offset};
        }
    }
}

// Returns the first query that is for a later profile.
static const struct symbols_query *take_answers(struct profile *profile,
                                                const struct symbols_query *query) {
    for (size_t i = 0; i < profile->location_count; i++, task_pace()) {
        struct profile_location *location = &profile->locations[i];
        if (location->line_count > 0)
            continue;
        location->function_offset = query->function_offset;
        profile_set_lines(profile, location, query->lines, query->line_count);
        if (query->caveat)
            profile_add_comment(profile, "%s", query->caveat);
        query++;
    }
    return query;
}

bool builds_name(const struct builds_profile *profiles, size_t count) {
    struct symbols_budget budget = {0};
    bool has_failed = false;
    for (size_t first = 0, end = 0; first < count && !has_failed; first = end) {
        struct batch batch = {.by_serial.allocator = &batch.arena.allocator};
        arena_start(&batch.arena);
        for (; end < count && batch.count < BUILDER_MAX_FRAMES_AT_ONCE; end++)
            if (profiles[end].profile) {
                ask(&batch, &profiles[end]);
                has_failed |= profiles[end].profile->allocator->failed;
            }
        budget.is_last_batch = end == count;
        if (batch.count > 0)
            symbols_resolve_batch(&batch.arena, batch.queries, batch.count, &budget);
        has_failed |= batch.arena.allocator.failed;
        const struct symbols_query *query = batch.queries;
        for (size_t i = first; i < end && !has_failed; i++)
            if (profiles[i].profile)
                query = take_answers(profiles[i].profile, query);
        arena_release(&batch.arena);
    }
    return !has_failed;
}
