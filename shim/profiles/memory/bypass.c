#include "shim/profiles/memory/bypass.h"

#include "shim/base/caveats.h"
#include "shim/base/dynamic.h"
#include "shim/process/self.h"

#include <link.h>
#include <string.h>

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
    uintptr_t bias = object->dlpi_addr, section = dynamic_section_of(object);
    struct dynamic tables = section ? dynamic_read(section, bias, bias, NULL) : (struct dynamic){0};
    return !is_allocator(object) && names_api((const char *)tables.names, tables.names_size);
}

void bypass_check(void) {
    if (self.bypasses_allocator_hooks)
        caveats_add(CAVEAT_HEAP, "The program has an allocator built in, which bypasses the hooks, "
                                 "so the heap profile does not see its allocations. The mmap "
                                 "profile may show what it takes from the kernel.");
    if (dl_iterate_phdr(find_allocator, NULL) && dl_iterate_phdr(find_caller, NULL))
        caveats_add(
            CAVEAT_HEAP,
            "The program calls its allocator's own functions, such as mi_malloc or tc_malloc. The "
            "heap profile does not see those, and what they free may look like a leak.");
}
