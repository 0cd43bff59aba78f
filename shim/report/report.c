#include "shim/report/report.h"

#include "encoder/merge.h"
#include "shim/base/task.h"
#include "shim/process/self.h"
#include "shim/profiles/heap.h"
#include "shim/report/kinds.h"
#include "shim/stack/dwarf.h"
#include "shim/symbols/symbols.h"

#include <string.h>
#include <unistd.h>

const struct report_kind *report_find(const char *name) {
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (strcmp(name, kind->name) == 0 || (kind->alias && strcmp(name, kind->alias) == 0))
            return kind;
    return NULL;
}

static const char NO_LIBUNWIND[] =
    "libunwind could not be loaded, so stacks follow frame pointers, and stop or skip callers in "
    "code built without them. Install libunwind8.";

static struct profile *take_once(const struct report_kind *kind,
                                 const struct report_request *request) {
    struct profile *profile = profile_create(&request->arena->allocator, kind->shape);
    if (!profile)
        return NULL;
    profile->period = 1;
    profile->time_nanos = clock_calendar();
    // pprof keeps a comment that starts with # out of its reports.
    profile_add_comment(profile, "# pprofshim " PPROFSHIM_VERSION);
    kind->fill(profile, request);
    if (!dwarf_is_loaded())
        profile_add_comment(profile, "%s", NO_LIBUNWIND);
    if (modules_dropped())
        profile_add_comment(profile,
                            "Too many libraries have been loaded: new ones have no names.");
    return request->arena->allocator.failed ? NULL : profile;
}

struct profile *report_take(const struct report_kind *kind, const struct report_request *request) {
    int64_t began = clock_now();
    struct profile *first = take_once(kind, request);
    if (!first || kind->is_timed || request->duration == 0)
        return first;
    task_sleep(began + request->duration);
    struct profile *second = take_once(kind, request);
    return second ? merge_delta(&request->arena->allocator, first, second) : NULL;
}

void report_name_addresses(struct arena *arena, const uintptr_t *addresses, const char **names,
                           size_t count) {
    struct symbols_query *queries = ARENA_NEW(arena, struct symbols_query, count);
    for (size_t i = 0; queries && i < count; i++) {
        queries[i].module = modules_look_up(addresses[i]);
        queries[i].address = addresses[i];
        task_pace();
    }
    if (queries)
        symbols_resolve(arena, queries, count);
    for (size_t i = 0; i < count; i++) {
        const struct symbols_query *query = queries ? &queries[i] : NULL;
        // Nameless code is known by its unwind entry here too, as it is in the profiles.
        bool is_code = query && query->module && query->address >= query->module->code_start &&
                       query->address < query->module->code_limit;
        names[i] = query && query->line_count && (query->is_named || is_code)
                       ? query->lines[query->line_count - 1].name
                       : frame_made_up_name(addresses[i]);
    }
}

void report_apply_settings(void) {
    heap_apply_rate();
}

size_t report_shortfalls(const char *sentences[REPORT_MOST_SHORTFALLS]) {
    size_t count = 0;
    if (!dwarf_is_loaded())
        sentences[count++] = NO_LIBUNWIND;
    if (self.bypasses_allocator_hooks)
        sentences[count++] = heap_report_bypassed;
    if (access("/proc/self/task", R_OK) != 0)
        sentences[count++] = "/proc can't be read, so threads that libc started are not seen, and "
                             "waiting threads have no names.";
    else if (access("/proc/thread-self/syscall", R_OK) != 0 && geteuid() != 0)
        sentences[count++] = "The process is not dumpable, so a thread that waits in a call that "
                             "we don't interpose has no stack.";
    return count;
}
