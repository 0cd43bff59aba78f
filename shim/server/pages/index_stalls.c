#include "shim/server/pages/index_stalls.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/support/extremes.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_FINDINGS = 4 };

struct index_stalls_finding {
    const struct stall_list_entry *longest;
    const struct process_info *process; // the one that had it
    const struct process_info *last_counted;
    size_t count, process_count;
    int64_t first_began;
    bool lacks_some;
};

static struct index_stalls_finding *find(struct index_stalls *stalls,
                                         const struct process_info *process,
                                         const struct stall_list_entry *entry) {
    for (size_t i = 0; i < stalls->count; i++) {
        struct index_stalls_finding *finding = &stalls->findings[i];
        if (finding->longest->stall.kind == entry->stall.kind &&
            finding->longest->stall.is_ongoing == entry->stall.is_ongoing &&
            strcmp(finding->process->name, process->name) == 0)
            return finding;
    }
    if (!allocator_reserve(&stalls->arena->allocator, &stalls->findings, &stalls->capacity,
                           stalls->count + 1, sizeof *stalls->findings))
        return NULL;
    stalls->findings[stalls->count] =
        (struct index_stalls_finding){entry, process, .first_began = NEVER};
    return &stalls->findings[stalls->count++];
}

void index_stalls_add(struct index_stalls *stalls, const struct process_info *process,
                      const struct stall_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        const struct stall_list_entry *entry = &list->entries[i];
        struct index_stalls_finding *finding = find(stalls, process, entry);
        if (!finding)
            return;
        finding->count++;
        finding->process_count += finding->last_counted != process;
        finding->last_counted = process;
        finding->first_began = smaller(finding->first_began, entry->stall.began);
        finding->lacks_some |= list->is_full;
        if (entry->stall.length > finding->longest->stall.length) {
            finding->longest = entry;
            finding->process = process;
        }
    }
}

static int gravest_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct stall *first = &((const struct index_stalls_finding *)left)->longest->stall;
    const struct stall *second = &((const struct index_stalls_finding *)right)->longest->stall;
    int order = SORT_ORDER(second->is_ongoing, first->is_ongoing);
    return order ? order : SORT_ORDER(second->length, first->length);
}

static const char *describe_minutes(struct arena *arena, int64_t began) {
    int64_t minutes = larger(clock_now() - began, 0) / MINUTE + 1;
    return minutes == 1 ? "minute" : arena_format(arena, "%" PRId64 " minutes", minutes);
}

// All that comes before the function's name.
static const char *describe(struct arena *arena, const struct index_stalls_finding *finding,
                            bool is_group) {
    static const struct {
        char ongoing[40], ended[40];
    } words[STALL_KINDS] = {
        [STALL_LOOP] = {"’s event loop has been stalled", "’s event loop stalled"},
        [STALL_LOCK] = {" has kept threads waiting for a lock", " kept threads waiting for a lock"},
        [STALL_GIL] = {" has kept threads waiting for the GIL",
                       " kept threads waiting for the GIL"},
    };
    const struct stall *longest = &finding->longest->stall;
    struct moment_text length = moment_format_length(longest->length);
    const char *name = finding->process->name;
    const char *pid =
        is_group ? arena_format(arena, " (pid %" PRId64 ")", finding->process->pid) : "";
    if (longest->is_ongoing)
        return arena_format(arena, "%s%s for %s%s, and %s", name, words[longest->kind].ongoing,
                            length.text, pid,
                            longest->kind == STALL_LOOP ? "still is,"
                            : longest->thread           ? "the holder is"
                                                        : "one waits");
    const char *whose = longest->thread ? "" : " awaited";
    const char *minutes = describe_minutes(arena, finding->first_began);
    if (finding->count == 1)
        return arena_format(arena, "%s%s once in the last %s; it took %s%s,%s", name,
                            words[longest->kind].ended, minutes, length.text, pid, whose);
    return arena_format(arena, "%s%s %s%zu times%s in the last %s; the longest took %s%s,%s", name,
                        words[longest->kind].ended, finding->lacks_some ? "at least " : "",
                        finding->count,
                        finding->process_count > 1
                            ? arena_format(arena, ", in %zu processes,", finding->process_count)
                            : "",
                        minutes, length.text, pid, whose);
}

// Of the stalls that were going on just after its start, this one is the newest.
static const char *link_to(struct arena *arena, const struct index_stalls_finding *finding) {
    int64_t began = finding->longest->stall.began + clock_calendar() - clock_now();
    int64_t millis = began / MILLISECOND + 1;
    return arena_format(arena, "stalls?debug=1&pid=%" PRId64 "&at=%" PRId64 ".%03" PRId64 "5",
                        finding->process->pid, millis / 1000, millis % 1000);
}

void index_stalls_list(struct index_stalls *stalls, const char *list_link, bool is_group,
                       struct index_findings *findings) {
    struct arena *arena = stalls->arena;
    sort(&arena->allocator, stalls->findings, stalls->count, sizeof *stalls->findings,
         gravest_first, NULL);
    size_t left_out = 0;
    for (size_t i = MAX_FINDINGS; i < stalls->count; i++)
        left_out += stalls->findings[i].count;
    for (size_t i = 0; i < stalls->count && i < MAX_FINDINGS; i++) {
        const struct index_stalls_finding *finding = &stalls->findings[i];
        bool is_ongoing = finding->longest->stall.is_ongoing;
        size_t others = finding->count - 1;
        const char *label =
            is_ongoing ? arena_format(arena, "And %zu more like it", others) : "See them all";
        index_findings_add(findings,
                           (struct index_finding){describe(arena, finding, is_group),
                                                  finding->longest->stall.function,
                                                  {link_to(arena, finding), "See its stack"},
                                                  {list_link, others ? label : NULL},
                                                  .alike = is_ongoing ? others : 0,
                                                  .is_over = !is_ongoing});
    }
    if (left_out)
        index_findings_add(
            findings, (struct index_finding){arena_format(arena, "Other stalls: %zu.", left_out),
                                             .link = {list_link, "See them all"}, .is_over = true});
}
