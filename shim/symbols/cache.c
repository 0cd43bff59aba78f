#include "shim/symbols/cache.h"

#include "encoder/support/hash.h"

// About 15,000 addresses with their names.
#define GENERATION_SIZE (4 * MIB)

// Several rounds of a scraper that asks for every profile.
enum { REPORTS_TO_COPY_FORWARD = 32 };

struct entry {
    struct symbols_query answer;
    unsigned module; // its id
    unsigned variant;
};

struct generation {
    struct arena arena;
    struct texts texts;
    struct index index;
    struct entry *entries;
    size_t capacity;
};

struct search {
    const struct generation *generation;
    const struct symbols_query *query;
    unsigned variant;
};

static SERVER_STATE struct generation generations[2];
static SERVER_STATE unsigned newer, reports_in_newer;

static uint64_t hash_of(const struct symbols_query *query, unsigned variant) {
    return hash_word(hash_word(variant, query->module->id), query->address);
}

static bool matches(uint32_t id, const void *context) {
    const struct search *search = context;
    const struct entry *entry = &search->generation->entries[id - 1];
    return entry->answer.address == search->query->address &&
           entry->module == search->query->module->id && entry->variant == search->variant;
}

static bool copy_answer(struct symbols_query *to, const struct symbols_query *from,
                        struct texts *texts) {
    struct profile_line *lines = allocator_array(texts->allocator, from->line_count, sizeof *lines);
    if (!lines)
        return false;
    for (size_t i = 0; i < from->line_count; i++) {
        lines[i] = from->lines[i];
        lines[i].name = texts_keep(texts, lines[i].name);
        lines[i].system_name = texts_keep(texts, lines[i].system_name);
        lines[i].file = texts_keep(texts, lines[i].file);
    }
    to->lines = lines;
    to->line_count = from->line_count;
    to->function_offset = from->function_offset;
    to->is_named = from->is_named;
    to->shortfall = from->shortfall ? texts_keep(texts, from->shortfall) : NULL;
    return !texts->allocator->failed;
}

static const struct symbols_query *find_in(const struct generation *generation,
                                           const struct symbols_query *query, unsigned variant) {
    uint32_t id = index_find(&generation->index, hash_of(query, variant), matches,
                             &(struct search){generation, query, variant});
    return id ? &generation->entries[id - 1].answer : NULL;
}

bool cache_find(struct symbols_query *query, unsigned variant, struct texts *texts) {
    const struct symbols_query *recent = find_in(&generations[newer], query, variant);
    const struct symbols_query *found =
        recent ? recent : find_in(&generations[!newer], query, variant);
    if (found && copy_answer(query, found, texts) && !recent)
        cache_add(query, variant);
    return found;
}

static void free_older(void) {
    arena_release(&generations[!newer].arena);
    generations[!newer] = (struct generation){0};
}

void cache_note_report(void) {
    if (++reports_in_newer == REPORTS_TO_COPY_FORWARD)
        free_older();
}

static struct generation *generation_with_room(void) {
    struct generation *generation = &generations[newer];
    if (generation->texts.allocator && generation->arena.mapped < GENERATION_SIZE &&
        !generation->arena.allocator.failed)
        return generation;
    free_older();
    newer = !newer;
    reports_in_newer = 0;
    generation = &generations[newer];
    generation->texts.allocator = &generation->arena.allocator;
    arena_start(&generation->arena);
    return generation;
}

void cache_add(const struct symbols_query *query, unsigned variant) {
    if (find_in(&generations[newer], query, variant))
        return;
    struct generation *generation = generation_with_room();
    struct allocator *allocator = &generation->arena.allocator;
    struct entry entry = {{.address = query->address}, query->module->id, variant};
    size_t count = generation->index.count;
    if (!copy_answer(&entry.answer, query, &generation->texts) ||
        !allocator_reserve(allocator, &generation->entries, &generation->capacity, count + 1,
                           sizeof entry))
        return;
    generation->entries[count] = entry;
    index_add(&generation->index, allocator, hash_of(query, variant), (uint32_t)count + 1);
}
