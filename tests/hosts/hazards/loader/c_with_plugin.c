// A C program whose C++ runtime, or second view of malloc, arrives with a plugin.

#include "tests/hosts/hazards/hazard.h"

// BoringSSL, among others, frees through this if the process has it.
__attribute__((weak)) void sdallocx(void *block, size_t size, int flags);
__attribute__((weak)) void *mallocx(size_t size, int flags);

static void *plugin;

static void leave_through_destructors(void) {
    int destroyed = 0;
    hazard_join(hazard_spawn(hazard_find(plugin, "plugin_exit"), &destroyed));
    pthread_t thread = hazard_spawn(hazard_find(plugin, "plugin_await_cancel"), &destroyed);
    hazard_work_a_while();
    CHECK(pthread_cancel(thread) == 0 && hazard_join(thread) == PTHREAD_CANCELED);
    CHECK(destroyed == 2);
}

static void call_plugin(void) {
    ((hazard_step)hazard_find(plugin, hazard_arguments[1]))();
    hazard_work();
}

static void use_weak_extensions(void) {
    char *block = mallocx ? mallocx(100, 0) : malloc(100);
    CHECK(block);
    KEEP(memset(block, 1, 100));
    if (sdallocx)
        sdallocx(block, 100, 0);
    else
        free(block);
    hazard_work();
}

// The plugin binds straight to libc, so each side frees what the other allocated, unseen.
static void trade_blocks(void) {
    void *(*exchange)(void *, size_t) = hazard_find(plugin, "plugin_exchange");
    for (size_t size = 16; size < 100000; size *= 2) {
        free(exchange(malloc(size), size));
        free(realloc(exchange(NULL, size), 2 * size));
    }
    hazard_work();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    plugin = hazard_open(arguments[2], hazard_is("deepbind") ? RTLD_DEEPBIND : RTLD_LOCAL);
    hazard_repeat(hazard_is("destructors")     ? leave_through_destructors
                  : hazard_is("weak_sdallocx") ? use_weak_extensions
                  : hazard_is("deepbind")      ? trade_blocks
                                               : call_plugin);
    return hazard_end();
}
