#include "shim/report/report.h"

#include "encoder/merge.h"
#include "shim/base/task.h"
#include "shim/process/self.h"
#include "shim/profiles/heap.h"
#include "shim/report/kinds.h"
#include "shim/report/shortfalls.h"
#include "shim/symbols/symbols.h"

#include <string.h>
#include <unistd.h>

const struct report_kind *report_find(const char *name) {
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (strcmp(name, kind->name) == 0 || (kind->alias && strcmp(name, kind->alias) == 0))
            return kind;
    return NULL;
}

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
    const char *warnings[SHORTFALLS_MAX];
    for (size_t i = 0, count = shortfalls_of_every_profile(warnings); i < count; i++)
        profile_add_comment(profile, "%s", warnings[i]);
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
