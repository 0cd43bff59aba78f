#include "shim/profiles/memory/bypass.h"

#include "shim/base/caveats.h"
#include "shim/base/dynamic.h"
#include "shim/base/local.h"
#include "shim/base/real.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/linked/linked.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

static bool is_allocator(const struct dl_phdr_info *object) {
    return strstr(object->dlpi_name, "mimalloc") || strstr(object->dlpi_name, "tcmalloc") ||
           strstr(object->dlpi_name, "tbbmalloc");
}

static int find_allocator(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    return is_allocator(object) && !linked_is_patched(dynamic_section_of(object));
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
    struct dynamic tables = dynamic_of(object);
    return !is_allocator(object) && names_api((const char *)tables.names, tables.names_size);
}

// The executable's malloc may be a stub, or a wrapper, that leads to ours. Only a call can tell.
static bool malloc_bypasses_us(void) {
    if (PROGRAM(malloc) == malloc)
        return false;
    size_t events = local.heap_events;
    local_clear_heap_gaps();
    PROGRAM(free)(PROGRAM(malloc)(1));
    return local.heap_events == events;
}

void bypass_check(void) {
    self.bypasses_allocator_hooks = malloc_bypasses_us();
    if (dl_iterate_phdr(find_allocator, NULL) && dl_iterate_phdr(find_caller, NULL))
        caveats_add(
            CAVEAT_HEAP,
            "The program calls its allocator's own functions, such as mi_malloc or tc_malloc. The "
            "heap profile does not see those, and what they free may look like a leak.");
}
