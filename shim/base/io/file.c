#include "shim/base/io/file.h"

#include "shim/base/arch.h"
#include "shim/base/io/task.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// What getdents64 writes. libc's opendir would allocate from the host.
struct directory_entry {
    uint64_t inode;
    int64_t offset;
    unsigned short size;
    unsigned char type;
    char name[];
};

static bool open_for_reading(struct descriptor *file, const char *path, int flags) {
    return descriptor_adopt(file, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags));
}

bool file_open(struct descriptor *file, const char *path, int flags, struct stat *status) {
    if (!open_for_reading(file, path, flags))
        return false;
    if (fstat(descriptor_number(file), status) == 0 && S_ISREG(status->st_mode))
        return true;
    descriptor_close(file);
    errno = EINVAL;
    return false;
}

bool file_read_at(struct descriptor *file, void *bytes, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = KERNEL_ERRNO(pread64, descriptor_number(file), (char *)bytes + done,
                                     size - done, (off_t)(offset + done));
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool file_read_text(const char *path, char *text, size_t size) {
    struct descriptor file;
    if (!open_for_reading(&file, path, 0))
        return false;
    ssize_t count = KERNEL_ERRNO(read, descriptor_number(&file), text, size - 1);
    descriptor_close(&file);
    text[count > 0 ? count : 0] = '\0';
    return count >= 0;
}

bool file_list(const char *path, void (*visit)(const char *name, void *context), void *context) {
    struct descriptor directory;
    if (!open_for_reading(&directory, path, O_DIRECTORY))
        return false;
    alignas(struct directory_entry) char entries[4 * KIB] = {0};
    long size;
    while ((size = KERNEL(getdents64, descriptor_number(&directory), entries, sizeof entries)) >
           0) {
        for (long offset = 0; offset < size;) {
            const struct directory_entry *entry = (const void *)(entries + offset);
            if (strcmp(entry->name, ".") != 0 && strcmp(entry->name, "..") != 0)
                visit(entry->name, context);
            offset += entry->size;
        }
    }
    descriptor_close(&directory);
    return size == 0;
}

bool file_each_line(const char *path, void (*visit)(const char *line, void *context),
                    void *context) {
    struct descriptor file;
    if (!open_for_reading(&file, path, 0))
        return false;
    char window[32 * KIB]; // holds a path in which every byte is escaped
    ssize_t count;
    for (size_t size = 0; (count = KERNEL_ERRNO(read, descriptor_number(&file), window + size,
                                                sizeof window - size)) > 0;) {
        size += (size_t)count;
        char *line = window;
        for (char *end; (end = memchr(line, '\n', (size_t)(window + size - line)));
             line = end + 1) {
            *end = '\0';
            visit(line, context);
        }
        size -= (size_t)(line - window);
        memmove(window, line, size);
        task_pace();
    }
    descriptor_close(&file);
    return count == 0;
}

// Linux 3.17 added thread-self, which is right even if /proc is of another PID namespace.
struct file_path file_of_thread(const char *name) {
    struct file_path file;
    if (KERNEL(faccessat, AT_FDCWD, "/proc/thread-self", F_OK) == 0)
        snprintf(file.path, sizeof file.path, "/proc/thread-self/%s", name);
    else
        snprintf(file.path, sizeof file.path, "/proc/self/task/%ld/%s", KERNEL(gettid), name);
    return file;
}
