#include "shim/report/history/leaks.h"

void leaks_add(struct arena *arena, struct leaks *leaks, struct leak leak) {
    for (size_t i = 0; i < leaks->count; i++)
        if (leaks->items[i].stack == leak.stack)
            return;
    if (allocator_reserve(&arena->allocator, &leaks->items, &leaks->capacity, leaks->count + 1,
                          sizeof leak))
        leaks->items[leaks->count++] = leak;
}

struct leaks leaks_find(struct arena *arena) {
    struct leaks leaks = {0};
    survivors_find(arena, &leaks);
    trends_find(arena, &leaks, false);
    trends_find(arena, &leaks, true);
    return leaks;
}
