#include "shim/profiles/memory/bypass.h"

#include "shim/base/dynamic.h"
#include "shim/process/self.h"

#include <link.h>
#include <string.h>

static const char *const all[BLIND_SPOTS] = {
    [BLIND_TO_BUILT_IN] =
        "The program has an allocator built in, which bypasses the hooks, so the heap profile does "
        "not see its allocations. The mmap profile may show what it takes from the kernel.",
    [BLIND_TO_NAMESPACE] =
        "The program has called dlmopen. Libraries in another namespace have an allocator of their "
        "own, so the heap profile does not see their allocations.",
    [BLIND_TO_DEEPBIND] =
        "The program has loaded a library with RTLD_DEEPBIND, which calls the allocator directly. "
        "The heap profile does not see its allocations, and what it frees may look like a leak.",
    [BLIND_TO_API] =
        "The program calls its allocator's own functions, such as mi_malloc or tc_malloc. The heap "
        "profile does not see those, and what they free may look like a leak.",
};

static _Atomic unsigned noted;

void blind_spots_note(enum blind_spot spot) {
    noted |= 1U << spot;
}

static bool is_allocator(const struct dl_phdr_info *object) {
    return strstr(object->dlpi_name, "mimalloc") || strstr(object->dlpi_name, "tcmalloc") ||
           strstr(object->dlpi_name, "tbbmalloc");
}

static int find_allocator(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    return is_allocator(object);
}

static bool names_api(const char *names, size_t size) {
    static const char *const prefixes[] = {"mi_malloc", "mi_zalloc", "mi_calloc",      "mi_free",
                                           "mi_new",    "mi_heap_",  "tc_malloc",      "tc_calloc",
                                           "tc_free",   "tc_new",    "scalable_malloc"};
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
                return true;
    return false;
}

static int find_caller(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    uintptr_t bias = object->dlpi_addr;
    struct dynamic tables = {0};
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            tables = dynamic_read(bias + object->dlpi_phdr[i].p_vaddr, bias, bias, NULL);
    return !is_allocator(object) && names_api((const char *)tables.names, tables.names_size);
}

void blind_spots_start(void) {
    if (self.bypasses_allocator_hooks)
        blind_spots_note(BLIND_TO_BUILT_IN);
    if (dl_iterate_phdr(find_allocator, NULL) && dl_iterate_phdr(find_caller, NULL))
        blind_spots_note(BLIND_TO_API);
}

size_t blind_spots_list(const char *sentences[BLIND_SPOTS]) {
    size_t count = 0;
    for (size_t spot = 0; spot < BLIND_SPOTS; spot++)
        if (noted >> spot & 1)
            sentences[count++] = all[spot];
    return count;
}
