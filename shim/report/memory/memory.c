#include "shim/report/memory/memory.h"

#include "encoder/escape.h"
#include "encoder/profile.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/report/memory/unseen_allocators.h"
#include "shim/report/memory/usage.h"
#include "shim/support/sort.h"

#include <inttypes.h>

// The heap profile's columns.
enum { ALLOCATED_OBJECTS, ALLOCATED_BYTES, LIVE_OBJECTS, LIVE_BYTES, COLUMNS };

enum { MAX_LISTED = 10 };

static const struct {
    enum breakdown_use use;
    bool is_estimate;
    const char *name, *hint;
} rows[] = {
    {BREAKDOWN_LIVE_HEAP, true, "live heap", "from malloc and new: see heap"},
    {BREAKDOWN_ALLOCATOR, true, "held by the allocator", "free, or lost to rounding and headers"},
    {BREAKDOWN_V8, false, "V8 heap", "JavaScript objects (see heap), code and WebAssembly"},
    {BREAKDOWN_MAPPINGS, false, "anonymous mappings", "the program's own: see mmap"},
    {BREAKDOWN_STACKS, false, "thread stacks", "see goroutine and threadcreate"},
    {BREAKDOWN_STATIC_DATA, false, "static data", "globals, and written pages of private files"},
    {BREAKDOWN_FILES, false, "files", "code and mapped files, which the kernel can drop"},
    {BREAKDOWN_SHARED, false, "shared memory", "MAP_SHARED, System V, memfd and /dev/shm"},
    {BREAKDOWN_SHIM, false, "pprofshim", "its code, its tables and this request"},
    {BREAKDOWN_UNEXPLAINED, true, "unexplained", "mapped inside libc, or by raw system calls"},
};

static double mebibytes(int64_t bytes) {
    return (double)bytes / MIB;
}

static void append_figure(struct buffer *out, const char *name, int64_t bytes, bool is_estimate) {
    buffer_format(out, "%-22s %c %9.1f MiB", name, is_estimate ? '~' : ' ', mebibytes(bytes));
}

static void append_line(struct buffer *out, const char *name, int64_t bytes, const char *hint) {
    append_figure(out, name, bytes, false);
    buffer_format(out, "%10s%s\n", "", hint);
}

static void append_uses(struct buffer *out, const int64_t uses[BREAKDOWN_USES], const char *name,
                        int64_t total) {
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t bytes = uses[rows[i].use];
        if (rows[i].use == BREAKDOWN_V8 && bytes == 0)
            continue;
        append_figure(out, rows[i].name, bytes, rows[i].is_estimate);
        buffer_format(out, " %5.1f%%   %s\n", 100 * (double)bytes / (double)total, rows[i].hint);
    }
    append_figure(out, name, total, false);
    buffer_append_text(out, " 100.0%\n\n");
}

static void append_limits(struct buffer *out) {
    append_line(out, "highest resident", usage_highest_resident(), "since the program started");
    append_line(out, "swapped out", usage_swapped(), "not counted above");
    struct usage_cgroup cgroup;
    usage_find_cgroup(&cgroup);
    if (cgroup.limit) {
        append_line(out, "cgroup use", usage_of_cgroup(&cgroup),
                    "all of its processes, without the file cache");
        append_line(out, "cgroup limit", cgroup.limit, "past this the kernel swaps or kills");
    } else {
        buffer_format(out, "%-24s %9s\n", "cgroup limit", "none");
    }
}

static void append_notes(struct arena *arena, struct buffer *out,
                         const struct breakdown *breakdown) {
    buffer_format(out, "\n~ is an estimate from the heap's samples, good to about %.1f MiB.\n",
                  mebibytes(breakdown->live_margin));
    if (breakdown->untouched >= (int64_t)MIB)
        buffer_format(out,
                      "The heap profile has %.1f MiB more, which is allocated but not resident.\n",
                      mebibytes(breakdown->untouched));
    struct caveat_list unseen = {.arena = arena};
    unseen_allocators_find(&unseen);
    for (size_t i = 0; i < unseen.count; i++) {
        escape_line(out, unseen.items[i].text);
        buffer_append_text(out, "\n");
    }
    if (unseen.count)
        buffer_append_text(
            out, "A heap that is not seen is among the anonymous mappings, or shown as held.\n");
    if (settings.heap_rate == 0)
        buffer_append_text(out, "Heap sampling is off, so the live heap is shown as held by the "
                                "allocator, or as unexplained.\n");
    if (breakdown->is_rough)
        buffer_append_text(out, "Some pages could not be looked at, so regions with several owners "
                                "are divided by size.\n");
    if (breakdown->lacks_mappings)
        buffer_append_text(out, "The record of mappings is busy, so they are unexplained.\n");
}

void memory_report_write(struct arena *arena, struct buffer *out,
                         const struct breakdown *breakdown) {
    buffer_format(out, "Memory of process %d (", (int)self.id);
    escape_line(out, self.name);
    buffer_append_text(out, ")\n\n");
    if (breakdown->total == 0) {
        buffer_append_text(out, "Unknown: this process can't read its /proc/PID/smaps.\n");
        return;
    }
    append_uses(out, breakdown->uses, "resident", breakdown->total);
    append_limits(out);
    append_notes(arena, out, breakdown);
}

static int64_t total_of(const int64_t uses[BREAKDOWN_USES]) {
    int64_t total = 0;
    for (size_t i = 0; i < BREAKDOWN_USES; i++)
        total = profile_sum(total, uses[i]);
    return total;
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(total_of(((const struct memory_process *)right)->proportional),
                      total_of(((const struct memory_process *)left)->proportional));
}

void memory_report_write_totals(struct buffer *out, struct memory_process *processes,
                                size_t count) {
    int64_t uses[BREAKDOWN_USES] = {0}, resident = 0;
    for (size_t i = 0; i < count; i++) {
        resident = profile_sum(resident, processes[i].resident);
        for (size_t use = 0; use < BREAKDOWN_USES; use++)
            uses[use] = profile_sum(uses[use], processes[i].proportional[use]);
    }
    if (total_of(uses) == 0)
        return;
    buffer_format(
        out, "Memory of %zu processes, with each page divided among all that share it (PSS)\n\n",
        count);
    append_uses(out, uses, "total", total_of(uses));
    append_line(out, "sum of resident", resident, "counts a shared page in each process");
    buffer_format(out, "\n%10s %13s %13s  name\n", "pid", "of the total", "resident");
    sort(out->allocator, processes, count, sizeof *processes, larger_first, NULL);
    for (size_t i = 0; i < count && i < MAX_LISTED; i++) {
        buffer_format(out, "%10" PRId64 " %9.1f MiB %9.1f MiB  ", processes[i].pid,
                      mebibytes(total_of(processes[i].proportional)),
                      mebibytes(processes[i].resident));
        escape_line(out, processes[i].name);
        buffer_append_text(out, "\n");
    }
    buffer_format(out, "\n%sEach process follows. Add pid=N for one alone.\n\n",
                  count > MAX_LISTED ? "Those are the largest. " : "");
}

static void append_statistic(struct buffer *out, const char *name, int64_t value) {
    buffer_format(out, "# %s = %" PRId64 "\n", name, value);
}

static void append_resident_statistics(struct arena *arena, struct buffer *out) {
    struct breakdown breakdown;
    if (!breakdown_take(arena, &breakdown))
        return;
    const int64_t *uses = breakdown.uses;
    append_statistic(out, "Sys", breakdown.total);
    append_statistic(out, "HeapSys",
                     uses[BREAKDOWN_LIVE_HEAP] + uses[BREAKDOWN_ALLOCATOR] + uses[BREAKDOWN_V8]);
    append_statistic(out, "HeapIdle", uses[BREAKDOWN_ALLOCATOR]);
    append_statistic(out, "HeapInuse", uses[BREAKDOWN_LIVE_HEAP] + uses[BREAKDOWN_V8]);
    buffer_format(out, "# Stack = %" PRId64 " / %" PRId64 "\n", uses[BREAKDOWN_STACKS],
                  uses[BREAKDOWN_STACKS]);
    append_statistic(out, "BuckHashSys", uses[BREAKDOWN_SHIM]);
    append_statistic(out, "MaxRSS", usage_highest_resident());
}

void memory_report_stats(struct arena *arena, struct buffer *out) {
    int64_t totals[COLUMNS] = {0};
    for (uint32_t id = 0; (id = counters_next(&heap_counters, id));) {
        int64_t values[COLUMNS];
        heap_read(counters_get(&heap_counters, id), values);
        for (size_t column = 0; column < COLUMNS; column++)
            totals[column] += values[column];
    }
    buffer_append_text(out, "\n# runtime.MemStats\n");
    append_statistic(out, "Alloc", totals[LIVE_BYTES]);
    append_statistic(out, "TotalAlloc", totals[ALLOCATED_BYTES]);
    append_statistic(out, "Mallocs", totals[ALLOCATED_OBJECTS]);
    append_statistic(out, "Frees", profile_sum(totals[ALLOCATED_OBJECTS], -totals[LIVE_OBJECTS]));
    append_statistic(out, "HeapAlloc", totals[LIVE_BYTES]);
    append_statistic(out, "HeapObjects", totals[LIVE_OBJECTS]);
    append_resident_statistics(arena, out);
}
