#include "shim/process/loader.h"

#include "shim/process/peek.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

enum { MAX_PERMANENT = 512, MAX_OBJECTS = 16384 };

// What _dl_find_object fills in. It came with glibc 2.35, and we build against older headers too.
struct found_object {
    uint64_t flags;
    void *start, *end;
    struct link_map *map;
    uint64_t rest[12];
};

static int (*find_object)(void *address, struct found_object *result);
static const struct link_map *first_map;
static uintptr_t executable_header;

static const struct link_map *permanent[MAX_PERMANENT];
static size_t permanent_count;
static _Atomic uint64_t unloads;
_Atomic bool loader_doubts_permanence;

static int note_object(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_offset == 0 && !executable_header)
            executable_header = object->dlpi_addr + segment->p_vaddr;
    }
    return 0;
}

bool loader_executable_has_libraries(void) {
    const struct link_map *executable = dlopen(NULL, RTLD_LAZY);
    for (const ElfW(Dyn) *entry = executable->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED)
            return true;
    return false;
}

void loader_start(void) {
    dl_iterate_phdr(note_object, NULL);
    // A handle is the loader's own entry, in glibc and in musl.
    first_map = dlopen(NULL, RTLD_LAZY);
    for (const struct link_map *map = first_map; map && permanent_count < MAX_PERMANENT;
         map = map->l_next)
        permanent[permanent_count++] = map;
    *(void **)&find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
    while (dlerror())
        ;
}

// A library's first segment is at 0 in its own addresses, so its header is at its bias.
static struct loader_object describe(const struct link_map *entry, const struct link_map *map) {
    bool is_executable = entry == first_map;
    return (struct loader_object){.header = is_executable ? executable_header : map->l_addr,
                                  .bias = map->l_addr,
                                  .dynamic = (uintptr_t)map->l_ld,
                                  .name = (uintptr_t)(map->l_name ? map->l_name : ""),
                                  .is_executable = is_executable,
                                  .entry = entry};
}

// Another library's constructor may need this before loader_start has run.
struct loader_walk loader_begin_walk(void) {
    return (struct loader_walk){.next = first_map ? first_map : dlopen(NULL, RTLD_LAZY)};
}

bool loader_next(struct loader_walk *walk, struct loader_object *object) {
    struct link_map map;
    if (walk->steps++ == MAX_OBJECTS || !peek_copy((uintptr_t)walk->next, &map, sizeof map))
        return false;
    *object = describe(walk->next, &map);
    walk->next = map.l_next;
    return true;
}

static bool search_list(uintptr_t address, struct loader_object *object) {
    struct loader_walk walk = {.next = first_map};
    object->header = 0;
    for (struct loader_object candidate; loader_next(&walk, &candidate);)
        if (candidate.header <= address && candidate.header > object->header)
            *object = candidate;
    return object->header != 0;
}

bool loader_find(uintptr_t address, struct loader_object *object) {
    if (!find_object)
        return search_list(address, object);
    struct found_object found;
    struct link_map map;
    if (find_object((void *)address, &found) != 0 ||
        !peek_copy((uintptr_t)found.map, &map, sizeof map))
        return false;
    *object = describe(found.map, &map);
    // A library that was linked at an address other than 0 has its header at the start of its
    // mapping. But for a library with gaps, the loader may give the start of a later piece.
    if (!object->is_executable && (uintptr_t)found.start != object->bias &&
        peek_equals((uintptr_t)found.start, ELFMAG, SELFMAG))
        object->header = (uintptr_t)found.start;
    return true;
}

bool loader_is_permanent(const struct loader_object *object) {
    for (size_t i = 0; i < permanent_count; i++)
        if (permanent[i] == object->entry)
            return object->is_executable || !loader_doubts_permanence;
    return false;
}

void loader_each_relative(const struct module *(*visit)(uintptr_t address)) {
    for (size_t i = 1; i < permanent_count; i++)
        if (permanent[i]->l_name[0] != '/' && strncmp(permanent[i]->l_name, "linux-", 6) != 0)
            visit((uintptr_t)permanent[i]->l_ld);
}

void loader_note_unload(void *handle) {
    unloads++;
    for (size_t i = 1; i < permanent_count; i++)
        if (permanent[i] == handle)
            loader_doubts_permanence = true;
}

uint64_t loader_unloads(void) {
    return unloads;
}

uintptr_t loader_executable_header(void) {
    return executable_header;
}
