// Loads a libpython late, and runs a script in it: embedder LIBRARY SCRIPT.
#include <dlfcn.h>
#include <stdio.h>

static __attribute__((noinline)) int run_embedded(void *library, char **arguments) {
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(library, "Py_BytesMain");
    int status = run(2, arguments);
    fflush(stdout);
    return status;
}

int main(int count, char **arguments) {
    void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library)
        return 2;
    arguments[1] = arguments[0];
    return run_embedded(library, arguments + 1) != 0;
}
