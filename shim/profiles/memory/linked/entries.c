#include "shim/profiles/memory/linked/entries.h"

#include "shim/base/memory/pages.h"
#include "shim/profiles/memory/linked/inlining.h"
#include "shim/profiles/memory/linked/names.h"
#include "shim/profiles/memory/linked/symbol_table.h"

const char *const entries_allocator_names[] = {"jemalloc", "tcmalloc", "mimalloc"};

enum { JEMALLOC = 1 << ENTRIES_JEMALLOC, TCMALLOC = 1 << ENTRIES_TCMALLOC };
enum { MIMALLOC = 1 << ENTRIES_MIMALLOC, ANY = JEMALLOC | TCMALLOC | MIMALLOC };

enum { MAX_PREFIXES = 20 };

// A function this short that ends in a jump only passes its arguments on. What it jumps to is read
// as far as the second figure, if no symbol gives its size.
enum { LONGEST_FORWARDER = 32, ASSUMED_SIZE = 512 };

struct finder {
    const struct dl_phdr_info *object;
    const struct symbol_table *table;
    struct names_prefix prefixes[MAX_PREFIXES];
    size_t prefix_count;
    struct candidate {
        const char *name;
        long length;
        unsigned marks;
    } candidates[MAX_PREFIXES];
    struct entries found;
    // Of each entry: the families that its names are of.
    uint8_t families[ENTRIES_MAX];
    uintptr_t visit_blocks;
    bool has_failed;
};

static bool exports(const struct dl_phdr_info *object, const char *name) {
    struct dynamic tables = dynamic_of(object);
    return tables.gnu_hash && dynamic_find(&tables, name, dynamic_hash(name));
}

// Each of them has thread-local variables, and calls madvise and pthread_key_create. runtimes/
// counts what CPython puts in its own mimalloc, whose frees are inlined.
unsigned entries_suspects(const struct dl_phdr_info *object) {
    if (!dynamic_segment(object, PT_TLS, 0) || !symbol_table_imports(object, "madvise") ||
        !symbol_table_imports(object, "pthread_key_create"))
        return 0;
    return exports(object, ENTRIES_PYTHON) ? ANY & ~MIMALLOC : ANY;
}

// False after `strip`, and after `strip -x`, which keeps only global symbols.
static bool has_private_functions(const struct symbol_table *table) {
    const ElfW(Sym) *first = symbol_table_next(table, NULL, STT_FUNC);
    return first && ELF64_ST_BIND(first->st_info) == STB_LOCAL;
}

// A table that has an allocator's private variables has its private functions too. Reading only
// these few names keeps a large program's start quick.
static unsigned allocators_by_variables(const struct symbol_table *table) {
    unsigned found = 0;
    for (const ElfW(Sym) *symbol = NULL; (symbol = symbol_table_next(table, symbol, STT_TLS));) {
        const char *name = symbol_table_name(table, symbol);
        found |= strstr(name, "tsd_tls") || strstr(name, "tcache_tls") ? JEMALLOC : 0;
        found |= strstr(name, "tcmalloc") ? TCMALLOC : 0;
        found |= strstr(name, "mi_") && strstr(name, "heap_default") ? MIMALLOC : 0;
    }
    return found;
}

// The length of what comes before `end` in `name`, or -1.
static long before(const char *name, const char *end) {
    long length = (long)strlen(name) - (long)strlen(end);
    return length >= 0 && strcmp(name + length, end) == 0 ? length : -1;
}

// An executable exports malloc and free because libc calls them, and may hide the rest. Only a
// function that no library would ask for shows that all are exported.
static unsigned allocators_by_exports(const struct dl_phdr_info *object,
                                      const struct symbol_table *table) {
    unsigned found = exports(object, "mi_free") ? MIMALLOC : 0;
    if (exports(object, "tc_deletearray") || exports(object, "TCMallocInternalDelete"))
        found |= TCMALLOC;
    for (const ElfW(Sym) *symbol = NULL; (symbol = symbol_table_next(table, symbol, STT_OBJECT));) {
        char free_name[64];
        const char *name = symbol_table_name(table, symbol);
        long length = ELF64_ST_BIND(symbol->st_info) == STB_WEAK ? before(name, "malloc_conf") : -1;
        if (length < 0 || (size_t)length + sizeof "dallocx" > sizeof free_name)
            continue;
        memcpy(mempcpy(free_name, name, (size_t)length), "dallocx", sizeof "dallocx");
        found |= exports(object, free_name) ? JEMALLOC : 0;
    }
    return found | (exports(object, "je_dallocx") ? JEMALLOC : 0);
}

static void add_prefix(struct finder *finder, const char *text, long length,
                       enum names_family family) {
    finder->has_failed |= finder->prefix_count == MAX_PREFIXES;
    if (!finder->has_failed)
        finder->prefixes[finder->prefix_count++] =
            (struct names_prefix){text, (size_t)length, family};
}

// The list has a space after each.
static void add_prefixes(struct finder *finder, const char *list, enum names_family family) {
    for (size_t length; *list; list += length + 1)
        add_prefix(finder, list, (long)(length = strcspn(list, " ")), family);
}

// jemalloc's prefix is what comes before two of these. A program's own function may end in one.
static void look_for_prefix(struct finder *finder, const char *name) {
    static const char *const marks[] = {"malloc_conf", "malloc_message", "mallctl", "nallocx"};
    for (size_t mark = 0; mark < COUNT_OF(marks); mark++) {
        long length = before(name, marks[mark]);
        struct candidate *candidate = finder->candidates, *end = candidate + MAX_PREFIXES;
        while (length >= 0 && candidate < end && candidate->name &&
               (candidate->length != length || memcmp(candidate->name, name, (size_t)length) != 0))
            candidate++;
        if (length < 0 || candidate == end)
            continue;
        *candidate = (struct candidate){name, length, candidate->marks | 1U << mark};
        if (__builtin_popcount(candidate->marks) == 2)
            add_prefix(finder, name, length, NAMES_JEMALLOC);
    }
}

static void find_prefixes(struct finder *finder, unsigned allocators) {
    const struct symbol_table *table = finder->table;
    bool is_redis = false;
    add_prefixes(finder, "_Z ", NAMES_CXX);
    if (allocators & TCMALLOC)
        add_prefixes(finder, "tc_ tcmalloc_size_returning_operator_ __size_returning_ ",
                     NAMES_TCMALLOC);
    if (allocators & MIMALLOC) {
        add_prefixes(finder, "mi_ mi_u ", NAMES_MIMALLOC);
        add_prefixes(finder, "mi_heap_ mi_theap_ ", NAMES_HEAP);
    }
    if (allocators & JEMALLOC)
        add_prefixes(finder, "je_ ", NAMES_JEMALLOC);
    for (const ElfW(Sym) *symbol = table->symbols; symbol < table->symbols + table->count;
         symbol++) {
        const char *name = symbol_table_name(table, symbol);
        if (symbol->st_shndx == SHN_UNDEF || (name[0] == '_' && name[1] == 'Z'))
            continue;
        if (allocators & JEMALLOC)
            look_for_prefix(finder, name);
        if (strcmp(name, "zmalloc_used_memory") == 0) {
            add_prefixes(finder, "z ztry valkey_ ", NAMES_REDIS);
            is_redis = true;
        }
        // Otherwise a plain name, such as valloc, may be one of the program's own.
        if (strcmp(name, "free") == 0 && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            add_prefixes(finder, " ", NAMES_LIBC);
        if (strcmp(name, "mi_heap_visit_blocks") == 0)
            finder->visit_blocks = finder->object->dlpi_addr + symbol->st_value;
    }
    // In redis, the patches of zmalloc and its kin make up for it.
    finder->found.is_inlined =
        !is_redis && allocators & ~TCMALLOC && inlining_is_found(finder->object, table);
}

static struct patch *find_entry(const struct finder *finder, uintptr_t address) {
    for (size_t i = 0; i < finder->found.count; i++)
        if (finder->found.patches[i].entry == address)
            return &finder->found.patches[i];
    return NULL;
}

static void add_entry(struct finder *finder, struct patch patch, enum names_family family) {
    struct entries *found = &finder->found;
    const struct patch *alias = find_entry(finder, patch.entry);
    if (!alias && found->count == ENTRIES_MAX) {
        finder->has_failed = true;
        return;
    }
    if (!alias)
        found->patches[found->count++] = patch;
    finder->families[alias ? (size_t)(alias - found->patches) : found->count - 1] |= family;
}

static void find_entries(struct finder *finder) {
    const struct symbol_table *table = finder->table;
    for (const ElfW(Sym) *symbol = NULL; (symbol = symbol_table_next(table, symbol, STT_FUNC));) {
        const char *name = symbol_table_name(table, symbol);
        // Most of a large program's names are C++'s or Rust's, in a namespace.
        for (size_t i = 0; strncmp(name, "_ZN", 3) != 0 && i < finder->prefix_count; i++) {
            const struct names_prefix *prefix = &finder->prefixes[i];
            const struct calls_form *form = names_match(prefix, name);
            if (form)
                add_entry(finder,
                          (struct patch){.entry = finder->object->dlpi_addr + symbol->st_value,
                                         .size = symbol->st_size,
                                         .context = form,
                                         .detail = form->kind == CALLS_DESTROYS_HEAP
                                                       ? finder->visit_blocks
                                                       : prefix->family == NAMES_HEAP},
                          prefix->family);
        }
    }
}

static bool frees(const struct calls_form *form) {
    return form->block && form->kind != CALLS_COPIES;
}

static bool allocates(const struct calls_form *form) {
    return form->size || form->kind == CALLS_COPIES;
}

// zfree tests its argument and jumps to its other half, which most callers then call directly.
// Stripping takes that half's name away.
static void add_other_half(struct finder *finder, const struct patch *patch) {
    struct patch_scan scan = patch_scan(finder->object, patch->entry, patch->size);
    for (uintptr_t target; (target = patch_next_target(&scan));)
        if (scan.is_jump && target - patch->entry >= patch->size)
            add_entry(finder,
                      (struct patch){.entry = target, .size = ASSUMED_SIZE, .context = &names_free},
                      NAMES_JEMALLOC);
}

// True if it leaves its work to another entry, so that a patch would only add cost. An allocator's
// own functions may do that on one path and not on another.
static bool is_wrapper(const struct finder *finder, const struct patch *patch, unsigned families) {
    const struct calls_form *form = patch->context;
    bool may_wrap = families == NAMES_REDIS || (families == NAMES_CXX && allocates(form));
    struct patch_scan scan = patch_scan(finder->object, patch->entry, patch->size);
    for (uintptr_t target; (target = patch_next_target(&scan));) {
        const struct patch *other = find_entry(finder, target);
        if (other && other != patch && frees(other->context) == frees(form) &&
            allocates(other->context) == allocates(form) &&
            (may_wrap || (scan.is_jump && patch->size <= LONGEST_FORWARDER)))
            return true;
        if (!may_wrap)
            break;
    }
    return false;
}

static void keep_needed(struct finder *finder) {
    struct entries *found = &finder->found;
    for (size_t i = 0; i < found->count; i++)
        if (finder->families[i] == NAMES_REDIS && !allocates(found->patches[i].context) &&
            found->patches[i].size <= LONGEST_FORWARDER)
            add_other_half(finder, &found->patches[i]);
    for (size_t i = 0; i < found->count; i++)
        if (!is_wrapper(finder, &found->patches[i], finder->families[i]))
            calls_choose_handler(&found->patches[i]);
    size_t kept = 0;
    bool has_free = false;
    for (size_t i = 0; i < found->count; i++) {
        has_free |= frees(found->patches[i].context);
        if (found->patches[i].controls.handler)
            found->patches[kept++] = found->patches[i];
    }
    found->count = has_free && !finder->has_failed ? kept : 0;
}

static struct entries read_entries(const struct dl_phdr_info *object,
                                   const struct symbol_table *table, unsigned allocators) {
    struct finder finder = {object, table, .found.suspects = allocators};
    struct entries *found = &finder.found;
    found->patches = pages_map(ENTRIES_MAX * sizeof *found->patches, PAGES_INHERITED);
    if (found->patches) {
        find_prefixes(&finder, allocators);
        find_entries(&finder);
        keep_needed(&finder);
    }
    return *found;
}

struct entries entries_find(const struct dl_phdr_info *object) {
    struct entries found = {0};
    unsigned suspects = entries_suspects(object);
    if (!suspects)
        return found;
    struct symbol_table all = symbol_table_open(object);
    struct symbol_table exported = symbol_table_of_exports(object);
    bool is_whole = has_private_functions(&all);
    unsigned allocators = is_whole ? suspects & allocators_by_variables(&all) : 0;
    if (allocators)
        found = read_entries(object, &all, allocators);
    else if ((allocators = suspects & allocators_by_exports(object, &exported)))
        found = read_entries(object, &exported, allocators);
    else if (!is_whole)
        found.suspects = suspects;
    symbol_table_close(&all);
    return found;
}
