// The suspended coroutines in a wall profile: a sample of them, which is taken again at each look
// unless that would cost too much.
#pragma once

#include "shim/process/threads/thread.h"
#include "shim/stack/stacks.h"

enum { COROUTINE_SAMPLER_MAX_PICKS = 256 };

// Start it as zeros, but for `is_background`.
struct coroutine_sampler {
    bool is_background; // nobody is asking, so it takes a far smaller share of a processor

    // Until the next look, each nanosecond counts `weight` times for each of these.
    struct coroutine_pick {
        stack_id stack; // held
        uint32_t weight;
        const struct thread *thread; // that would resume them, or NULL; it may have ended since
    } picks[COROUTINE_SAMPLER_MAX_PICKS];
    size_t count;
    bool is_stale; // the last look was passed over, so another is needed even if nothing runs

    bool has_found_any;
    uint64_t turn;
    int64_t paid_until; // when its share will have covered the looks so far
};

// Brings the picks up to date, or leaves them if it is over its share. It may yield.
SERVER_ONLY void coroutine_sampler_look(struct coroutine_sampler *sampler);

// Releases the picks.
SERVER_ONLY void coroutine_sampler_clear(struct coroutine_sampler *sampler);
