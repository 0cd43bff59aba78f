// Leaks from `inlined`, in a static function, under `plugin_leak`. Builds that give that function
// different names have the same layout.
#include <stdlib.h>

#ifndef HIDDEN
#define HIDDEN hidden_first
#endif

#define TEXT(name) #name
#define NAME(name) TEXT(name)

void *plugin_leak(void);

static inline __attribute__((always_inline)) void *inlined(void) {
    void *volatile block = malloc(64 << 20); // the leak
    return block;
}

static __attribute__((noinline)) void *HIDDEN(void) {
    volatile char mark = NAME(HIDDEN)[sizeof "hidden"];
    (void)mark;
    return inlined();
}

void *plugin_leak(void) {
    void *volatile block = HIDDEN();
    return block;
}
