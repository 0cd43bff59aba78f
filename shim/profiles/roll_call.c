#include "shim/profiles/roll_call.h"

#include "encoder/support/sort.h"
#include "shim/base/task.h"
#include "shim/profiles/sampler.h"
#include "shim/stack/capture.h"

// A running thread answers at its next tick. One that is waiting for a processor takes longer.
#define PATIENCE (500 * MILLISECOND)
#define RETRY MILLISECOND

static int by_id(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct roll_call_entry *)left)->id,
                      ((const struct roll_call_entry *)right)->id);
}

static uint64_t id_at(const void *entries, size_t place) {
    return (uint64_t)((const struct roll_call_entry *)entries)[place].id;
}

static struct roll_call_entry *find(const struct roll_call *roll, pid_t id) {
    size_t place = sort_first_from(roll->entries, roll->count, (uint64_t)id, id_at);
    return place < roll->count && roll->entries[place].id == id ? &roll->entries[place] : NULL;
}

static void ask(struct roll_call_entry *entry, bool may_sample) {
    struct thread *thread = entry->thread;
    struct thread_sample sample;
    unsigned serial = sampler_read(thread, &sample);
    if (serial && serial != entry->serial && entry->glimpse.is_running) {
        entry->glimpse.stack = sample.stack;
        entry->is_answered = true;
    } else {
        entry->serial = thread->sample_serial & ~1U;
        glimpse_take(thread, &entry->glimpse);
        entry->is_answered = !entry->glimpse.is_running || (may_sample && !sampler_ask(thread));
    }
    // A thread is asked again only if it has no stack yet.
    stacks_hold(entry->glimpse.stack);
}

// Returns how many have not answered yet.
static size_t ask_all(const struct roll_call *roll, bool may_sample) {
    size_t waiting = 0;
    for (struct roll_call_entry *entry = roll->entries; entry < roll->entries + roll->count;
         entry++) {
        if (entry->is_answered || entry->is_gone)
            continue;
        bool is_pinned = threads_pin(entry->thread);
        entry->is_gone = !is_pinned || entry->thread->generation != entry->generation;
        if (!entry->is_gone)
            ask(entry, may_sample);
        if (is_pinned)
            threads_unpin(entry->thread);
        waiting += !entry->is_gone && !entry->is_answered;
        task_pace();
    }
    return waiting;
}

static struct roll_call_entry *awaited_by(const struct roll_call *roll,
                                          const struct roll_call_entry *entry) {
    return entry->glimpse.is_timed ? NULL : find(roll, entry->glimpse.holder);
}

// The threads were seen at different moments, so a cycle counts only if each is still in its wait.
static bool is_unmoved(const struct roll_call_entry *entry) {
    if (!threads_pin(entry->thread))
        return false;
    struct glimpse again;
    glimpse_take(entry->thread, &again);
    threads_unpin(entry->thread);
    return again.object == entry->glimpse.object && again.holder == entry->glimpse.holder &&
           again.since == entry->glimpse.since;
}

// Each thread waits for one other at most, so a walk that meets its own trail has found a cycle.
static void find_deadlocks(const struct roll_call *roll) {
    for (size_t visit = 1; visit <= roll->count; visit++) {
        struct roll_call_entry *entry = &roll->entries[visit - 1];
        for (; entry && entry->visit == 0; entry = awaited_by(roll, entry))
            entry->visit = visit;
        if (!entry || entry->visit != visit)
            continue;
        bool is_real = is_unmoved(entry);
        for (const struct roll_call_entry *next = awaited_by(roll, entry); next != entry;
             next = awaited_by(roll, next))
            is_real = is_real && is_unmoved(next);
        for (; is_real && !entry->is_deadlocked; entry = awaited_by(roll, entry))
            entry->is_deadlocked = true;
    }
}

static void list_threads(struct arena *arena, struct roll_call *roll) {
    size_t capacity = 0;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (!allocator_reserve(&arena->allocator, &roll->entries, &capacity, roll->count + 1,
                               sizeof *roll->entries) ||
            !threads_pin(thread))
            continue;
        struct roll_call_entry *entry = &roll->entries[roll->count++];
        entry->thread = thread;
        entry->generation = thread->generation;
        entry->id = thread->id;
        entry->creator = thread->creator;
        entry->creator_stack = thread->creator_stack;
        stacks_hold(entry->creator_stack);
        threads_unpin(thread);
    }
}

static void release_entry(const struct roll_call_entry *entry) {
    stacks_release(entry->glimpse.stack);
    stacks_release(entry->creator_stack);
}

static void release_entries(void *argument) {
    const struct roll_call *roll = argument;
    for (size_t i = 0; i < roll->count; i++)
        release_entry(&roll->entries[i]);
}

struct roll_call roll_call_take(struct arena *arena) {
    struct roll_call *held = ARENA_NEW(arena, struct roll_call, 1);
    if (!held || !arena_on_release(arena, release_entries, held))
        return (struct roll_call){0};
    struct roll_call roll = {.is_complete = sampler_take_census()};
    list_threads(arena, &roll);
    if (ask_all(&roll, false) > 0) {
        int64_t deadline = clock_now() + PATIENCE;
        struct cpu_recording *samples = sampler_begin(NULL, SECOND, deadline, false);
        while (samples && ask_all(&roll, true) > 0 && clock_now() < deadline)
            task_pause(clock_now() + RETRY);
        sampler_end(samples);
    }
    size_t kept = 0;
    for (struct roll_call_entry *entry = roll.entries; entry < roll.entries + roll.count; entry++) {
        if (!entry->glimpse.stack && entry->glimpse.is_running)
            entry->glimpse.stack = capture_made_up(FRAME_NO_STACK);
        if (entry->is_gone)
            release_entry(entry);
        else
            roll.entries[kept++] = *entry;
    }
    roll.count = kept;
    *held = roll;
    sort(&arena->allocator, roll.entries, roll.count, sizeof *roll.entries, by_id, NULL);
    find_deadlocks(&roll);
    return roll;
}
