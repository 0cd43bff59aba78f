// host PLUGIN: loads the plugin, and prints the version of libunwind that the plugin got.
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>

int main(int count, char **arguments) {
    void *plugin = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!plugin)
        errx(1, "%s", dlerror());
    int (*version)(void) = (int (*)(void))dlsym(plugin, "plugin_version");
    printf("libunwind %d\n", version());
    return 0;
}
