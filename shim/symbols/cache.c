#include "shim/symbols/cache.h"

#include "encoder/support/hash.h"

// About 15,000 addresses with their names.
#define GENERATION_SIZE (4 * MIB)

// A full generation hands on all but one in this many of its answers.
enum { DROPPED_ONE_IN = 8 };

struct entry {
    struct symbols_query answer;
    uint64_t module; // its serial
    unsigned variant;
    bool is_used; // in this generation
};

struct generation {
    struct arena arena;
    struct intern texts;
    struct index index;
    struct entry *entries;
    size_t capacity;
};

static SERVER_STATE struct generation generations[2];
static SERVER_STATE unsigned current;

static uint64_t hash_of(const struct entry *entry) {
    return hash_word(hash_word(entry->variant, entry->module), entry->answer.address);
}

static bool matches(uint32_t id, const void *context) {
    const struct entry *wanted = context, *entry = &generations[current].entries[id - 1];
    return entry->answer.address == wanted->answer.address && entry->module == wanted->module &&
           entry->variant == wanted->variant;
}

static bool copy_answer(struct symbols_query *to, const struct symbols_query *from,
                        struct intern *texts) {
    struct profile_line *lines = allocator_array(texts->allocator, from->line_count, sizeof *lines);
    if (!lines)
        return false;
    for (size_t i = 0; i < from->line_count; i++) {
        lines[i] = from->lines[i];
        lines[i].name = intern_keep(texts, lines[i].name);
        lines[i].system_name = intern_keep(texts, lines[i].system_name);
        lines[i].file = intern_keep(texts, lines[i].file);
    }
    to->lines = lines;
    to->line_count = from->line_count;
    to->function_offset = from->function_offset;
    to->is_named = from->is_named;
    to->shortfall = from->shortfall ? intern_keep(texts, from->shortfall) : NULL;
    return !texts->allocator->failed;
}

static struct entry *find(const struct entry *wanted) {
    const struct generation *generation = &generations[current];
    uint32_t id = index_find(&generation->index, hash_of(wanted), matches, wanted);
    return id ? &generation->entries[id - 1] : NULL;
}

bool cache_find(struct symbols_query *query, unsigned variant, struct intern *texts) {
    struct entry *found = find(&(struct entry){*query, query->module->serial, variant, false});
    if (found) {
        found->is_used = true;
        copy_answer(query, &found->answer, texts);
    }
    return found;
}

static void add(const struct entry *source, bool is_used) {
    struct generation *generation = &generations[current];
    struct allocator *allocator = &generation->arena.allocator;
    struct entry entry = {
        {.address = source->answer.address}, source->module, source->variant, is_used};
    size_t count = generation->index.count;
    if (allocator->failed || !copy_answer(&entry.answer, &source->answer, &generation->texts) ||
        !allocator_reserve(allocator, &generation->entries, &generation->capacity, count + 1,
                           sizeof entry))
        return;
    generation->entries[count] = entry;
    index_add(&generation->index, allocator, hash_of(&entry), (uint32_t)count + 1);
}

static void hand_on(const struct generation *old, bool is_used) {
    const struct index *kept = &generations[current].index;
    size_t count = old->index.count, most = count * (DROPPED_ONE_IN - 1) / DROPPED_ONE_IN;
    for (size_t i = 0; i < count && kept->count < most; i++)
        if (old->entries[i].is_used == is_used)
            add(&old->entries[i], false);
}

// Those that were used go first, so the rest sink toward the end, where they are dropped.
static void start_generation(void) {
    struct generation *old = &generations[current];
    current = !current;
    struct generation *generation = &generations[current];
    *generation = (struct generation){.texts = text_table(&generation->arena.allocator)};
    arena_start(&generation->arena);
    hand_on(old, true);
    hand_on(old, false);
    arena_release(&old->arena);
}

void cache_add(const struct symbols_query *query, unsigned variant) {
    struct entry entry = {*query, query->module->serial, variant, false};
    if (find(&entry))
        return;
    const struct generation *generation = &generations[current];
    if (!generation->texts.allocator || generation->arena.mapped >= GENERATION_SIZE ||
        generation->arena.allocator.failed)
        start_generation();
    add(&entry, true);
}
