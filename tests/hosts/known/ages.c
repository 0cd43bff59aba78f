// Ages quickly: makes stacks and loads libraries that are never needed again.

#include <dlfcn.h>
#include <fcntl.h>

#include "tests/hosts/known/known.h"

enum { SIZE = 100, CHURNED = 100000, LOADED = 2000, LEAKED = 200, TRICKLED = 1500 };

static long next_path = 1 << 22;
static int keeps;

// Each bit of `path` picks one of two functions, so every path is a stack of its own.
SITE void turn_left(long path);
SITE void turn_right(long path);

__attribute__((always_inline)) static inline void follow(long path) {
    if (path > 1)
        return (path % 2 ? turn_left : turn_right)(path / 2);
    void *block = malloc(SIZE);
    KEEP(block);
    if (!keeps)
        free(block);
} // NOLINT(clang-analyzer-unix.Malloc): the leak is planted

SITE void turn_left(long path) {
    follow(path);
    KEEP(1);
}

SITE void turn_right(long path) {
    follow(path);
    KEEP(2);
}

// It pauses now and then, as a real program's reclaiming is spread over months.
SITE void churn(void) {
    for (int index = 0; index < CHURNED; index++) {
        follow(next_path++);
        if (index % 5000 == 0)
            known_sleep(20 * MILLISECOND);
    }
    known_report("bytes", (int64_t)CHURNED * SIZE);
}

// Few enough stacks for one reply, made slowly enough for many scrapes to come between.
SITE void trickle(void) {
    for (int index = 0; index < TRICKLED; index++) {
        follow(next_path++);
        known_sleep(2 * MILLISECOND);
    }
    known_report("bytes", (int64_t)TRICKLED * SIZE);
}

SITE void repeat(void) {
    next_path = 1 << 22;
    churn();
    KEEP(0);
}

SITE void hoard(void) {
    keeps = 1;
    churn();
    keeps = 0;
}

SITE void leak(void) {
    for (int index = 0; index < LEAKED; index++)
        KEEP(malloc(MIB));
    known_report("bytes", LEAKED * MIB);
}

static void nothing(void) {}

// A library under a new name is a new library.
SITE void *use_plugin(void) {
    static int count;
    char name[32];
    snprintf(name, sizeof name, "./plugin%d.so", count++);
    const char *plugin = getenv("PLUGIN");
    void *library = plugin && symlink(plugin, name) == 0 ? dlopen(name, RTLD_NOW) : NULL;
    if (!library)
        errx(1, "can't load %s", name);
    ((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(nothing);
    return library;
}

SITE void load(void) {
    for (int index = 0; index < LOADED; index++)
        dlclose(use_plugin());
    known_report("loads", LOADED);
}

SITE void load_last(void) {
    KEEP(use_plugin());
}

SITE void start_child(void) {
    pid_t child = fork();
    if (child == 0) {
        KEEP(malloc(MIB));
        for (;;)
            pause();
    }
    known_sleep(100 * MILLISECOND);
    known_report("pid", child);
    known_report("bytes", MIB);
}

SITE void start_200_children(void) {
    for (int index = 0; index < 200; index++)
        if (fork() == 0)
            for (;;)
                pause();
}

int main(void) {
    static const struct scene scenes[] = {
        {"churn", churn},      {"repeat", repeat},
        {"hoard", hoard},      {"leak", leak},
        {"load", load},        {"load_last", load_last},
        {"fork", start_child}, {"crowd", start_200_children},
        {"trickle", trickle},
    };
    return known_serve(scenes, COUNT(scenes));
}
