#include "shim/output/disk.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/base/io/descriptor.h"
#include "shim/base/io/log.h"
#include "shim/process/self.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 96 };

static char directory[PATH_MAX - LONGEST_NAME];
static int last_error; // a child inherits it, so that a hundred workers don't each repeat the line
static SERVER_STATE int64_t last_time, space_written;

// strerror may load a message catalogue, with the host's malloc.
static const char *explain(int error) {
    static const struct {
        int error;
        const char *text;
    } reasons[] = {
        {EACCES, "Permission denied"},
        {EDQUOT, "Disk quota exceeded"},
        {EFBIG, "File too large"},
        {EIO, "Input/output error"},
        {ELOOP, "Too many levels of symbolic links"},
        {EMFILE, "Too many open files"},
        {ENAMETOOLONG, "File name too long"},
        {ENOENT, "No such file or directory"},
        {ENOMEM, "Cannot allocate memory"},
        {ENOSPC, "No space left on device"},
        {ENOTDIR, "Not a directory"},
        {EPERM, "Operation not permitted"},
        {EROFS, "Read-only file system"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].error == error)
            return reasons[i].text;
    static char other[sizeof "error -2147483648"];
    snprintf(other, sizeof other, "error %d", error);
    return other;
}

// These return 0 or an errno.

static int make_absolute(const char *path) {
    long length = path[0] == '/' ? 0 : KERNEL(getcwd, directory, sizeof directory);
    if (length < 0)
        return length == -ERANGE ? ENAMETOOLONG : (int)-length;
    if (length > 0)
        directory[length - 1] = '/';
    if ((size_t)length + strlen(path) >= sizeof directory)
        return ENAMETOOLONG;
    memcpy(directory + length, path, strlen(path) + 1);
    return directory[0] == '/' ? 0 : ENOENT;
}

static int make_directories(void) {
    for (char *end = directory; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        long result = KERNEL(mkdirat, AT_FDCWD, directory, S_IRWXU);
        *end = kept;
        if (result < 0 && result != -EEXIST)
            return (int)-result;
    }
    return 0;
}

static int check_directory(void) {
    struct stat status = {0};
    long result = KERNEL(newfstatat, AT_FDCWD, directory, &status, 0);
    if (result < 0)
        return (int)-result;
    if (!S_ISDIR(status.st_mode))
        return ENOTDIR;
    // Without flags this leaves out the capabilities of a user other than root.
    return faccessat(AT_FDCWD, directory, W_OK | X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

static int write_all(struct descriptor *file, const char *bytes, size_t size) {
    while (size > 0) {
        long count = KERNEL(write, descriptor_number(file), bytes, size);
        if (count <= 0)
            return count < 0 ? (int)-count : EIO;
        bytes += count;
        size -= (size_t)count;
    }
    return 0;
}

bool disk_prepare(const char *path) {
    int host_errno = errno;
    int error = make_absolute(path);
    if (!error && (error = check_directory()) == ENOENT && !(error = make_directories()))
        error = check_directory();
    if (error)
        log_error("can't write profiles to PPROF_DIR=%s: %s", path, explain(error));
    errno = host_errno;
    return !error;
}

int64_t disk_new_time(void) {
    int64_t now = clock_calendar() / MILLISECOND * MILLISECOND;
    return last_time = now > last_time ? now : last_time + MILLISECOND;
}

static void name_file(char path[PATH_MAX], const char *type, int64_t time) {
    snprintf(path, PATH_MAX, "%s/%.32s-%d-%s.%03dZ.%s", directory, type, (int)self.id,
             moment_format_as(time, "%Y%m%dT%H%M%S").text, (int)(time % SECOND / MILLISECOND),
             strcmp(type, DISK_CRASH) == 0 ? "txt" : "pb.gz");
}

void disk_write(const char *type, int64_t time, const void *bytes, size_t size) {
    char path[PATH_MAX], draft[PATH_MAX];
    name_file(path, type, time);
    snprintf(draft, sizeof draft, "%s/.pprofshim-%016" PRIx64, directory, self.identity);
    struct descriptor file;
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int number = open(draft, flags, S_IRUSR | S_IWUSR);
    if (number < 0 && errno == ENOENT && make_directories() == 0)
        number = open(draft, flags, S_IRUSR | S_IWUSR);
    if (!descriptor_adopt(&file, number)) {
        disk_complain(errno);
        return;
    }
    int error = write_all(&file, bytes, size);
    struct stat status = {0};
    KERNEL(fstat, descriptor_number(&file), &status);
    descriptor_close(&file);
    if (!error)
        error = (int)-KERNEL(renameat, AT_FDCWD, draft, AT_FDCWD, path);
    if (error) {
        KERNEL(unlinkat, AT_FDCWD, draft, 0);
        disk_complain(error);
    } else {
        space_written += disk_space_of(&status);
        log_info("wrote %s", path);
    }
}

int64_t disk_space_of(const struct stat *status) {
    enum { BLOCK = 512 };
    return status->st_blocks * BLOCK > status->st_size ? status->st_blocks * BLOCK
                                                       : status->st_size;
}

int64_t disk_take_space_written(void) {
    int64_t space = space_written;
    space_written = 0;
    return space;
}

void disk_remove(const char *type, int64_t time) {
    char path[PATH_MAX];
    name_file(path, type, time);
    KERNEL(unlinkat, AT_FDCWD, path, 0);
}

const char *disk_directory(void) {
    return directory;
}

void disk_complain(int error) {
    if (error != last_error)
        log_error("can't write profiles to %s: %s", directory, explain(error));
    last_error = error;
}
