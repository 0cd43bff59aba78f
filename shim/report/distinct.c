#include "shim/report/distinct.h"

#include "shim/base/io/task.h"
#include "shim/base/memory/arena.h"
#include "shim/report/library_frames.h"
#include "shim/support/sort.h"
#include "shim/symbols/demangle.h"

#include <inttypes.h>
#include <string.h>

// Past this many functions of one name, the rest keep that name.
enum { MAX_VARIANTS = 128 };

// One line of one location.
struct use {
    struct profile_line *line;
    const struct profile_location *location;
    size_t variant;
};

struct variant {
    const char *with_arguments, *with_parameters, *symbol, *name;
    const char *source; // its file, unless that may be one that was included; or NULL
    int64_t start_line;
    uint32_t mapping;
    uint64_t start; // 0 if it was inlined
};

static int by_name(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct profile_line *first = ((const struct use *)left)->line;
    const struct profile_line *second = ((const struct use *)right)->line;
    int order = SORT_ORDER((uintptr_t)first->name, (uintptr_t)second->name);
    return order ? order
                 : SORT_ORDER((uintptr_t)first->system_name, (uintptr_t)second->system_name);
}

static const char *base_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const char *source_of(const struct profile_line *line) {
    static const char *const endings[] = {".c", ".cc", ".cpp", ".cxx", ".rs"};
    const char *ending = strrchr(line->file, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return line->file;
    return NULL;
}

static struct variant variant_of(const struct use *use) {
    const struct profile_location *location = use->location;
    bool is_outermost = use->line == &location->lines[location->line_count - 1];
    return (struct variant){.symbol = location->mapping ? use->line->system_name : use->line->name,
                            .source = location->mapping ? source_of(use->line) : use->line->file,
                            .start_line = use->line->start_line,
                            .mapping = location->mapping,
                            .start = is_outermost && location->mapping
                                         ? location->address - location->function_offset
                                         : 0};
}

static bool is_same_definition(const struct variant *left, const struct variant *right) {
    if (left->start && left->start == right->start)
        return true;
    if (left->start_line && right->start_line)
        return left->start_line == right->start_line &&
               (!left->source || !right->source || left->source == right->source);
    // Without debug information, one symbol at two addresses of a file is two static functions.
    return left->symbol != right->symbol || left->mapping != right->mapping || !left->start ||
           !right->start || demangle_is_mangled(left->symbol) || strchr(left->symbol, '@');
}

static bool is_same(const struct variant *left, const struct variant *right) {
    return strcmp(left->with_arguments, right->with_arguments) == 0 &&
           is_same_definition(left, right) &&
           ((left->start_line && right->start_line) ||
            strcmp(left->with_parameters, right->with_parameters) == 0);
}

static const char *spell(struct arena *arena, const char *symbol, enum demangle_detail detail) {
    char name[TEXT_SIZE];
    demangle_in_detail(symbol, name, detail);
    return arena_format(arena, "%s", name);
}

static size_t find_variants(struct arena *arena, struct use *uses, size_t count,
                            struct variant *variants) {
    size_t found = 0;
    struct variant last = {0};
    for (struct use *use = uses; use < uses + count; use++, task_pace()) {
        struct variant variant = variant_of(use);
        bool is_spelled = use > uses && variant.symbol == last.symbol;
        variant.with_arguments =
            is_spelled ? last.with_arguments : spell(arena, variant.symbol, DEMANGLE_ARGUMENTS);
        variant.with_parameters =
            is_spelled ? last.with_parameters : spell(arena, variant.symbol, DEMANGLE_PARAMETERS);
        last = variant;
        while (use->variant < found && !is_same(&variants[use->variant], &variant))
            use->variant++;
        if (use->variant == found && found < MAX_VARIANTS)
            variants[found++] = variant;
    }
    return found;
}

static const char *choose_name(struct arena *arena, const struct profile *profile,
                               const struct variant *variants, size_t count,
                               const struct use *use) {
    const struct variant *own = &variants[use->variant];
    bool needs_parameters = false, needs_position = false, needs_path = false;
    for (const struct variant *other = variants; other < variants + count; other++) {
        if (other == own || strcmp(own->with_arguments, other->with_arguments) != 0)
            continue;
        needs_parameters = true;
        needs_path |= own->source && other->source && own->start_line == other->start_line &&
                      strcmp(base_name(own->source), base_name(other->source)) == 0;
        needs_position |= strcmp(own->with_parameters, other->with_parameters) == 0 ||
                          !demangle_is_mangled(own->symbol);
    }
    if (!needs_position)
        return needs_parameters ? own->with_parameters : own->with_arguments;
    if (own->start_line)
        return arena_format(arena, "%s (%s:%" PRId64 ")", own->with_arguments,
                            needs_path ? own->source
                                       : base_name(own->source ? own->source : use->line->file),
                            own->start_line);
    const struct profile_mapping *mapping = &profile->mappings[own->mapping - 1];
    return arena_format(arena, "%s (%s+0x%" PRIx64 ")", own->with_arguments,
                        base_name(mapping->path), own->start - mapping->start + mapping->offset);
}

static bool may_differ(const struct use *uses, size_t count) {
    struct variant first = variant_of(uses);
    for (size_t i = 1; i < count; i++) {
        struct variant other = variant_of(&uses[i]);
        if (other.symbol != first.symbol || !is_same_definition(&first, &other))
            return true;
    }
    return false;
}

static void tell_apart(struct profile *profile, struct use *uses, size_t count) {
    if (!may_differ(uses, count) || library_frames_has(profile, uses->location, uses->line))
        return;
    struct arena arena;
    arena_start(&arena);
    struct variant variants[MAX_VARIANTS];
    size_t found = find_variants(&arena, uses, count, variants);
    for (struct use *use = uses; found > 1 && use < uses + count; use++) {
        struct variant *variant = &variants[use->variant];
        if (use->variant == found)
            continue;
        if (!variant->name)
            variant->name =
                profile_keep_text(profile, choose_name(&arena, profile, variants, found, use));
        if (*variant->name)
            use->line->name = variant->name;
    }
    arena_release(&arena);
}

void distinct_names(struct profile *profile) {
    struct arena arena;
    arena_start(&arena);
    struct use *uses = NULL;
    size_t count = 0, capacity = 0;
    for (size_t id = 0; id < profile->location_count; id++) {
        const struct profile_location *location = &profile->locations[id];
        for (size_t i = 0; i < location->line_count; i++)
            if (location->lines[i].name[0] != '[' &&
                (location->mapping || location->lines[i].start_line) &&
                allocator_reserve(&arena.allocator, &uses, &capacity, count + 1, sizeof *uses))
                uses[count++] =
                    (struct use){(struct profile_line *)&location->lines[i], location, 0};
    }
    sort(&arena.allocator, uses, count, sizeof *uses, by_name, NULL);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && uses[end].line->name == uses[first].line->name)
            end++;
        tell_apart(profile, uses + first, end - first);
    }
    arena_release(&arena);
}
