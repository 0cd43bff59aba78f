// Obeys a line at a time, and answers each:
//
//   load PATH      loads a library
//   find NAME      prints the address of one of its symbols
//   leak           calls its `plugin_leak`
//   unload
//   chroot PATH
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *library;

static __attribute__((noinline)) void *obey(const char *command, const char *argument) {
    if (strcmp(command, "load") == 0)
        return library = dlopen(argument, RTLD_LAZY);
    if (strcmp(command, "find") == 0)
        return dlsym(library, argument);
    if (strcmp(command, "unload") == 0)
        return dlclose(library) == 0 ? library : NULL;
    if (strcmp(command, "chroot") == 0)
        return (geteuid() == 0 || unshare(CLONE_NEWUSER) == 0) && chroot(argument) == 0 ? library
                                                                                        : NULL;
    void *volatile leaked = ((void *(*)(void))dlsym(library, "plugin_leak"))();
    return leaked;
}

int main(void) {
    for (char line[4096]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        const char *command = strtok(line, " \n");
        printf("%p\n", obey(command, strtok(NULL, "\n")));
    }
    return 0;
}
