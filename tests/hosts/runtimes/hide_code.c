// As it is loaded, makes all generated code unreadable, allocates a block, and restores the code.
// That is how a protection key shows V8's code to a signal handler.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_RANGES = 256, BLOCK_SIZE = 12345678 };

static struct range {
    char *start, *end;
    int protection;
} ranges[MAX_RANGES];

static void *volatile block;

__attribute__((constructor)) static void allocate_unseen(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    struct range *last = ranges;
    for (char line[4096], flags[8]; last < ranges + MAX_RANGES && fgets(line, sizeof line, maps);) {
        sscanf(line, "%p-%p %7s", (void **)&last->start, (void **)&last->end, flags);
        last->protection = PROT_READ | PROT_EXEC | (flags[1] == 'w' ? PROT_WRITE : 0);
        last += flags[2] == 'x' && !strpbrk(line, "/[");
    }
    fclose(maps);
    for (struct range *range = ranges; range < last; range++)
        mprotect(range->start, (size_t)(range->end - range->start), PROT_NONE);
    block = last > ranges ? malloc(BLOCK_SIZE) : NULL;
    for (struct range *range = ranges; range < last; range++)
        mprotect(range->start, (size_t)(range->end - range->start), range->protection);
}
