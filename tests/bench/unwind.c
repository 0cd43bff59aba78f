// unwind shim|stock: the nanoseconds that one warm unwind of a 20-frame stack takes.
#include "shim/stack/unwind.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "tests/bench/timing.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

// The others are unwind_often, main and the three that start a program.
enum { DEPTH = 20, OTHER_FRAMES = 5, ROOM = 256 };

static int (*stock)(void **, int);
static size_t found;

__attribute__((noinline)) static void unwind_often(long count) {
    frame frames[ROOM];
    void *addresses[ROOM];
    for (long i = 0; i < count; i++)
        found = stock ? (size_t)stock(addresses, ROOM)
                      : unwind_here((struct unwind_output){frames, ROOM, UNWIND_SAMPLE});
}

__attribute__((noinline)) static void descend(long count) {
    static int level;
    if (++level == DEPTH - OTHER_FRAMES)
        unwind_often(count);
    else
        descend(count);
    level--;
}

int main(int count, char **arguments) {
    if (count == 2 && strcmp(arguments[1], "stock") == 0) {
        void *library = dlopen("libunwind.so.8", RTLD_NOW);
        if (!library || !(stock = (int (*)(void **, int))dlsym(library, "unw_backtrace")))
            errx(1, "%s", dlerror());
    } else {
        self_start();
        self.mode = SELF_ACTIVE;
        loader_start();
        threads_begin(threads_take());
        unwind_start();
    }
    double each = timing_each(CLOCK_THREAD_CPUTIME_ID, descend, 10000);
    if (found < DEPTH - 2 || found > DEPTH + 2)
        errx(1, "found %zu frames", found);
    printf("%f\n", each);
    return 0;
}
