#include "shim/report/memory/unseen_allocators.h"

#include "shim/process/self.h"
#include "shim/profiles/memory/linked/linked.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/runtimes/exports.h"
#include "shim/support/extremes.h"
#include "shim/support/path.h"
#include "shim/symbols/lookup.h"
#include "shim/symbols/sources.h"

static const char *const reasons[LINKED_STATES] = {
    [LINKED_UNKNOWN_CODE] = "one of its entries starts with an instruction that we can't move",
    [LINKED_FORBIDDEN] = "the system forbids writing code, as MemoryDenyWriteExecute does",
    [LINKED_NO_ROOM] = "there was no memory for its patches",
    [LINKED_STRIPPED] =
        "it lacks the symbols to find its entries by. Use a build that is not stripped",
    [LINKED_INLINED] = "link-time optimization has copied its code into its callers",
    [LINKED_OFF] = "PPROF_PATCH is off",
    [LINKED_THREADS] = "other threads were running as it was loaded, so it was not safe to patch",
    [LINKED_MISSED] = "its code could run before we had a safe moment to patch it",
};

// Part of a message that each of them has.
static const char *const messages[ENTRIES_ALLOCATORS] = {
    [ENTRIES_JEMALLOC] = "<jemalloc>: ",
    [ENTRIES_TCMALLOC] = "/tcmalloc.cc",
    [ENTRIES_MIMALLOC] = "mimalloc: warning: ",
};

static unsigned read_messages(const struct module *module) {
    enum { OVERLAP = 32 };
    struct work work;
    struct sources sources;
    work_start(&work, clock_now() + LOOKUP_ALL_TIME, 0);
    sources_open(&sources, &work, module);
    struct image *image = &sources.program;
    bool may_have_any = image_find_segment(image, PT_TLS);
    struct section texts = image_section(
        image, may_have_any ? image_find_section(image, ".rodata") : NULL, SECTION_IN_ORDER);
    unsigned found = 0;
    char bytes[OVERLAP + 4 * KIB] = {0};
    for (struct cursor cursor = cursor_at(&texts, 0);
         cursor_has_more(&cursor) && work_step(&work);) {
        size_t size = (size_t)smaller((int64_t)(cursor.end - cursor.at), sizeof bytes - OVERLAP);
        cursor_read(&cursor, bytes + OVERLAP, size);
        for (size_t i = 0; i < ENTRIES_ALLOCATORS; i++)
            found |= memmem(bytes, OVERLAP + size, messages[i], strlen(messages[i])) ? 1U << i : 0;
        memmove(bytes, bytes + size, OVERLAP);
    }
    sources_close(&sources);
    work_end(&work);
    return found;
}

// Each module is read once, and a forked child inherits the answers.
static unsigned allocators_in(const struct module *module) {
    static struct answer {
        uint64_t serial;
        unsigned allocators;
    } answers[2 * LINKED_MAX_OBJECTS];
    static size_t count;
    for (size_t i = 0; i < COUNT_OF(answers) && i < count; i++)
        if (answers[i].serial == module->serial)
            return answers[i].allocators;
    struct exports exports = exports_of(module);
    unsigned own = exports_find(&exports, ENTRIES_PYTHON).address ? 1U << ENTRIES_MIMALLOC : 0;
    unsigned found = read_messages(module) & ~own;
    answers[count++ % COUNT_OF(answers)] = (struct answer){module->serial, found};
    return found;
}

// True if it said anything.
static bool say(struct caveat_list *list, const struct module *module,
                const struct linked_object *record) {
    const char *owner = module->is_executable ? "The program" : path_base_name(module->path);
    unsigned allocators = record->is_suspect ? allocators_in(module) : record->allocators;
    for (size_t i = 0; i < ENTRIES_ALLOCATORS; i++) {
        const char *name = entries_allocator_names[i], *reason = reasons[record->state];
        if (!(allocators >> i & 1))
            continue;
        caveat_list_add(
            list, REMEDY_NONE,
            record->has_next_malloc
                ? arena_format(
                      list->arena,
                      "The program calls %s's own functions, which can't be seen: %s. What "
                      "they free may look like a leak.",
                      name, reason)
                : arena_format(list->arena,
                               "%s has an allocator built in, %s, whose heap can't be seen: %s.",
                               owner, name, reason));
    }
    return allocators;
}

// Reading a module takes time, so only those that have mapped memory are read, as an allocator that
// is in use has. True if the executable is among those that it speaks of.
static bool find_suspects(struct caveat_list *list) {
    static const struct linked_object missed = {.state = LINKED_MISSED, .is_suspect = true};
    uint64_t seen[MODULE_MAX / 64 + 1] = {0};
    bool is_explained = false;
    for (uint32_t id = 0; (id = counters_next(&mappings_counters, id));) {
        uintptr_t caller = mappings_row_caller(counters_get(&mappings_counters, id));
        const struct module *module = modules_look_up(list->arena, caller);
        if (!module || seen[module->id / 64] >> module->id % 64 & 1)
            continue;
        seen[module->id / 64] |= UINT64_C(1) << module->id % 64;
        const struct linked_object *record = linked_find(module->dynamic);
        if (record ? record->is_suspect : !module->is_permanent)
            is_explained |= say(list, module, record ? record : &missed) && module->is_executable;
    }
    return is_explained;
}

void unseen_allocators_find(struct caveat_list *list) {
    bool is_explained = find_suspects(list);
    for (size_t i = 0; i < LINKED_MAX_OBJECTS; i++) {
        const struct linked_object *record = &linked_objects[i];
        uintptr_t dynamic = record->dynamic;
        const struct module *module =
            dynamic && record->state != LINKED_PATCHED && !record->is_suspect
                ? modules_look_up(list->arena, dynamic)
                : NULL;
        if (module && module->dynamic == dynamic)
            is_explained |= say(list, module, record) && module->is_executable;
    }
    if (self.bypasses_allocator_hooks && !is_explained)
        caveat_list_add(list, REMEDY_NONE,
                        "The program has an allocator built in, whose heap can't be seen: no "
                        "symbols show it to be jemalloc, tcmalloc or mimalloc.");
}
