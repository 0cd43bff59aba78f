#include "shim/base/io/descriptor.h"

#include "shim/base/arch.h"
#include "shim/base/io/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { CLOSE_RANGE_IN_A_COPY = 2 };

// How many descriptors to close if /proc can't say how large the table is.
enum { GUESSED_TABLE_SIZE = 65536 };

// In a shared table we keep to the upper half of the numbers that the host may use, but start no
// higher than this, since the kernel's table grows to the highest number in it.
enum { HIGHEST_FLOOR = 4096 };

// Our descriptors in the host's table, for a forked child to close. It can't use the list at
// `first`, which lies in memory that it does not inherit.
struct shared {
    _Atomic int number; // 0 if unused
    dev_t device;
    ino_t inode;
};
enum { MAX_SHARED = 1024 };

static SERVER_STATE struct descriptor *first;
static SERVER_STATE bool table_is_private, was_given_copy;
static SPARSE struct shared shared[MAX_SHARED];
static size_t shared_used;

static bool is_same_file(int number, dev_t device, ino_t inode) {
    struct stat status = {0};
    return KERNEL(fstat, number, &status) == 0 && status.st_dev == device && status.st_ino == inode;
}

static struct shared *find_shared(int number) {
    for (size_t i = 0; i < MAX_SHARED; i++) {
        if (i == shared_used)
            shared_used++;
        if (shared[i].number == number)
            return &shared[i];
    }
    return NULL;
}

static void move_high(struct descriptor *descriptor) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t floor = limit.rlim_cur / 2 < HIGHEST_FLOOR ? limit.rlim_cur / 2 : HIGHEST_FLOOR;
    long high = KERNEL(fcntl, descriptor->number, F_DUPFD_CLOEXEC, floor);
    if (high >= 0) {
        KERNEL(close, descriptor->number);
        descriptor->number = (int)high;
    }
}

static void share(struct descriptor *descriptor) {
    move_high(descriptor);
    struct stat status = {0};
    KERNEL(fstat, descriptor->number, &status);
    descriptor->device = status.st_dev;
    descriptor->inode = status.st_ino;
    struct shared *entry = find_shared(0);
    if (entry) {
        entry->device = status.st_dev;
        entry->inode = status.st_ino;
        entry->number = descriptor->number;
    }
}

static void unshare_entry(const struct descriptor *descriptor) {
    for (size_t i = 0; i < shared_used; i++)
        if (shared[i].number == descriptor->number && shared[i].inode == descriptor->inode)
            shared[i].number = 0;
}

bool descriptor_adopt(struct descriptor *descriptor, int number) {
    *descriptor = (struct descriptor){0};
    if (number < 0)
        return false;
    *descriptor =
        (struct descriptor){.open = true, .number = number, .next = first, .link = &first};
    if (first)
        first->link = &descriptor->next;
    first = descriptor;
    if (!table_is_private)
        share(descriptor);
    return true;
}

int descriptor_number(struct descriptor *descriptor) {
    if (!descriptor->open)
        return -1;
    if (!table_is_private && descriptor->number >= 0 &&
        !is_same_file(descriptor->number, descriptor->device, descriptor->inode)) {
        unshare_entry(descriptor);
        descriptor->number = -1;
    }
    return descriptor->number;
}

void descriptor_lose(struct descriptor *descriptor) {
    if (descriptor_number(descriptor) < 0)
        return;
    KERNEL(close, descriptor->number);
    if (!table_is_private)
        unshare_entry(descriptor);
    descriptor->number = -1;
}

void descriptor_close(struct descriptor *descriptor) {
    if (!descriptor->open)
        return;
    descriptor_lose(descriptor);
    *descriptor->link = descriptor->next;
    if (descriptor->next)
        descriptor->next->link = descriptor->link;
    descriptor->open = false;
}

struct descriptor *descriptor_first(void) {
    return first;
}

static long own_table_size(void) {
    static const char field[] = "FDSize:";
    char status[1024] = "";
    long file = KERNEL(openat, AT_FDCWD, file_of_thread("status").path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return GUESSED_TABLE_SIZE;
    KERNEL(read, file, status, sizeof status - 1);
    KERNEL(close, file);
    const char *size = strstr(status, field);
    return size ? strtol(size + sizeof field - 1, NULL, 10) : GUESSED_TABLE_SIZE;
}

bool descriptor_leave_host_table(int also) {
    unsigned kept = (unsigned)also;
    if (KERNEL(close_range, kept + 1, UINT_MAX, CLOSE_RANGE_IN_A_COPY) == 0) {
        if (also > 0)
            KERNEL(close_range, 0, kept - 1, 0);
        return table_is_private = true;
    }
    // Before Linux 5.9 the whole table has to be copied, and then emptied.
    table_is_private = was_given_copy || KERNEL(unshare, CLONE_FILES) == 0;
    if (!table_is_private)
        return false;
    KERNEL(close, also == 0); // frees a number, for own_table_size to open /proc with
    for (long number = 0, size = own_table_size(); number < size; number++)
        if (number != also)
            KERNEL(close, number);
    return true;
}

bool descriptor_may_leave_host_table(void) {
    return KERNEL(close_range, UINT_MAX, UINT_MAX, 0) == 0 || KERNEL(unshare, 0) == 0;
}

void descriptor_note_copied_table(bool is_copy) {
    was_given_copy = is_copy;
}

bool descriptor_table_is_shared(void) {
    return !table_is_private;
}

void descriptor_after_fork(void) {
    for (size_t i = 0; i < shared_used; i++) {
        int number = atomic_exchange(&shared[i].number, 0);
        if (number && is_same_file(number, shared[i].device, shared[i].inode))
            KERNEL(close, number);
    }
}
