// Takes pages away at random and brings them back, by system calls that no hook sees. The host
// gives it pages that the program itself has no need of meanwhile, and that a profiler reads.

#pragma once

#include "tests/hosts/hazards/hazard.h"

enum { VANDAL_PAGE = 4096, VANDAL_MOST_PAGES = 2048 };

static struct vandal_victim {
    char *page;
    int protection;
    bool is_remote; // so far from other mappings that nothing takes its place while it is unmapped
} vandal_victims[VANDAL_MOST_PAGES];
static int vandal_count;

// The pages that lie wholly in the range.
static inline void vandal_add(const void *start, size_t size, int protection, bool is_remote) {
    CHECK(getpagesize() == VANDAL_PAGE);
    for (uintptr_t page = ((uintptr_t)start + VANDAL_PAGE - 1) & -VANDAL_PAGE;
         page + VANDAL_PAGE <= (uintptr_t)start + size && vandal_count < VANDAL_MOST_PAGES;
         page += VANDAL_PAGE)
        vandal_victims[vandal_count++] =
            (struct vandal_victim){(char *)page, protection, is_remote};
}

// A copy of the page takes its place, all at once.
static inline void vandal_replace(struct vandal_victim victim, bool unmaps) {
    static int empty_file;
    char *copy = hazard_map(VANDAL_PAGE, PROT_READ | PROT_WRITE);
    memcpy(copy, victim.page, VANDAL_PAGE);
    CHECK(mprotect(copy, VANDAL_PAGE, victim.protection) == 0);
    CHECK(empty_file || (empty_file = memfd_create("empty", MFD_CLOEXEC)) > 0);
    // A read of the first gives SIGSEGV, and of the second SIGBUS.
    CHECK(unmaps ? syscall(SYS_munmap, victim.page, VANDAL_PAGE) == 0
                 : syscall(SYS_mmap, victim.page, VANDAL_PAGE, PROT_READ, MAP_SHARED | MAP_FIXED,
                           empty_file, 0) == (long)victim.page);
    hazard_compute(random() % 40);
    CHECK(syscall(SYS_mremap, copy, VANDAL_PAGE, VANDAL_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                  victim.page) == (long)victim.page);
}

// Now and then a page stays away while other threads have the processor.
static inline void vandal_strike(void) {
    struct vandal_victim victim = vandal_victims[random() % vandal_count];
    long way = random() % 3;
    if (way == 0) {
        CHECK(syscall(SYS_mprotect, victim.page, VANDAL_PAGE, PROT_NONE) == 0);
        if (random() % 16 == 0)
            usleep(300);
        hazard_compute(random() % 40);
        CHECK(syscall(SYS_mprotect, victim.page, VANDAL_PAGE, victim.protection) == 0);
    } else {
        vandal_replace(victim, way == 1 && victim.is_remote);
    }
    hazard_compute(random() % 40);
}
