// opener LIBRARY: loads the library with dlopen, and runs its `main`.
#include <dlfcn.h>
#include <err.h>

int main(int count, char **arguments) {
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : 0;
    int (*run)(void) = library ? dlsym(library, "main") : 0;
    if (!run)
        errx(1, "%s", dlerror());
    return run();
}
