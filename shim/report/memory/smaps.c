#include "shim/report/memory/smaps.h"

#include "shim/base/io/file.h"
#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"
#include "shim/process/preflight.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGES_AT_ONCE = 2048, PRESENT_BIT = 63 };
enum { FIELDS_BEFORE_NAME = 5 };

// The first row that a name starts with decides.
static const struct {
    const char *prefix;
    enum smaps_kind kind;
} names[] = {
    {"[heap]", SMAPS_BREAK},        {"[stack]", SMAPS_MAIN_STACK}, {"[anon:", SMAPS_ANONYMOUS},
    {"[anon_shmem:", SMAPS_SHARED}, {"/dev/zero", SMAPS_SHARED},   {"/dev/shm/", SMAPS_SHARED},
    {"/SYSV", SMAPS_SHARED},        {"/memfd:", SMAPS_SHARED},
};

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static enum smaps_kind kind_of(const char *line) {
    for (int i = 0; i < FIELDS_BEFORE_NAME; i++) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (after(line, names[i].prefix))
            return names[i].kind;
    return *line ? SMAPS_FILE : SMAPS_ANONYMOUS;
}

// The list may change between two reads, and the kernel then repeats a region that has grown.
static void add_region(struct arena *arena, struct smaps *smaps, const char *line) {
    char *rest;
    struct smaps_region region = {.start = strtoull(line, &rest, 16), .kind = kind_of(line)};
    region.end = strtoull(rest + (*rest == '-'), &rest, 16);
    region.is_accessible = !after(rest, " ---");
    while (smaps->count > 0 && smaps->regions[smaps->count - 1].end > region.start)
        smaps->count--;
    if (allocator_reserve(&arena->allocator, &smaps->regions, &smaps->capacity, smaps->count + 1,
                          sizeof region))
        smaps->regions[smaps->count++] = region;
}

static void read_line(const char *line, void *context) {
    struct smaps *smaps = context;
    struct smaps_region *region = smaps->count ? &smaps->regions[smaps->count - 1] : NULL;
    const char *value;
    if (line[strspn(line, "0123456789abcdef")] == '-')
        add_region(smaps->arena, smaps, line);
    else if (region && (value = after(line, "Rss:")))
        region->resident = strtoll(value, NULL, 10) * (int64_t)KIB;
    else if (region && (value = after(line, "Pss:")))
        region->proportional = strtoll(value, NULL, 10) * (int64_t)KIB;
    else if (region && (value = after(line, "Anonymous:")))
        region->anonymous = strtoll(value, NULL, 10) * (int64_t)KIB;
    else if (region && (value = after(line, "VmFlags:")))
        region->is_unreserved = strstr(value, " nr") != NULL;
}

// The text is a kilobyte a region, so it is not kept.
bool smaps_read(struct arena *arena, struct smaps *smaps) {
    *smaps = (struct smaps){0};
    smaps->arena = arena;
    return file_each_line(file_of_thread("smaps").path, read_line, smaps) && smaps->count > 0 &&
           !arena->allocator.failed;
}

void smaps_open_pages(struct descriptor *pages) {
    struct stat status;
    *pages = (struct descriptor){0};
    file_open(pages, file_of_thread("pagemap").path, 0, &status);
}

// Sets the lowest bit of present[N] if page N is resident. It asks pagemap, and then mincore,
// though never under a seccomp filter: systemd's @system-service kills a process for that call.
static bool find_present(struct descriptor *pages, uintptr_t first, size_t count,
                         unsigned char *present) {
    size_t page = pages_size();
    uint64_t entries[PAGES_AT_ONCE];
    if (!file_read_at(pages, entries, count * sizeof *entries, first / page * sizeof *entries))
        return !preflight_has_filter() && KERNEL(mincore, first, count * page, present) == 0;
    for (size_t i = 0; i < count; i++)
        present[i] = entries[i] >> PRESENT_BIT;
    return true;
}

int64_t smaps_resident(struct descriptor *pages, uintptr_t start, uintptr_t end) {
    size_t page = pages_size(), step = PAGES_AT_ONCE * page;
    unsigned char present[PAGES_AT_ONCE] = {0};
    int64_t resident = 0;
    for (uintptr_t first = start & -page; first < end; first += step, task_pace()) {
        size_t count = end - first < step ? (end - first + page - 1) / page : PAGES_AT_ONCE;
        if (!find_present(pages, first, count, present))
            return -1;
        for (size_t i = 0; i < count; i++) {
            uintptr_t low = first + i * page, high = low + page;
            if (present[i] & 1)
                resident += (int64_t)((high < end ? high : end) - (low > start ? low : start));
        }
    }
    return resident;
}
