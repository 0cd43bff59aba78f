// Starts and finalizes Python, as mod_wsgi does, and runs a script in its third life:
// restarter LIBRARY SCRIPT.
#include <dlfcn.h>
#include <stdio.h>

static const char EARLIER[] = "def earlier(): return len([str(n) for n in range(300000)])\n"
                              "earlier()";

int main(int count, char **arguments) {
    void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library)
        return 2;
    void (*initialize)(void) = (void (*)(void))dlsym(library, "Py_Initialize");
    void (*finalize)(void) = (void (*)(void))dlsym(library, "Py_Finalize");
    int (*run)(const char *) = (int (*)(const char *))dlsym(library, "PyRun_SimpleString");
    int (*run_main)(int, char **) = (int (*)(int, char **))dlsym(library, "Py_BytesMain");
    for (int life = 0; life < 2; life++) {
        initialize();
        if (run(EARLIER) != 0)
            return 1;
        finalize();
    }
    arguments[1] = arguments[0];
    return run_main(2, arguments + 1) != 0;
}
