#include "shim/profiles/memory/linked/linked.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/log.h"
#include "shim/base/libc.h"
#include "shim/base/memory/pages.h"
#include "shim/base/real.h"
#include "shim/process/loader.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

struct linked_object linked_objects[LINKED_MAX_OBJECTS];

const struct linked_object *linked_find(uintptr_t dynamic) {
    for (size_t i = 0; dynamic && i < LINKED_MAX_OBJECTS; i++)
        if (linked_objects[i].dynamic == dynamic)
            return &linked_objects[i];
    return NULL;
}

bool linked_is_patched(uintptr_t dynamic) {
    const struct linked_object *record = linked_find(dynamic);
    return record && record->state == LINKED_PATCHED;
}

static void release(struct patch *patches) {
    if (patches)
        pages_unmap(patches, ENTRIES_MAX * sizeof *patches);
}

// /proc/self/task has two links, and one more for each thread.
static bool is_alone(void) {
    struct stat tasks = {0};
    const char *flag = libc_single_threaded_flag();
    return KERNEL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 ? tasks.st_nlink == 3
                                                                           : flag && *flag;
}

// `next_malloc` is 0 for a library whose constructors have yet to run, so that nobody can call it.
static void examine(const struct dl_phdr_info *object, uintptr_t next_malloc) {
    struct linked_object *record = linked_objects;
    while (record < linked_objects + LINKED_MAX_OBJECTS && record->dynamic)
        record++;
    if (record == linked_objects + LINKED_MAX_OBJECTS)
        return;
    struct entries entries = entries_find(object);
    record->has_next_malloc = next_malloc && dynamic_segment(object, PT_LOAD, next_malloc);
    // The hooks have all of jemalloc's functions.
    if (!entries.suspects || (record->has_next_malloc && entries.suspects == 1 << ENTRIES_JEMALLOC))
        return release(entries.patches);
    record->allocators = entries.suspects;
    record->is_suspect = entries.count == 0;
    record->state = entries.count == 0 ? LINKED_STRIPPED
                    : !settings.patch  ? LINKED_OFF
                    : next_malloc && !is_alone()
                        ? LINKED_THREADS
                        : (int)patch_apply(object, entries.patches, entries.count);
    record->patches = record->state == LINKED_PATCHED ? entries.patches : NULL;
    if (!record->patches)
        release(entries.patches);
    record->dynamic = dynamic_section_of(object);
}

static int examine_at_load(struct dl_phdr_info *object, size_t size, void *next_malloc) {
    (void)size;
    if (!linked_find(dynamic_section_of(object)))
        examine(object, (uintptr_t)next_malloc);
    return 0;
}

void linked_start(void) {
    dl_iterate_phdr(examine_at_load, real_next_malloc());
    real_redirect(patch_original_of);
}

static int is_suspect(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    return (int)entries_suspects(object);
}

// The caller may be in the allocator, so nothing here may call that. In .preinit_array, libc has
// no environment yet.
void linked_before_thread(void) {
    static _Atomic bool has_run;
    if (likely(self.mode != SELF_LOADING) || !environ || atomic_exchange(&has_run, true) ||
        !dl_iterate_phdr(is_suspect, NULL) || !is_alone())
        return;
    int host_errno = errno;
    log_start();
    if (!settings.stack_depth)
        settings_load();
    preflight_run();
    if (!settings_exclude(self_find_name()))
        linked_start();
    errno = host_errno;
}

static void forget_unloaded(uintptr_t added) {
    for (struct linked_object *record = linked_objects;
         record < linked_objects + LINKED_MAX_OBJECTS; record++) {
        struct loader_object now;
        uintptr_t dynamic = record->dynamic;
        if (!dynamic || (dynamic != added && loader_find(dynamic, &now) && now.dynamic == dynamic))
            continue;
        record->dynamic = 0;
        patch_release(record->patches);
        release(record->patches);
    }
}

static int add_if_holding(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    if (!dynamic_segment(object, PT_LOAD, (uintptr_t)address))
        return 0;
    struct loader_object loaded;
    if (entries_suspects(object) && self_is_ours() && loader_find((uintptr_t)address, &loaded) &&
        !loader_is_permanent(&loaded)) {
        forget_unloaded(loaded.dynamic);
        examine(object, 0);
    }
    return 1;
}

void linked_add(void *address) {
    if (self_is_active())
        dl_iterate_phdr(add_if_holding, address);
}
