#include "shim/tool/names/naming.h"

#include "encoder/comments.h"
#include "encoder/merge.h"
#include "shim/report/builder.h"
#include "shim/report/callers.h"
#include "shim/support/path.h"
#include "shim/support/sort.h"
#include "shim/symbols/lookup.h"
#include "shim/symbols/sources.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/names/debug_dirs.h"
#include "shim/tool/names/debuginfod.h"
#include "shim/tool/names/naming_comments.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

// A program or a library, wherever it was loaded. Its files are sought once in a run.
struct build {
    struct module module; // with no bias, so that its addresses are those of its files
    const char *id;       // as the profile has it
    enum debug_level level;
    const Elf64_Phdr *segments;
    size_t segment_count;
    bool is_executable, has_offsets, has_misfit;
};

static struct {
    struct build **items;
    size_t count, capacity;
    struct intern keys; // build N has key N + 1
} builds;

static const char *find_by_build_id(const uint8_t *id, size_t size) {
    struct builder_build_id hex = builder_format_build_id(id, size);
    enum debug_level level;
    const char *local = debug_dirs_find(hex.text, &level);
    const char *fetched = level == DEBUG_LINES ? NULL : debuginfod_fetch(hex.text);
    return fetched ? fetched : local;
}

void naming_start(const struct options *options) {
    static const struct sources_finder finder = {find_by_build_id, debug_dirs_find_named};
    builds.keys = (struct intern){&memory_lasting()->allocator, .longest = PROFILE_LONGEST_TEXT};
    debug_dirs_start(&options->debug_dirs);
    work_raise_limits();
    sources_set_finder(&finder);
}

static void read_build_id(struct module *module, const char *hex) {
    size_t length = strlen(hex);
    if (length % 2 || strspn(hex, HEX_DIGITS) != length)
        return;
    for (; *hex && module->build_id_size < sizeof module->build_id; hex += 2)
        module->build_id[module->build_id_size++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
}

static void open_build(struct build *build) {
    const struct module *module = &build->module;
    // A directory that has the file is of use, even if this machine has it too.
    debug_dirs_find(builder_format_build_id(module->build_id, module->build_id_size).text,
                    &build->level);
    struct work work;
    struct sources sources;
    work_start(&work, INT64_MAX, 0);
    sources_open(&sources, &work, module);
    struct image *image = sources.debug;
    build->level = debug_dirs_level(image);
    build->segment_count = image->segment_count;
    Elf64_Phdr *segments = ARENA_NEW(memory_lasting(), Elf64_Phdr, image->segment_count);
    for (size_t i = 0; i < image->segment_count; i++)
        segments[i] = image->segments[i];
    build->segments = segments;
    sources_close(&sources);
    work_end(&work);
}

static struct build *find_build(const struct profile_mapping *mapping) {
    struct arena *lasting = memory_lasting();
    uint32_t number = intern_add(&builds.keys, *mapping->build_id ? mapping->build_id
                                               : *mapping->path   ? mapping->path
                                                                  : "/");
    if (number <= builds.count)
        return builds.items[number - 1];
    struct build *build = ARENA_NEW(lasting, struct build, 1);
    allocator_reserve(&lasting->allocator, &builds.items, &builds.capacity, builds.count + 1,
                      sizeof(struct build *));
    builds.items[builds.count++] = build;
    build->id = mapping->build_id;
    build->module = (struct module){.serial = builds.count, .name = "/", .path = mapping->path};
    read_build_id(&build->module, build->id);
    if (build->module.build_id_size)
        open_build(build);
    return build;
}

static bool is_code(const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

// A mapping is the whole pages of one segment of code, or of several in a row. Its offset is no
// help, since a debug file's segments have lost theirs. Nor is the size of a page known, but any
// size that gives the mapping's length gives the same pages.
static bool find_bias(const struct build *build, const struct profile_mapping *mapping,
                      uint64_t *bias) {
    const Elf64_Phdr *end = build->segments + build->segment_count;
    size_t fits = 0;
    for (const Elf64_Phdr *first = build->segments; first < end; first++)
        for (const Elf64_Phdr *last = first; is_code(first) && last < end; last++)
            for (uint64_t page = 4 * KIB; is_code(last) && page <= 64 * KIB; page *= 4) {
                uint64_t start = first->p_vaddr & -page;
                uint64_t limit = (last->p_vaddr + last->p_memsz + page - 1) & -page;
                if (mapping->start % page || limit - start != mapping->limit - mapping->start)
                    continue;
                fits += fits == 0 || *bias != mapping->start - start;
                *bias = mapping->start - start;
            }
    return fits == 1;
}

static bool has_line_number(const struct profile_line *lines, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (lines[i].line)
            return true;
    return false;
}

static bool is_offset(const struct profile_location *location, const char *module) {
    const char *name = location->line_count ? location->lines[location->line_count - 1].name : NULL;
    size_t length = strlen(module);
    return !name || (strncmp(name, module, length) == 0 && strncmp(name + length, "+0x", 3) == 0);
}

// One for each mapping, in order.
static struct naming_module *survey(struct arena *arena, const struct profile *profile) {
    struct naming_module *modules = ARENA_NEW(arena, struct naming_module, profile->mapping_count);
    for (size_t i = 0; i < profile->mapping_count; i++)
        modules[i].name = path_base_name(profile->mappings[i].path);
    for (size_t i = 0; i < profile->location_count; i++) {
        const struct profile_location *location = &profile->locations[i];
        if (!location->mapping)
            continue;
        struct naming_module *module = &modules[location->mapping - 1];
        module->has_samples = *module->name != '['; // not the kernel's own mappings, such as [vdso]
        module->has_lines |= has_line_number(location->lines, location->line_count);
        module->has_offsets |= is_offset(location, module->name);
        module->has_bare_addresses |= location->line_count == 0;
    }
    naming_comments_read(profile, modules);
    return modules;
}

static bool is_wanted(const struct naming_module *module) {
    return module->has_samples &&
           (!module->has_lines || module->has_bare_addresses || module->may_fall_short);
}

// Where a mapping's addresses are looked up, or zero.
struct placement {
    struct build *build;
    uint64_t bias;
};

static struct placement place(const struct profile_mapping *mapping, struct naming_module *module,
                              bool is_executable) {
    debuginfod_set_subject(module->name);
    struct placement placement = {find_build(mapping), 0};
    struct build *build = placement.build;
    build->is_executable |= is_executable;
    build->has_offsets |= module->has_offsets;
    if (build->level == DEBUG_NONE)
        return (struct placement){0};
    if (find_bias(build, mapping, &placement.bias)) {
        module->found = build->level;
        return placement;
    }
    if (!build->has_misfit)
        message_note("%s is left as it was: its mapping in the profile does not fit the code in "
                     "its debug file",
                     module->name);
    build->has_misfit = true;
    return (struct placement){0};
}

// The process had the program itself, in which it could name a linker's stubs. It may also have had
// debug files that are missing here.
static bool is_gain(const struct symbols_query *query, const struct profile_location *old) {
    if (!query->lines || old->line_count == 0)
        return query->lines;
    const char *name = old->lines[old->line_count - 1].name;
    bool has_line = has_line_number(query->lines, query->line_count);
    if (!query->is_named || strstr(name, "@plt"))
        return false;
    if (has_line_number(old->lines, old->line_count))
        return has_line && query->line_count > old->line_count;
    return has_line || strcmp(name, query->lines[query->line_count - 1].name) != 0;
}

// True if the process charged each sample to its first frame outside libraries, as far as it could
// tell them. Only labels set peak and leaks apart from mmap, whose stacks are whole.
static bool charges_callers(const struct profile *profile) {
    if (!comments_find(profile, "# pprofshim ") || comments_find(profile, "# frames=all"))
        return false;
    if (profile_find_column(profile, "inuse_space") < 0)
        return profile_find_column(profile, "contentions") >= 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        if (profile_find_label(&profile->samples[i], "bytes") ||
            profile_find_label(&profile->samples[i], "rate"))
            return true;
    return profile_find_column(profile, "alloc_space") >= 0;
}

// Locations and stacks that have become equal are one in the copy.
static struct profile *copy_without_comments(const struct profile *profile) {
    struct profile *copy = profile_create(profile->allocator, &profile->shape), bare = *profile;
    bare.comment_count = 0;
    merge_add(copy, &bare, NULL);
    return copy;
}

// Query N is about location N of `asked`.
static struct profile *take_answers(struct profile *profile, const struct naming_module *modules,
                                    const struct symbols_query *queries,
                                    struct profile_location **asked, size_t count) {
    bool has_gained = false;
    for (size_t i = 0; i < count; i++) {
        if (is_gain(&queries[i], asked[i])) {
            profile_set_lines(profile, asked[i], queries[i].lines, queries[i].line_count);
            has_gained = true;
        }
    }
    if (!has_gained && !naming_comments_are_summed(profile))
        return profile;
    if (has_gained && charges_callers(profile))
        callers_cut(profile);
    struct profile *named = copy_without_comments(profile);
    naming_comments_copy(named, profile, modules);
    for (size_t i = 0; i < count; i++)
        if (queries[i].caveat)
            profile_add_comment(named, "%s", queries[i].caveat);
    return named;
}

struct profile *naming_apply(struct profile *profile) {
    struct arena arena;
    memory_start(&arena);
    struct naming_module *modules = survey(&arena, profile);
    struct placement *placements = ARENA_NEW(&arena, struct placement, profile->mapping_count + 1);
    for (size_t i = 0; i < profile->mapping_count; i++)
        if (is_wanted(&modules[i]))
            placements[i + 1] = place(&profile->mappings[i], &modules[i], i == 0);

    struct symbols_query *queries =
        ARENA_NEW(&arena, struct symbols_query, profile->location_count);
    struct profile_location **asked =
        ARENA_NEW(&arena, struct profile_location *, profile->location_count);
    size_t count = 0;
    for (size_t i = 0; i < profile->location_count; i++) {
        struct profile_location *location = &profile->locations[i];
        const struct placement *at = &placements[location->mapping];
        if (at->build && (modules[location->mapping - 1].may_fall_short ||
                          !has_line_number(location->lines, location->line_count))) {
            queries[count] =
                (struct symbols_query){&at->build->module, .address = location->address - at->bias};
            asked[count++] = location;
        }
    }
    // No request is waiting here, so the budget starts with years to spare.
    symbols_resolve_batch(&arena, queries, count,
                          &(struct symbols_budget){-INT64_MAX / 4, .is_for_others = true});
    profile = take_answers(profile, modules, queries, asked, count);
    arena_release(&arena);
    return profile;
}

// What is shown by offset matters most, and a program more than its libraries.
static int compare_needs(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct build *first = *(struct build *const *)left;
    const struct build *second = *(struct build *const *)right;
    int order = SORT_ORDER(2 * second->has_offsets + second->is_executable,
                           2 * first->has_offsets + first->is_executable);
    return order ? order : SORT_ORDER(first->module.serial, second->module.serial);
}

void naming_finish(void) {
    enum { MOST_LISTED = 6 };
    struct buffer list = MEMORY_BUFFER;
    sort(list.allocator, builds.items, builds.count, sizeof(struct build *), compare_needs, NULL);
    size_t count = 0;
    bool program_is_unnamed = false;
    for (size_t i = 0; i < builds.count; i++) {
        const struct build *build = builds.items[i];
        program_is_unnamed |=
            build->is_executable && build->has_offsets && build->level == DEBUG_NONE;
        if (build->level != DEBUG_LINES && count++ < MOST_LISTED)
            buffer_format(&list, "%s%.200s (%s%.80s)", count > 1 ? ", " : "",
                          lookup_module_name(&build->module),
                          *build->id ? "build id " : "linked without a build id", build->id);
    }
    if (count > MOST_LISTED)
        buffer_format(&list, " and %zu more", count - MOST_LISTED);
    if (count && !debug_dirs_tell_unused(list.bytes) && program_is_unnamed &&
        (debug_dirs_are_given() || debuginfod_has_answered()))
        message_note("no debug file was found for %s", list.bytes);
}
