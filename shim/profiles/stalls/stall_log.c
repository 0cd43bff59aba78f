#include "shim/profiles/stalls/stall_log.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/memory/arena.h"

#include <string.h>

static SERVER_STATE struct arena arena;
static SERVER_STATE struct stall *stalls;
static SERVER_STATE size_t stall_count, capacity;

static struct stall *find(const struct stall *stall) {
    for (struct stall *known = stalls; known < stalls + stall_count; known++)
        if (known->began == stall->began && known->kind == stall->kind &&
            known->thread == stall->thread && known->lock == stall->lock)
            return known;
    return NULL;
}

static void take_out(struct stall *stall) {
    stacks_release(stall->stack);
    memmove(stall, stall + 1, (size_t)(stalls + --stall_count - stall) * sizeof *stall);
}

static int64_t age_of(const struct stall *stall, int64_t now) {
    return stall->is_ongoing ? 0 : now - stall->began - stall->length;
}

static void make_room(void) {
    int64_t now = clock_now();
    struct stall *least = stalls;
    for (struct stall *stall = stalls; stall < stalls + stall_count; stall++)
        if ((double)stall->length * (double)(age_of(least, now) + SECOND) <
            (double)least->length * (double)(age_of(stall, now) + SECOND))
            least = stall;
    take_out(least);
}

void stall_log_put(const struct stall *stall) {
    if (!arena.allocator.grow)
        arena_start(&arena);
    stacks_hold(stall->stack);
    stall_log_remove(stall);
    if (stall_count == STALL_LOG_SIZE)
        make_room();
    if (!allocator_reserve(&arena.allocator, &stalls, &capacity, stall_count + 1, sizeof *stalls))
        return stacks_release(stall->stack);
    size_t place = stall_count++;
    for (; place > 0 && stalls[place - 1].began > stall->began; place--)
        stalls[place] = stalls[place - 1];
    stalls[place] = *stall;
}

void stall_log_remove(const struct stall *stall) {
    struct stall *known = find(stall);
    if (known)
        take_out(known);
}

void stall_log_name(const struct stall *stall) {
    struct stall *known = find(stall);
    if (known && known->stack == stall->stack)
        memcpy(known->function, stall->function, sizeof stall->function);
}

int64_t stall_log_reach(void) {
    return settings.history ? settings.history : 60 * MINUTE;
}

const struct stall *stall_log_get(size_t *count) {
    int64_t now = clock_now(), reach = stall_log_reach();
    for (size_t i = stall_count; i-- > 0;)
        if (age_of(&stalls[i], now) > reach)
            take_out(&stalls[i]);
    *count = stall_count;
    return stalls;
}
