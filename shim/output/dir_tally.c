#include "shim/output/dir_tally.h"

#include "shim/base/arch.h"
#include "shim/base/clock.h"
#include "shim/base/io/task.h"
#include "shim/output/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

static const char ATTRIBUTE[] = "user.pprofshim";

// Only a listing finds the files that someone else has put there.
#define LONGEST_TRUST MINUTE
// A directory of this size has a few hundred files at most, and is always listed.
#define SMALL_DIRECTORY ((off_t)(4 * KIB))

// The lock is held for two system calls, but its holder may have been stopped.
#define LOCK_TIMEOUT (100 * MILLISECOND)

struct tally {
    int64_t listed_at; // by the calendar
    int64_t limit;     // of the process that listed
    int64_t headroom;  // what is left of it
};

static bool lock(struct descriptor *directory) {
    int64_t deadline = clock_now() + LOCK_TIMEOUT;
    long result;
    while ((result = KERNEL(flock, descriptor_number(directory), LOCK_EX | LOCK_NB)) == -EAGAIN &&
           clock_now() < deadline)
        task_pause(clock_now() + MILLISECOND);
    return result == 0;
}

// The tally starts again before the listing, so that a file that is written meanwhile is counted.
static bool add(int directory, int64_t limit, int64_t space) {
    struct tally tally = {0};
    struct stat status = {0};
    int64_t now = clock_calendar();
    bool holds = KERNEL(fgetxattr, directory, ATTRIBUTE, &tally, sizeof tally) == sizeof tally &&
                 tally.listed_at <= now && tally.listed_at > now - LONGEST_TRUST &&
                 tally.limit <= limit && tally.headroom >= space &&
                 KERNEL(fstat, directory, &status) == 0 && status.st_size > SMALL_DIRECTORY;
    if (holds)
        tally.headroom -= space;
    else
        tally = (struct tally){now, limit, dir_tally_headroom(limit)};
    return KERNEL(fsetxattr, directory, ATTRIBUTE, &tally, sizeof tally, 0) == 0 && holds;
}

bool dir_tally_add(int64_t limit, int64_t space) {
    struct descriptor directory;
    if (!descriptor_adopt(&directory, (int)KERNEL(openat, AT_FDCWD, disk_directory(),
                                                  O_RDONLY | O_DIRECTORY | O_CLOEXEC)))
        return false;
    bool holds = lock(&directory) && add(descriptor_number(&directory), limit, space);
    descriptor_close(&directory);
    return holds;
}
