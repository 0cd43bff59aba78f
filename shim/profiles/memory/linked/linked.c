#include "shim/profiles/memory/linked/linked.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/log.h"
#include "shim/base/libc.h"
#include "shim/base/memory/pages.h"
#include "shim/base/real.h"
#include "shim/process/loader.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/linked/symbol_table.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

struct linked_object linked_objects[LINKED_MAX_OBJECTS];

// Since this thread last called dlopen. A dependency's constructor runs first, and a thread that it
// starts may call the library.
static THREAD_LOCAL bool has_started_thread;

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

// /proc/self/task has two links, and one more for each thread. An emulator has threads there too.
static bool is_alone(void) {
    struct stat tasks = {0};
    const char *flag = libc_single_threaded_flag();
    return (flag && *flag) ||
           (KERNEL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && tasks.st_nlink == 3);
}

// `next_malloc` is 0 for a library that dlopen is loading.
static void examine(const struct dl_phdr_info *object, uintptr_t next_malloc) {
    struct linked_object *record = linked_objects;
    while (record < linked_objects + LINKED_MAX_OBJECTS && record->dynamic)
        record++;
    if (record == linked_objects + LINKED_MAX_OBJECTS || linked_find(dynamic_section_of(object)))
        return;
    struct entries entries = entries_find(object);
    bool has_next_malloc = next_malloc && dynamic_segment(object, PT_LOAD, next_malloc);
    // The hooks have all of jemalloc's functions.
    if (!entries.suspects || (has_next_malloc && entries.suspects == 1 << ENTRIES_JEMALLOC))
        return release(entries.patches);
    bool may_be_running = next_malloc ? !is_alone() : has_started_thread;
    enum linked_state state = entries.count == 0   ? LINKED_STRIPPED
                              : entries.is_inlined ? LINKED_INLINED
                              : !settings.patch    ? LINKED_OFF
                              : may_be_running
                                  ? LINKED_THREADS
                                  : (int)patch_apply(object, entries.patches, entries.count);
    if (state != LINKED_PATCHED) {
        release(entries.patches);
        entries.patches = NULL;
        if (has_next_malloc && !symbol_table_any_imports("mi_") && !symbol_table_any_imports("tc_"))
            return;
    }
    *record = (struct linked_object){.state = state,
                                     .allocators = entries.suspects,
                                     .is_suspect = entries.count == 0,
                                     .is_from_load = next_malloc,
                                     .has_next_malloc = has_next_malloc,
                                     .patches = entries.patches};
    record->dynamic = dynamic_section_of(object);
}

static int examine_at_load(struct dl_phdr_info *object, size_t size, void *next_malloc) {
    (void)size;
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
    has_started_thread = true;
    if (likely(self.mode != SELF_LOADING) || !environ || atomic_exchange(&has_run, true) ||
        !dl_iterate_phdr(is_suspect, NULL) || !is_alone())
        return;
    int host_errno = errno;
    log_start();
    if (!settings.stack_depth)
        settings_load();
    preflight_run();
    if (!settings_exclude(self_find_name()) && !preflight_forbidden_call(CALL_FOR_EVERYTHING))
        linked_start();
    errno = host_errno;
}

void linked_before_dlopen(void) {
    has_started_thread = false;
}

struct search {
    uintptr_t address;
    struct dl_phdr_info found;
};

static int look_at(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    if (!dynamic_segment(object, PT_LOAD, search->address))
        return 0;
    search->found = (struct dl_phdr_info){.dlpi_addr = object->dlpi_addr,
                                          .dlpi_name = object->dlpi_name,
                                          .dlpi_phdr = object->dlpi_phdr,
                                          .dlpi_phnum = object->dlpi_phnum};
    return 1;
}

// It has no segments if there is none. Nothing more is done under the lock of dl_iterate_phdr,
// which a child that is forked meanwhile would inherit.
static struct dl_phdr_info object_at(uintptr_t address) {
    struct search search = {.address = address};
    dl_iterate_phdr(look_at, &search);
    return search.found;
}

// A library's _init runs once each time that it is loaded. So if `added` has a record, that is old.
static void forget_unloaded(uintptr_t added) {
    for (struct linked_object *record = linked_objects;
         record < linked_objects + LINKED_MAX_OBJECTS; record++) {
        uintptr_t dynamic = record->dynamic;
        if (!dynamic || record->is_from_load)
            continue;
        struct dl_phdr_info now = object_at(dynamic);
        if (dynamic != added && dynamic_section_of(&now) == dynamic)
            continue;
        record->dynamic = 0;
        patch_release(record->patches);
        release(record->patches);
    }
}

void linked_add(void *address) {
    struct loader_object loaded;
    struct dl_phdr_info object =
        self_is_active() ? object_at((uintptr_t)address) : (struct dl_phdr_info){0};
    if (entries_suspects(&object) && self_is_ours() && loader_find((uintptr_t)address, &loaded) &&
        !loader_is_permanent(&loaded)) {
        forget_unloaded(loaded.dynamic);
        examine(&object, 0);
    }
}
