// A process that holds 32 MiB, forks a child that adds 8 MiB, and then runs itself again by exec,
// under the same pid and name, to hold 4 MiB.
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void *volatile last;

#define HOLDER(name, size)                                                                         \
    __attribute__((noinline)) static void name(void) {                                             \
        last = malloc(size);                                                                       \
    }
HOLDER(parent_holds, 32UL * MIB)
HOLDER(child_holds, 8UL * MIB)
HOLDER(successor_holds, 4UL * MIB)

int main(int count, char **words) {
    if (count > 1) {
        successor_holds();
        return 0;
    }
    parent_holds();
    if (fork() == 0) {
        child_holds();
        return 0;
    }
    wait(NULL);
    // Files are written before an exec only after 100 ms of CPU.
    while (clock() < CLOCKS_PER_SEC / 5)
        continue;
    return execl(words[0], words[0], "again", NULL);
}
