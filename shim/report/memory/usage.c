#include "shim/report/memory/usage.h"

#include "shim/base/io/file.h"
#include "shim/base/memory/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Version 1 writes "no limit" as nearly the largest number.
#define UNLIMITED (INT64_C(1) << 62)

enum { LONGEST_TEXT = 8 * KIB };

// A machine may have both, and then version 1 has the memory controller if it lists it.
static const struct usage_version {
    const char *controller, *mount, *limit, *usage, *active_cache, *inactive_cache;
} versions[] =
    {
        {"memory", "/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
         "\ntotal_active_file ", "\ntotal_inactive_file "},
        {"", "", "memory.max", "memory.current", "\nactive_file ", "\ninactive_file "},
},
  cpu_versions[COUNT_OF(versions)] = {{"cpu", "/cpu", .limit = "cpu.cfs_quota_us"},
                                      {"", "", .limit = "cpu.max"}};

static int64_t number_after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

static int64_t read_number(const char *path, const char *key) {
    char text[LONGEST_TEXT];
    return file_read_text(path, text, sizeof text) ? number_after(text, key) : 0;
}

int64_t usage_resident(void) {
    return read_number(file_of_thread("statm").path, " ") * (int64_t)pages_size();
}

int64_t usage_anonymous(void) {
    return read_number(file_of_thread("status").path, "\nRssAnon:") * (int64_t)KIB;
}

int64_t usage_highest_resident(void) {
    return read_number(file_of_thread("status").path, "\nVmHWM:") * (int64_t)KIB;
}

int64_t usage_swapped(void) {
    return read_number(file_of_thread("status").path, "\nVmSwap:") * (int64_t)KIB;
}

int64_t usage_proportional(void) {
    return read_number(file_of_thread("smaps_rollup").path, "\nPss:") * (int64_t)KIB;
}

int64_t usage_machine_total(void) {
    return read_number("/proc/meminfo", "MemTotal:") * (int64_t)KIB;
}

static bool read_in(const char *directory, const char *name, char text[LONGEST_TEXT]) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", directory, name) < (int)sizeof path &&
           file_read_text(path, text, LONGEST_TEXT);
}

static int64_t read_number_in(const char *directory, const char *name) {
    char text[LONGEST_TEXT];
    return read_in(directory, name, text) ? strtoll(text, NULL, 10) : 0;
}

// Lines read NUMBER:CONTROLLER,CONTROLLER:PATH. The path that is returned ends with its line.
static const char *find_path(const char *line, const char *controller) {
    for (const char *name; (name = strchr(line, ':')); line = strchrnul(name, '\n')) {
        const char *path = strchr(name + 1, ':');
        for (size_t length; path && name < path; name += length + 1) {
            length = strcspn(name + 1, ",:");
            if (length == strlen(controller) && strncmp(name + 1, controller, length) == 0)
                return path + 1;
        }
    }
    return NULL;
}

// Looks at the cgroup at `path` and each one above it. A container may be told its path on the
// machine, yet have only its own cgroup mounted: then only the last step, the mount itself, exists.
static void find_lowest(struct usage_cgroup *cgroup, const char *root, const char *path) {
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%s%.*s", root, cgroup->version->mount,
             (int)strcspn(path, "\n"), path);
    const char *top = directory + strlen(root) + strlen(cgroup->version->mount);
    for (char *end = strchr(directory, '\0'); end && end >= top; end = strrchr(directory, '/')) {
        *end = '\0';
        int64_t limit = read_number_in(directory, cgroup->version->limit);
        // Version 1 also tells of limits on parents that are not mounted here.
        char text[LONGEST_TEXT];
        if (end == top && cgroup->version == versions && read_in(directory, "memory.stat", text)) {
            int64_t inherited = number_after(text, "hierarchical_memory_limit ");
            limit = inherited > 0 && (limit <= 0 || inherited < limit) ? inherited : limit;
        }
        if (limit > 0 && limit < UNLIMITED && (cgroup->limit == 0 || limit <= cgroup->limit)) {
            cgroup->limit = limit;
            memcpy(cgroup->directory, directory, (size_t)(end - directory) + 1);
        }
    }
}

static void find_among(struct usage_cgroup *cgroup, const struct usage_version *among,
                       const char *membership, const char *root) {
    cgroup->limit = 0;
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        const char *path = find_path(membership, among[i].controller);
        if (path) {
            cgroup->version = &among[i];
            find_lowest(cgroup, root, path);
            return;
        }
    }
}

static void find_own(struct usage_cgroup *cgroup, const struct usage_version *among) {
    char membership[LONGEST_TEXT];
    bool is_read = file_read_text(file_of_thread("cgroup").path, membership, sizeof membership);
    find_among(cgroup, among, is_read ? membership : "", "/sys/fs/cgroup");
}

void usage_find_cgroup_in(struct usage_cgroup *cgroup, const char *membership, const char *root) {
    find_among(cgroup, versions, membership, root);
}

void usage_find_cgroup(struct usage_cgroup *cgroup) {
    find_own(cgroup, versions);
}

int64_t usage_of_cgroup(const struct usage_cgroup *cgroup) {
    if (cgroup->limit == 0)
        return 0;
    char text[LONGEST_TEXT];
    int64_t used = read_number_in(cgroup->directory, cgroup->version->usage);
    if (read_in(cgroup->directory, "memory.stat", text))
        used -= number_after(text, cgroup->version->active_cache) +
                number_after(text, cgroup->version->inactive_cache);
    return used > 0 ? used : 0;
}

// Version 2 has the period after the quota, in the same file.
struct usage_throttling usage_throttling(void) {
    struct usage_cgroup cgroup;
    char text[LONGEST_TEXT];
    find_own(&cgroup, cpu_versions);
    if (!cgroup.limit)
        return (struct usage_throttling){0};
    int64_t period = read_in(cgroup.directory, "cpu.max", text)
                         ? number_after(text, " ")
                         : read_number_in(cgroup.directory, "cpu.cfs_period_us");
    if (period <= 0 || !read_in(cgroup.directory, "cpu.stat", text))
        return (struct usage_throttling){0};
    return (struct usage_throttling){(double)cgroup.limit / (double)period,
                                     number_after(text, "nr_periods "),
                                     number_after(text, "nr_throttled ")};
}
