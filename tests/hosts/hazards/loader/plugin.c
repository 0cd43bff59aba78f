// A library for hosts to load. Builds that differ in SIZE have the same layout but other frames.

#include <stdlib.h>

#include "tests/hosts/hazards/hazard.h"

#ifndef SIZE
#define SIZE 1111
#endif
#define PASTE(prefix, size) prefix##size
#define NAMED(prefix, size) PASTE(prefix, size)

static __thread char plugin_scratch[SIZE];

__attribute__((weak)) void host_on_plugin_load(void);

__attribute__((constructor)) static void plugin_load(void) {
    if (host_on_plugin_load)
        host_on_plugin_load();
}

FRAME static void NAMED(plugin_allocates_, SIZE)(hazard_step step) {
    char frame[SIZE];
    memset(frame, 0x5a, sizeof frame);
    KEEP(frame);
    void *block = malloc(SIZE);
    KEEP(block);
    step();
    free(block);
    KEEP(frame);
}

void plugin_call(hazard_step step) {
    plugin_scratch[SIZE - 1]++;
    KEEP(plugin_scratch);
    NAMED(plugin_allocates_, SIZE)(step);
    KEEP(0);
}

void *plugin_exchange(void *block, size_t size) {
    free(block);
    return malloc(size);
}

// Both depend on who the loader thinks is calling.
void *plugin_open(const char *name) {
    void *library = dlopen(name, RTLD_NOW);
    KEEP(library);
    return library;
}

void *plugin_next(const char *name) {
    void *symbol = dlsym(RTLD_NEXT, name);
    KEEP(symbol);
    return symbol;
}
