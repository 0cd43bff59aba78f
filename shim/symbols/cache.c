#include "shim/symbols/cache.h"

#include "shim/support/hash.h"

// About 15,000 addresses with their names.
#define GENERATION_SIZE (4 * MIB)

// When a generation is full, one in this many of its answers is dropped.
enum { DROPPED_ONE_IN = 8 };

// Copying a generation takes milliseconds, so stale answers wait until they are one in this many.
enum { STALE_ONE_IN = 4 };

struct entry {
    struct symbols_query answer; // without its module, whose record may be freed
    uint64_t serial;
    unsigned module_id; // 0 if the module is not in this process's table
    uint16_t variant;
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
    return hash_word(hash_word(entry->variant, entry->serial), entry->answer.address);
}

static bool matches(uint32_t id, const void *context) {
    const struct entry *wanted = context, *entry = &generations[current].entries[id - 1];
    return entry->answer.address == wanted->answer.address && entry->serial == wanted->serial &&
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
    to->caveat = from->caveat ? intern_keep(texts, from->caveat) : NULL;
    return !texts->allocator->failed;
}

static struct entry *find(const struct entry *wanted) {
    const struct generation *generation = &generations[current];
    uint32_t id = index_find(&generation->index, hash_of(wanted), matches, wanted);
    return id ? &generation->entries[id - 1] : NULL;
}

const struct symbols_query *cache_peek(const struct module *module, uintptr_t address,
                                       unsigned variant) {
    struct entry *found = find(
        &(struct entry){.answer.address = address, .serial = module->serial, .variant = variant});
    if (!found)
        return NULL;
    found->is_used = true;
    return &found->answer;
}

bool cache_find(struct symbols_query *query, unsigned variant, struct intern *texts) {
    const struct symbols_query *answer = cache_peek(query->module, query->address, variant);
    if (answer)
        copy_answer(query, answer, texts);
    return answer;
}

// Grows by a fixed step: doubling would make a full generation's size swing by a third.
static bool reserve_entry(struct generation *generation) {
    enum { STEP = 512 };
    struct allocator *allocator = &generation->arena.allocator;
    size_t size = generation->capacity * sizeof(struct entry);
    if (generation->index.count < generation->capacity)
        return true;
    struct entry *entries =
        allocator->grow(allocator, generation->entries, size, size + STEP * sizeof *entries);
    if (entries) {
        generation->entries = entries;
        generation->capacity += STEP;
    }
    allocator->failed |= !entries;
    return entries;
}

static void add(const struct entry *source, bool is_used) {
    struct generation *generation = &generations[current];
    struct allocator *allocator = &generation->arena.allocator;
    struct entry entry = *source;
    entry.answer.module = NULL;
    entry.is_used = is_used;
    size_t count = generation->index.count;
    if (allocator->failed || !copy_answer(&entry.answer, &source->answer, &generation->texts) ||
        !reserve_entry(generation))
        return;
    generation->entries[count] = entry;
    index_add(&generation->index, allocator, hash_of(&entry), (uint32_t)count + 1);
}

// True if its module has left the module table, so that nobody can ask for it again.
static bool is_stale(const struct entry *entry) {
    if (!entry->module_id)
        return false;
    const struct module *module = modules_get(entry->module_id);
    return !module || module->serial != entry->serial;
}

static void carry_over(const struct generation *old, bool is_used) {
    const struct index *kept = &generations[current].index;
    size_t count = old->index.count, most = count * (DROPPED_ONE_IN - 1) / DROPPED_ONE_IN;
    for (size_t i = 0; i < count && kept->count < most; i++)
        if (old->entries[i].is_used == is_used && !is_stale(&old->entries[i]))
            add(&old->entries[i], false);
}

// Copies the answers that were used first and the others after them, so that over generations the
// unused ones reach the end and are dropped.
static void start_generation(void) {
    struct generation *old = &generations[current];
    current = !current;
    struct generation *generation = &generations[current];
    *generation = (struct generation){.texts = text_table(&generation->arena.allocator)};
    arena_start(&generation->arena);
    carry_over(old, true);
    carry_over(old, false);
    arena_release(&old->arena);
}

void cache_add(const struct symbols_query *query, unsigned variant) {
    struct entry entry = {*query, query->module->serial, query->module->id, variant, false};
    if (find(&entry))
        return;
    const struct generation *generation = &generations[current];
    if (!generation->texts.allocator || generation->arena.mapped >= GENERATION_SIZE ||
        generation->arena.allocator.failed)
        start_generation();
    add(&entry, true);
}

void cache_drop_stale(void) {
    const struct generation *generation = &generations[current];
    size_t stale = 0;
    for (size_t i = 0; i < generation->index.count; i++)
        stale += is_stale(&generation->entries[i]);
    if (stale > 0 && stale * STALE_ONE_IN >= generation->index.count)
        start_generation();
}
