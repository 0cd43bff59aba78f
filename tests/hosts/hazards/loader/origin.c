// Has a library ask the loader things whose answers depend on who is asking.

#include <sys/stat.h>

#include "tests/hosts/hazards/hazard.h"

static void *plugin;

static void ask_through_plugin(void) {
    void *(*open_there)(const char *) = hazard_find(plugin, "plugin_open");
    void *(*next_there)(const char *) = hazard_find(plugin, "plugin_next");
    void *by_run_path = open_there("sibling.so"), *by_origin = open_there("$ORIGIN/sibling.so");
    CHECK(by_run_path && by_run_path == by_origin);
    CHECK(dlclose(by_run_path) == 0 && dlclose(by_origin) == 0);
    CHECK(next_there("getppid") == (void *)getppid && !next_there("plugin_call"));

    // That failure's message waits for us, whatever happens meanwhile.
    hazard_work_a_while();
    CHECK(usleep(1) == 0);
    const char *message = dlerror();
    CHECK(message && strstr(message, "plugin_call") && !dlerror());
}

int main(int count, char **arguments) {
    CHECK(!dlerror());
    mkdir("private", 0755);
    hazard_copy_file(arguments[1], "private/first.so");
    hazard_copy_file(arguments[1], "private/sibling.so");
    hazard_begin(count, arguments);
    plugin = hazard_open("private/first.so", RTLD_GLOBAL);
    hazard_repeat(ask_through_plugin);
    return hazard_end();
}
