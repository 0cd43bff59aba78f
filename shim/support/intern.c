#include "shim/support/intern.h"

#include "shim/support/hash.h"
#include "shim/support/utf8.h"

struct query {
    const struct intern *table;
    const char *text;
};

static bool matches(uint32_t number, const void *context) {
    const struct query *query = context;
    return strcmp(intern_text(query->table, number), query->text) == 0;
}

static bool is_ascii(const char *text, size_t length) {
    unsigned char bits = 0;
    for (size_t i = 0; i < length; i++)
        bits |= (unsigned char)text[i];
    return bits < 0x80;
}

static void repair(struct intern *table, const char *text) {
    table->repaired.allocator = table->allocator;
    buffer_resize(&table->repaired, 0);
    while (*text && table->repaired.size <= table->longest && !table->allocator->failed) {
        struct utf8_character character = utf8_next(&text);
        buffer_append(&table->repaired, character.bytes, character.size);
    }
    if (table->repaired.size > table->longest) {
        utf8_mark_cut(table->repaired.bytes, table->longest + 1);
        buffer_resize(&table->repaired, strlen(table->repaired.bytes));
    }
}

uint32_t intern_add(struct intern *table, const char *text) {
    size_t length = text ? strnlen(text, table->longest + 1) : 0;
    if (length > table->longest || !is_ascii(text, length)) {
        repair(table, text);
        text = buffer_text(&table->repaired);
        length = table->repaired.size;
    }
    if (length == 0)
        return 0;
    uint64_t hash = hash_bytes(0, text, length);
    uint32_t number = index_find(&table->index, hash, matches, &(struct query){table, text});
    if (number)
        return number;
    const char *copy = allocator_text(table->allocator, text, length);
    if (!*copy ||
        !allocator_reserve(table->allocator, &table->texts, &table->capacity, table->count + 1,
                           sizeof *table->texts) ||
        !index_add(&table->index, table->allocator, hash, (uint32_t)table->count + 1))
        return 0;
    table->texts[table->count++] = copy;
    return (uint32_t)table->count;
}
