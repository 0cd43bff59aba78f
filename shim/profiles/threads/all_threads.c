#include "shim/profiles/threads/all_threads.h"

#include "shim/base/io/task.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/threads/observer.h"
#include "shim/stack/capture.h"
#include "shim/support/sort.h"

// A running thread answers at its next tick. One that is waiting for a processor takes longer.
#define TIMEOUT (500 * MILLISECOND)
#define RETRY MILLISECOND

static int by_id(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct all_threads_entry *)left)->id,
                      ((const struct all_threads_entry *)right)->id);
}

static uint64_t id_at(const void *entries, size_t index) {
    return (uint64_t)((const struct all_threads_entry *)entries)[index].id;
}

struct all_threads_entry *all_threads_find(const struct all_threads *all, pid_t id) {
    size_t index = sort_first_from(all->entries, all->count, (uint64_t)id, id_at);
    return index < all->count && all->entries[index].id == id ? &all->entries[index] : NULL;
}

static void ask(struct all_threads_entry *entry, bool may_sample) {
    struct thread *thread = entry->thread;
    struct thread_sample sample;
    unsigned serial = sampler_read(thread, &sample);
    if (serial && serial != entry->serial && entry->snapshot.is_running) {
        entry->snapshot.stack = sample.stack;
        thread_snapshot_rename(thread, &entry->snapshot);
        entry->is_answered = true;
    } else {
        entry->serial = thread->sample_serial & ~1U;
        thread_snapshot_take(thread, &entry->snapshot);
        entry->is_answered = !entry->snapshot.is_running || (may_sample && !sampling_ask(thread));
    }
    // This leaks no earlier hold: a thread is asked again only if it had no stack.
    stacks_hold(entry->snapshot.stack);
}

// Returns how many have not answered yet.
static size_t ask_all(const struct all_threads *all, bool may_sample) {
    size_t waiting = 0;
    for (struct all_threads_entry *entry = all->entries; entry < all->entries + all->count;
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

static struct all_threads_entry *awaited_by(const struct all_threads *all,
                                            const struct all_threads_entry *entry) {
    return entry->snapshot.is_timed ? NULL : all_threads_find(all, entry->snapshot.holder);
}

// The threads were seen at different moments, so a cycle counts only if each is still in its wait.
static bool is_unmoved(const struct all_threads_entry *entry) {
    if (!threads_pin(entry->thread))
        return false;
    struct thread_snapshot again;
    thread_snapshot_take(entry->thread, &again);
    threads_unpin(entry->thread);
    return again.object == entry->snapshot.object && again.holder == entry->snapshot.holder &&
           again.since == entry->snapshot.since;
}

// Each thread waits for one other at most, so a walk that comes back to a thread it has visited has
// found a cycle.
static void find_deadlocks(const struct all_threads *all) {
    for (size_t visit = 1; visit <= all->count; visit++) {
        struct all_threads_entry *entry = &all->entries[visit - 1];
        for (; entry && entry->visit == 0; entry = awaited_by(all, entry))
            entry->visit = visit;
        if (!entry || entry->visit != visit)
            continue;
        bool is_real = is_unmoved(entry);
        for (const struct all_threads_entry *next = awaited_by(all, entry); next != entry;
             next = awaited_by(all, next))
            is_real = is_real && is_unmoved(next);
        for (; is_real && !entry->is_deadlocked; entry = awaited_by(all, entry))
            entry->is_deadlocked = true;
    }
}

// A thread that has been created may not have had a processor yet. Its record has no id until then.
static void await_new_threads(void) {
    int64_t deadline = clock_now() + TIMEOUT;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        for (unsigned generation = thread->generation;
             thread->state == THREAD_CHANGING && !thread->id && thread->generation == generation &&
             clock_now() < deadline;)
            task_pause(clock_now() + RETRY);
}

static void list_threads(struct arena *arena, struct all_threads *all) {
    size_t capacity = 0;
    for (struct thread *thread = NULL; (thread = observer_next(thread));) {
        if (!allocator_reserve(&arena->allocator, &all->entries, &capacity, all->count + 1,
                               sizeof *all->entries))
            continue;
        struct all_threads_entry *entry = &all->entries[all->count++];
        entry->thread = thread;
        entry->generation = thread->generation;
        entry->id = thread->id;
        entry->creator = thread->creator;
        entry->creator_stack = thread->creator_stack;
        stacks_hold(entry->creator_stack);
    }
}

static void release_entry(const struct all_threads_entry *entry) {
    stacks_release(entry->snapshot.stack);
    stacks_release(entry->creator_stack);
}

static void release_entries(void *argument) {
    const struct all_threads *all = argument;
    for (size_t i = 0; i < all->count; i++)
        release_entry(&all->entries[i]);
}

struct all_threads all_threads_take(struct arena *arena) {
    struct all_threads *held = ARENA_NEW(arena, struct all_threads, 1);
    if (!held || !arena_on_release(arena, release_entries, held))
        return (struct all_threads){0};
    struct all_threads all = {0};
    await_new_threads();
    sampling_scan_threads();
    list_threads(arena, &all);
    if (ask_all(&all, false) > 0) {
        int64_t deadline = clock_now() + TIMEOUT;
        struct sampler_recording *samples = sampling_begin(NULL, SECOND, SAMPLING_NOW);
        while (samples && ask_all(&all, true) > 0 && clock_now() < deadline)
            task_pause(clock_now() + RETRY);
        sampling_end(samples);
    }
    size_t kept = 0;
    for (struct all_threads_entry *entry = all.entries; entry < all.entries + all.count; entry++) {
        if (!entry->snapshot.stack && entry->snapshot.is_running)
            entry->snapshot.stack = capture_made_up(FRAME_NO_STACK);
        if (entry->is_gone)
            release_entry(entry);
        else
            all.entries[kept++] = *entry;
    }
    all.count = kept;
    *held = all;
    sort(&arena->allocator, all.entries, all.count, sizeof *all.entries, by_id, NULL);
    find_deadlocks(&all);
    return all;
}
