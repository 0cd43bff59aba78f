// Runs a plugin that was opened and bound before any preloaded library's constructor:
// `early_plugin VARIANT PLUGIN`. What the plugin needs is not in the global scope.

#include "tests/hosts/hazards/hazard.h"

extern int (*plugin_main)(int count, char **arguments);

#ifdef LINKED_LIBRARY
int (*plugin_main)(int count, char **arguments);

__attribute__((constructor)) static void open_early(int count, char **arguments) {
    CHECK(count == 3);
    void *plugin = dlopen(arguments[2], RTLD_NOW);
    CHECK(plugin && (plugin_main = dlsym(plugin, "main")));
    void (*prepare)(void) = dlsym(plugin, "prepare_early");
    CHECK(prepare);
    prepare();
}
#else
int main(int count, char **arguments) {
    return plugin_main(count, arguments);
}
#endif
