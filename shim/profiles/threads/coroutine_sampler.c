#include "shim/profiles/threads/coroutine_sampler.h"

#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/profiles/threads/all_coroutines.h"
#include "shim/runtimes/runtimes.h"
#include "shim/stack/capture.h"

#include <string.h>

// How many coroutines a look reads, and how much longer than a look the pause after it must be. The
// time in hand lets it follow a short burst of coroutines without a pause.
static const struct pace {
    uint32_t sample_size;
    int64_t pause_factor, time_in_hand;
} ASKED = {128, 20, SECOND / 4}, BACKGROUND = {24, 2500, 30 * SECOND};

struct look {
    struct coroutine_search search;
    struct coroutine_sampler *sampler;
    const struct thread *last_thread;
};

// Takes over the hold on the stack. The last place is for all that find no other.
static void add_pick(struct coroutine_sampler *sampler, struct coroutine_pick added) {
    struct coroutine_pick *pick = sampler->picks, *end = pick + sampler->count;
    while (pick < end && (pick->stack != added.stack || pick->thread != added.thread))
        pick++;
    if (pick == end && sampler->count < COROUTINE_SAMPLER_MAX_PICKS - 1) {
        sampler->picks[sampler->count++] = added;
        return;
    }
    if (pick == end) {
        sampler->count = COROUTINE_SAMPLER_MAX_PICKS;
        pick = &sampler->picks[COROUTINE_SAMPLER_MAX_PICKS - 1];
    }
    pick->weight += added.weight;
    stacks_release(added.stack);
}

SERVER_ONLY static void visit(struct coroutine_search *search, const struct coroutine *coroutine) {
    struct look *look = (struct look *)search;
    look->last_thread = all_coroutines_thread_of(coroutine, look->last_thread);
    add_pick(look->sampler, (struct coroutine_pick){all_coroutines_take_stack(search),
                                                    coroutine->weight, look->last_thread});
}

static bool has_debugger(void) {
    char status[512];
    return file_read_text(file_of_thread("status").path, status, sizeof status) &&
           strstr(status, "\nTracerPid:") && !strstr(status, "\nTracerPid:\t0\n");
}

void coroutine_sampler_look(struct coroutine_sampler *sampler) {
    const struct pace *pace = sampler->is_background ? &BACKGROUND : &ASKED;
    int64_t now = clock_now();
    sampler->is_stale = sampler->paid_until > now + pace->time_in_hand;
    if (sampler->is_stale)
        return;
    int64_t cpu_before = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    sampler->has_found_any |= sampler->count > 0;
    coroutine_sampler_clear(sampler);
    // A read that races with the host may fault, and a debugger would stop at that.
    if (sampler->is_background && sampler->has_found_any && has_debugger())
        return;
    sampler->turn = sampler->turn ? sampler->turn + 1 : local_random() / 2;
    struct arena arena;
    arena_start(&arena);
    struct look look = {
        {pace->sample_size, sampler->turn, .arena = &arena, .visit = visit}, sampler, NULL};
    runtimes_find_coroutines(&look.search);
    arena_release(&arena);
    if (look.search.unreadable)
        add_pick(sampler, (struct coroutine_pick){capture_made_up(FRAME_NO_STACK),
                                                  (uint32_t)look.search.unreadable, NULL});
    int64_t cost = clock_cpu(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    sampler->paid_until =
        (sampler->paid_until > now ? sampler->paid_until : now) + cost * pace->pause_factor;
}

void coroutine_sampler_clear(struct coroutine_sampler *sampler) {
    for (; sampler->count; sampler->picks[sampler->count] = (struct coroutine_pick){0})
        stacks_release(sampler->picks[--sampler->count].stack);
}
