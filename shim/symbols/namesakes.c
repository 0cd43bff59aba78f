#include "shim/symbols/namesakes.h"

#include "shim/base/memory/pages.h"
#include "shim/support/buffer.h"
#include "shim/support/hash.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"
#include "shim/symbols/long_names.h"

#include <stdlib.h>
#include <string.h>

// An entry is the hash of what namesakes share, above the hash of what sets one apart.
enum { VARIANT_BITS = 20 };
#define VARIANT_MASK ((UINT64_C(1) << VARIANT_BITS) - 1)

// What they share. A compiler's clone, such as `work.part.0`, is local even if `work` is global, so
// only a static function that is no clone can be the namesake of a global one.
enum kinship { OVERLOADS, STATICS, STATIC_AND_GLOBAL };

enum { MODULES_KEPT = 256 };

static SERVER_STATE struct kept {
    uint64_t key;
    uint64_t *entries;
    size_t count;
} kept_modules[MODULES_KEPT];

static uint64_t entry_of(uint64_t shared, uint64_t variant) {
    return (shared & ~VARIANT_MASK) | (variant & VARIANT_MASK);
}

static uint64_t hash_text(const char *text) {
    return hash_bytes(0, text, strlen(text));
}

// A piece of a symbol.
struct span {
    const char *start, *end;
};

// Up to a clone's suffix or a version.
static struct span whole(const char *symbol) {
    return (struct span){symbol, symbol + strcspn(symbol, ".@")};
}

static uint64_t hash_span(uint64_t seed, struct span span) {
    return hash_bytes(seed, span.start, (size_t)(span.end - span.start));
}

// The name in a C++ symbol that has no scope and no template arguments. Otherwise zeros.
static struct span find_bare_name(const char *symbol) {
    if (strncmp(symbol, "_Z", 2) != 0)
        return (struct span){0};
    char *name;
    size_t length = strtoul(symbol + 2 + (symbol[2] == 'L'), &name, 10);
    length = length == 0 && *name >= 'a' && *name <= 'z' ? strlen("pl") : length; // an operator
    bool is_bare = length > 0 && length < strlen(name) && name[length] != 'I';
    return is_bare ? (struct span){name, name + length} : (struct span){0};
}

// A function outside any scope counts as the same in C and in C++, as its name does.
static uint64_t static_entry(enum kinship kinship, const char *symbol, uint64_t file) {
    struct span bare = find_bare_name(symbol);
    return entry_of(hash_span(kinship, bare.start ? bare : whole(symbol)), file);
}

// NULL for the standard library's functions, which keep short names, and for lambdas, thunks and
// templates outside any class or namespace.
static const char *find_parameters(const char *symbol) {
    if (strncmp(symbol, "_ZN", 3) != 0)
        return find_bare_name(symbol).end;
    size_t size = strlen(symbol);
    struct section text = {.size = size, .window = (const void *)symbol, .window_size = size};
    struct cursor cursor = cursor_at(&text, 0);
    char shortened[TEXT_SIZE];
    bool is_standard = symbol[3 + (symbol[3] == 'K')] == 'S';
    return !is_standard && long_names_shorten(&cursor, shortened) ? symbol + cursor.at : NULL;
}

// 0 if it can have no overloads. It leaves out the marks of a const method (K), of a static
// function (L) and of a constructor's variant (C1, C2), since names don't show them.
static uint64_t overload_entry(const char *symbol) {
    const char *parameters = find_parameters(symbol);
    char shared[TEXT_SIZE];
    size_t length = 0;
    for (const char *next = symbol; parameters && next < parameters; next++)
        if (*next != 'K' && *next != 'L' && !(next + 2 == parameters && next[-1] == 'C'))
            shared[length++] = *next;
    return parameters
               ? entry_of(hash_bytes(OVERLOADS, shared, length), hash_span(0, whole(parameters)))
               : 0;
}

// A module with more entries than this is read twice, to bound the memory. The first reading only
// marks, in a filter, what it has met once and twice. The second keeps what was met twice.
#define MAX_UNFILTERED (2 * MIB)

struct filter {
    uint8_t cells[4 * MIB];
    uint64_t recent[64 << 10]; // an entry that only repeats is no namesake
};

struct listing {
    struct buffer entries;
    struct filter *filter; // or NULL
    bool is_second;
};

// An entry has two cells, of two bits each. True if both had been met twice already.
static bool meet(struct listing *listing, uint64_t entry) {
    struct filter *filter = listing->filter;
    uint64_t *recent = &filter->recent[(entry >> VARIANT_BITS) % COUNT_OF(filter->recent)];
    if (*recent == entry + listing->is_second)
        return false;
    *recent = entry + listing->is_second;
    bool is_shared = true;
    for (uint64_t hash = entry >> VARIANT_BITS, i = 0; i < 2; i++, hash >>= VARIANT_BITS) {
        uint8_t *byte = &filter->cells[hash / 4 % sizeof filter->cells];
        unsigned once = 1U << hash % 4 * 2;
        is_shared &= (*byte & 2 * once) != 0;
        *byte |= listing->is_second ? 0 : *byte & once ? 2 * once : once;
    }
    return is_shared;
}

static void add(struct listing *listing, uint64_t entry) {
    struct buffer *entries = &listing->entries;
    if (!listing->filter && entries->size >= MAX_UNFILTERED &&
        (listing->filter = allocator_array(entries->allocator, 1, sizeof *listing->filter))) {
        for (size_t i = 0; i < entries->size / sizeof entry; i++)
            meet(listing, ((const uint64_t *)entries->bytes)[i]);
        buffer_resize(entries, 0);
    }
    if (entry && (!listing->filter || (meet(listing, entry) && listing->is_second)))
        buffer_append(entries, &entry, sizeof entry);
}

// Other compilers give their files names that change from build to build.
static bool is_c_source(const char *file) {
    const char *ending = strrchr(file, '.');
    return ending && (ending[1] == 'c' || ending[1] == 'C');
}

// A hidden function is local too, and so is each file's own clone of a C++ template.
static bool is_static_function(const Elf64_Sym *symbol, const char *name) {
    bool is_shared_clone = strchr(name, '.') && strncmp(name, "_Z", 2) == 0 && name[2] != 'L' &&
                           !strstr(name, "_GLOBAL__N");
    return ELF64_ST_BIND(symbol->st_info) == STB_LOCAL &&
           ELF64_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT && !is_shared_clone;
}

// A file's local symbols follow the symbol that names it.
static void list_symbols(struct image *image, const Elf64_Shdr *header, struct listing *listing) {
    struct section table = image_section(image, header, SECTION_IN_ORDER);
    struct section names =
        image_section(image, &image->sections[header->sh_link], SECTION_IN_ORDER);
    struct cursor symbols = cursor_at(&table, 0);
    uint64_t file = 0;
    for (Elf64_Sym symbol;
         cursor_read(&symbols, &symbol, sizeof symbol) && work_step(image->work);) {
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if (type != STT_FILE && (type != STT_FUNC || symbol.st_shndx == SHN_UNDEF))
            continue;
        char name[TEXT_SIZE];
        struct cursor text = cursor_at(&names, symbol.st_name);
        cursor_text(&text, name, sizeof name);
        if (type == STT_FILE) {
            file = is_c_source(name) ? hash_text(path_base_name(name)) : 0;
        } else if (!strstr(name, ".cold")) {
            bool is_static = file && is_static_function(&symbol, name);
            add(listing, overload_entry(name));
            if (is_static)
                add(listing, static_entry(STATICS, name, file));
            if (!strchr(name, '.') && strncmp(name, "_ZN", 3) != 0)
                add(listing, static_entry(STATIC_AND_GLOBAL, name, is_static ? file : 0));
        }
    }
}

// The names are read without their symbols, whose order would scatter the reads.
static void list_exports(struct image *image, struct listing *listing) {
    struct cursor table = image_dynamic_table(image, DT_STRTAB);
    struct cursor names = cursor_take(&table, image_dynamic_value(image, DT_STRSZ));
    for (char name[TEXT_SIZE]; cursor_has_more(&names) && work_step(image->work);) {
        cursor_text(&names, name, sizeof name);
        add(listing, overload_entry(name));
    }
}

static void list(struct image *image, struct listing *listing) {
    const Elf64_Shdr *header = image_find_section(image, ".symtab");
    if (header && header->sh_link < image->section_count)
        list_symbols(image, header, listing);
    else
        list_exports(image, listing);
}

static int ascending(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

// Keeps only the entries that have a namesake, and counts them.
static size_t keep_namesakes(uint64_t *entries, size_t count) {
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && (entries[end] ^ entries[first]) <= VARIANT_MASK)
            end++;
        if (entries[first] != entries[end - 1]) {
            memmove(entries + kept, entries + first, (end - first) * sizeof *entries);
            kept += end - first;
        }
    }
    return kept;
}

static void read_module(struct sources *sources, struct work *work, struct kept *kept,
                        uint64_t key) {
    struct arena arena;
    arena_start(&arena);
    struct listing listing = {.entries.allocator = &arena.allocator};
    for (int reading = 0; reading < (listing.filter ? 2 : 1); reading++) {
        listing.is_second = reading > 0;
        // A debug file's symbols include the exports, and the program may not be at hand.
        if (!image_find_section(&sources->separate, ".symtab"))
            list(&sources->program, &listing);
        list(&sources->separate, &listing);
        list(&sources->mini, &listing);
    }
    uint64_t *entries = (void *)listing.entries.bytes, *pages = NULL;
    size_t count = listing.entries.size / sizeof *entries;
    sort(&arena.allocator, entries, count, sizeof *entries, ascending, NULL);
    count = keep_namesakes(entries, count);
    work->is_disturbed |=
        arena.allocator.failed ||
        (count && !(pages = pages_map(count * sizeof *pages, PAGES_NOT_INHERITED)));
    if (kept->entries)
        pages_unmap(kept->entries, kept->count * sizeof *pages);
    if (pages)
        memcpy(pages, entries, count * sizeof *pages);
    *kept = (struct kept){work_fell_short(work) ? 0 : key, pages, pages ? count : 0};
    arena_release(&arena);
}

// The result is a copy, since another task may give the slot to another module.
struct namesakes namesakes_find(struct sources *sources, struct work *work, uint64_t key) {
    struct kept *kept = &kept_modules[key % MODULES_KEPT];
    if (kept->key != key)
        read_module(sources, work, kept, key);
    uint64_t *copy = kept->count ? WORK_NEW(work, uint64_t, kept->count) : NULL;
    if (!copy)
        return (struct namesakes){0};
    return (struct namesakes){memcpy(copy, kept->entries, kept->count * sizeof *copy), kept->count};
}

static uint64_t entry_at(const void *entries, size_t index) {
    return ((const uint64_t *)entries)[index];
}

// True if an entry equals this one in all but the bits of `ignored`.
static bool has(const struct namesakes *namesakes, uint64_t entry, uint64_t ignored) {
    size_t index =
        sort_first_from(namesakes->entries, namesakes->count, entry & ~ignored, entry_at);
    return index < namesakes->count && namesakes->entries[index] <= (entry | ignored);
}

bool namesakes_is_overloaded(const struct namesakes *namesakes, const char *symbol) {
    return has(namesakes, overload_entry(symbol), VARIANT_MASK);
}

bool namesakes_needs_file(const struct namesakes *namesakes, const char *symbol, const char *file) {
    return has(namesakes, static_entry(STATICS, symbol, hash_text(file)), 0) ||
           has(namesakes, static_entry(STATIC_AND_GLOBAL, symbol, hash_text(file)), 0);
}
