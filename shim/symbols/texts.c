#include "shim/symbols/texts.h"

#include "encoder/support/hash.h"

struct search {
    const struct texts *texts;
    const char *text;
};

static bool matches(uint32_t id, const void *context) {
    const struct search *search = context;
    return strcmp(search->texts->items[id - 1], search->text) == 0;
}

const char *texts_keep(struct texts *texts, const char *text) {
    size_t length = strlen(text), count = texts->index.count;
    if (length == 0)
        return "";
    uint64_t hash = hash_bytes(0, text, length);
    uint32_t id = index_find(&texts->index, hash, matches, &(struct search){texts, text});
    if (id)
        return texts->items[id - 1];
    const char *copy = allocator_text(texts->allocator, text, length);
    if (*copy && allocator_reserve(texts->allocator, &texts->items, &texts->capacity, count + 1,
                                   sizeof *texts->items)) {
        texts->items[count] = copy;
        index_add(&texts->index, texts->allocator, hash, (uint32_t)count + 1);
    }
    return copy;
}
