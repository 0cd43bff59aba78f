#include "shim/output/dir_limit.h"

#include "shim/base/arch.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/file.h"
#include "shim/base/io/task.h"
#include "shim/output/dir_tally.h"
#include "shim/output/disk.h"
#include "shim/report/kinds/kinds.h"
#include "shim/support/sort.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

// A draft this old was left by a process that was killed as it wrote.
#define ABANDONED MINUTE

struct file {
    const char *name;
    const char *stamp; // within the name
    int64_t space;
};

struct listing {
    struct arena arena;
    struct file *files;
    size_t count, capacity;
    int64_t total;
};

// In a pattern, 0 stands for any digit and # for any hexadecimal one.
static bool matches(const char *text, const char *pattern) {
    for (; *pattern && *text; pattern++, text++) {
        const char *choices = *pattern == '0' ? "0123456789" : "0123456789abcdef";
        if (*pattern == '0' || *pattern == '#' ? !strchr(choices, *text) : *pattern != *text)
            return false;
    }
    return !*pattern && !*text;
}

// Where the stamp is in TYPE-PID-UTCSTAMP, or NULL.
static const char *find_stamp(const char *name, const char *type, const char *pattern) {
    size_t length = strlen(type);
    if (strncmp(name, type, length) != 0 || name[length] != '-')
        return NULL;
    const char *pid = name + length + 1, *end = pid + strspn(pid, "0123456789");
    return end > pid && matches(end, pattern) ? end : NULL;
}

static const char *stamp_of(const char *name) {
    const char *stamp = find_stamp(name, DISK_CRASH, "-00000000T000000.000Z.txt");
    for (const struct report_kind *kind = report_kinds; kind->name && !stamp; kind++)
        if (kind->file_name)
            stamp = find_stamp(name, kind->file_name, "-00000000T000000.000Z.pb.gz");
    return stamp;
}

static bool examine(const char *name, char path[PATH_MAX], struct stat *status) {
    return snprintf(path, PATH_MAX, "%s/%s", disk_directory(), name) < PATH_MAX &&
           KERNEL(newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status->st_mode);
}

static void add_file(const char *name, void *argument) {
    struct listing *listing = argument;
    struct allocator *allocator = &listing->arena.allocator;
    const char *stamp = stamp_of(name);
    char path[PATH_MAX];
    struct stat status = {0};
    if (matches(name, ".pprofshim-################") && examine(name, path, &status) &&
        clock_calendar() - clock_nanoseconds(status.st_mtim) > ABANDONED)
        KERNEL(unlinkat, AT_FDCWD, path, 0);
    if (!stamp || !examine(name, path, &status) ||
        !allocator_reserve(allocator, &listing->files, &listing->capacity, listing->count + 1,
                           sizeof *listing->files))
        return;
    const char *copy = allocator_text(allocator, name, strlen(name));
    listing->files[listing->count++] =
        (struct file){copy, *copy ? copy + (stamp - name) : "", disk_space_of(&status)};
    listing->total += disk_space_of(&status);
    task_pace();
}

static int older_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct file *first = left, *second = right;
    int order = strcmp(first->stamp, second->stamp);
    return order ? order : strcmp(first->name, second->name);
}

// Processes that do this at once choose the same files, so together they remove no more than one
// would.
void dir_limit_enforce(void) {
    int64_t limit = settings.dir_limit;
    if (limit == 0 || dir_tally_add(limit, disk_take_space_written()))
        return;
    int64_t most = limit - dir_tally_headroom(limit);
    struct listing listing = {0};
    arena_start(&listing.arena);
    file_list(disk_directory(), add_file, &listing);
    sort(&listing.arena.allocator, listing.files, listing.count, sizeof *listing.files, older_first,
         NULL);
    for (size_t i = 0; i < listing.count && listing.total > most; i++) {
        char path[PATH_MAX];
        struct stat status = {0};
        if (!examine(listing.files[i].name, path, &status) ||
            KERNEL(unlinkat, AT_FDCWD, path, 0) != -EPERM)
            listing.total -= listing.files[i].space;
    }
    arena_release(&listing.arena);
}
