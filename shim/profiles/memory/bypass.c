#include "shim/profiles/memory/bypass.h"

#include "shim/base/caveats.h"
#include "shim/base/local.h"
#include "shim/base/real.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/linked/symbol_table.h"

#include <stdlib.h>
#include <string.h>

// Its proxy library only passes malloc on.
static int calls_tbb(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    return !strstr(object->dlpi_name, "tbbmalloc") && symbol_table_imports(object, "scalable_");
}

static int is_tbb(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    return strstr(object->dlpi_name, "tbbmalloc") != NULL;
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
    if (dl_iterate_phdr(is_tbb, NULL) && dl_iterate_phdr(calls_tbb, NULL))
        caveats_add(CAVEAT_HEAP,
                    "The program calls TBB's scalable_malloc and its kin. The heap "
                    "profile does not see those, and what they free may look like a leak.");
}
