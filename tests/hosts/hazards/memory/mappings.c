// Splits, moves and replaces mappings from several threads, and from a signal handler or across a
// fork.

#include <sys/time.h>

#include "tests/hosts/hazards/hazard.h"

enum { UNIT = 1 << 16, WRITABLE = PROT_READ | PROT_WRITE };

static void rearrange(void) {
    char *region = hazard_map(8 * UNIT, WRITABLE), *target = hazard_map(4 * UNIT, PROT_NONE);
    region[0] = region[UNIT] = region[7 * UNIT] = 1;
    int replace = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    CHECK(mmap(region + UNIT, UNIT, WRITABLE, replace, -1, 0) == region + UNIT && !region[UNIT]);
    CHECK(munmap(region + 2 * UNIT, 5 * UNIT - 1) == 0);
    CHECK(mremap(region, UNIT, 4 * UNIT, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    char *grown = mremap(region + 7 * UNIT, UNIT, 64 * UNIT, MREMAP_MAYMOVE);
    CHECK(grown != MAP_FAILED && grown[0] == 1 && target[0] == 1);
    CHECK(mremap(grown, 64 * UNIT, UNIT, 0) == grown);
    FAILS_WITH(mremap(grown + 1, UNIT, UNIT, 0), EINVAL);
    CHECK(munmap(grown, UNIT) == 0 && munmap(target, 4 * UNIT) == 0);
    CHECK(munmap(region + UNIT, UNIT) == 0);
}

static void map_a_file_at_an_offset(void) {
    int file = memfd_create("data", 0);
    off_t far = (off_t)5 << 30;
    CHECK(file >= 0 && pwrite(file, "far", 4, far) == 4);
    char *text = mmap(NULL, 4, PROT_READ, MAP_SHARED, file, far);
    CHECK(text != MAP_FAILED && strcmp(text, "far") == 0);
    CHECK(munmap(text, 4) == 0 && close(file) == 0);
    hazard_work();
}

// Collectors and crash handlers do this. It may interrupt a hook for the same call.
static void map_in_handler(int number) {
    (void)number;
    int saved = errno;
    CHECK(munmap(hazard_map(UNIT, WRITABLE), UNIT) == 0);
    errno = saved;
}

// The other threads may be anywhere in a hook for these calls, and the child has none of them.
static void fork_and_rearrange(void) {
    pid_t child = fork();
    for (int round = 0; round < 20; round++)
        rearrange();
    if (child == 0)
        _exit(7);
    CHECK(hazard_wait(child) == W_EXITCODE(7, 0));
    hazard_work();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("fork")) {
        hazard_repeat_beside(fork_and_rearrange, rearrange, rearrange);
        return hazard_end();
    }
    hazard_handle(SIGALRM, map_in_handler, SA_RESTART);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    hazard_repeat_beside(rearrange, rearrange, map_a_file_at_an_offset);
    return hazard_end();
}
