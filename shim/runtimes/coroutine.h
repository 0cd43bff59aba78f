// A search for the host's suspended coroutines: work that waits, and is on no thread's stack. It
// runs on the server thread. A runtime fills in a `coroutine` for each and gives it to `visit`.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/memory/arena.h"
#include "shim/process/frame_ring.h"
#include "shim/process/peek.h"

// Whatever is not known is 0.
struct coroutine {
    uintptr_t id;      // its address
    uintptr_t parent;  // the id of one that waits for it, whose frames follow its own
    uintptr_t awaited; // the id of the only one that it waits for
    uintptr_t thread;  // the pthread_t that would resume it
    uint64_t serial;   // an older one has a lower number
    uint32_t weight;   // in a sample: how many it stands for
    char name[64];     // in UTF-8
};

struct coroutine_search {
    // 0 asks for every coroutine. Otherwise this is a look of the wall profile, which must be
    // quick. It asks for a fair sample of about this many, in which a coroutine and all those that
    // it waits for count as one.
    uint32_t sample_size;
    uint64_t turn; // rises by one with each look, so that looks can take turns among coroutines

    int64_t deadline; // or 0; see coroutine_search_is_late

    struct arena *arena;    // lasts as long as the search
    struct peek peek;       // open whenever a runtime is called
    struct frame_ring ring; // for one coroutine's frames, leaf first

    // Takes the frames out of the ring, without yielding.
    void (*visit)(struct coroutine_search *search, const struct coroutine *coroutine);

    size_t unreadable; // how many were left out because they changed or failed a check
    size_t stopped;    // how many were left out because nothing in this process would resume them
    bool is_partial;   // an unknown number were not found
};

SERVER_ONLY static inline void coroutine_search_clear_ring(struct coroutine_search *search) {
    search->ring.next = 0;
    search->ring.has_wrapped = false;
}

// Lets the server's other tasks run. It makes a few system calls, so call it about once in a
// millisecond of work, and while the ring is empty: a frame's function may be reclaimed meanwhile.
SERVER_ONLY static inline void coroutine_search_pace(struct coroutine_search *search) {
    peek_close(&search->peek);
    search->arena->allocator.pace();
    peek_open(&search->peek);
}

// Sentences on waiting work that a search does not find.
enum { COROUTINE_CAVEATS_MAX = 5 };
struct coroutine_caveats {
    bool is_sample;   // they are for the wall profile
    struct peek peek; // open whenever a runtime is called
    const char *sentences[COROUTINE_CAVEATS_MAX];
    size_t count;
};

// `sentence` is a constant, or NULL for none.
SERVER_ONLY static inline void coroutine_caveats_add(struct coroutine_caveats *caveats,
                                                     const char *sentence) {
    if (sentence && caveats->count < COROUTINE_CAVEATS_MAX)
        caveats->sentences[caveats->count++] = sentence;
}

// True if it is time to stop, which makes the search partial. Ask after each pace.
SERVER_ONLY static inline bool coroutine_search_is_late(struct coroutine_search *search) {
    bool is_late = search->deadline && clock_now() > search->deadline;
    search->is_partial |= is_late;
    return is_late;
}
