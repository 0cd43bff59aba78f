#include "shim/profiles/threads/all_coroutines.h"

#include "shim/runtimes/runtimes.h"
#include "shim/stack/capture.h"

// These bound the memory, at about 6 MiB. Further groups are added up as FRAME_OTHER_STACKS.
enum { MAX_GROUPS = 1 << 14, MAX_PARENTS = 1 << 17 };

struct census {
    struct coroutine_search search;
    struct all_coroutines all;
    struct table numbers; // of the groups, from 1, by stack and thread
    const struct thread *last_thread;
    size_t frame_count;
};

stack_id all_coroutines_take_stack(struct coroutine_search *search) {
    size_t depth = frame_ring_finish(&search->ring);
    coroutine_search_clear_ring(search);
    return depth ? stacks_intern(search->ring.frames, depth) : capture_made_up(FRAME_NO_STACK);
}

static bool would_resume(const struct thread *thread, const struct coroutine *coroutine) {
    return thread->state >= THREAD_STARTED && (uintptr_t)thread->handle == coroutine->thread;
}

const struct thread *all_coroutines_thread_of(const struct coroutine *coroutine,
                                              const struct thread *guess) {
    if (guess && would_resume(guess, coroutine))
        return guess;
    const struct thread *thread = coroutine->thread ? threads_first() : NULL;
    while (thread && !would_resume(thread, coroutine))
        thread = thread->next;
    return thread;
}

static bool append(struct arena *arena, struct all_coroutines_list *list,
                   const struct all_coroutines_entry *entry) {
    if (!allocator_reserve(&arena->allocator, &list->entries, &list->capacity, list->count + 1,
                           sizeof *entry))
        return false;
    list->entries[list->count++] = *entry;
    return true;
}

static uint64_t group_key(const struct all_coroutines_entry *entry) {
    return (uint64_t)entry->thread << 32 | entry->stack;
}

// Takes over the hold on the entry's stack. False if there is no memory.
static bool add_to_group(struct census *census, struct all_coroutines_entry *entry) {
    struct all_coroutines_list *groups = &census->all.groups;
    if (groups->count >= MAX_GROUPS && !table_find(&census->numbers, group_key(entry))) {
        stacks_release(entry->stack);
        entry->stack = capture_made_up(FRAME_OTHER_STACKS);
    }
    uint32_t *number = table_put(&census->numbers, group_key(entry));
    if (number && !*number && append(census->search.arena, groups, entry)) {
        *number = (uint32_t)groups->count;
        return true;
    }
    stacks_release(entry->stack);
    if (!number || !*number)
        return false;
    struct all_coroutines_entry *group = &groups->entries[*number - 1];
    group->alike++;
    if (entry->coroutine.serial < group->coroutine.serial)
        group->coroutine = entry->coroutine;
    return true;
}

SERVER_ONLY static void visit(struct coroutine_search *search, const struct coroutine *coroutine) {
    struct census *census = (struct census *)search;
    struct all_coroutines *all = &census->all;
    census->last_thread = all_coroutines_thread_of(coroutine, census->last_thread);
    census->frame_count += search->ring.has_wrapped ? search->ring.capacity : search->ring.next;
    struct all_coroutines_entry entry = {*coroutine, all_coroutines_take_stack(search),
                                         census->last_thread ? census->last_thread->id : 0, 1};
    if (!add_to_group(census, &entry))
        return;
    if (all->total++ < ALL_COROUTINES_MAX_LISTED)
        append(search->arena, &all->each, &entry);
    if (!coroutine->parent)
        return;
    uint32_t *children = all->children.count < MAX_PARENTS
                             ? table_put(&all->children, coroutine->parent)
                             : table_find(&all->children, coroutine->parent);
    if (children)
        ++*children;
}

static void release_stacks(void *argument) {
    const struct all_coroutines_list *groups = argument;
    for (size_t i = 0; i < groups->count; i++)
        stacks_release(groups->entries[i].stack);
}

static void add_notes(const struct coroutine_search *search, const char **note) {
    if (search->unreadable)
        *note++ = arena_format(
            search->arena, "Suspended tasks left out because they changed as they were read: %zu.",
            search->unreadable);
    if (search->stopped)
        *note++ = arena_format(search->arena,
                               "Suspended tasks left out because their event loop is not running "
                               "in this process: %zu.",
                               search->stopped);
    if (search->is_partial)
        *note++ = "Some suspended tasks may be missing: not all could be listed.";
    struct coroutine_caveats caveats = runtimes_coroutine_caveats(false);
    for (size_t i = 0; i < caveats.count; i++)
        *note++ = caveats.sentences[i];
}

struct all_coroutines *all_coroutines_take(struct arena *arena, int64_t deadline) {
    struct census *census = ARENA_NEW(arena, struct census, 1);
    if (!census || !arena_on_release(arena, release_stacks, &census->all.groups))
        return NULL;
    struct all_coroutines *all = &census->all;
    _Static_assert(3 + COROUTINE_CAVEATS_MAX < COUNT_OF(all->notes),
                   "there must be space for each note");
    census->numbers.allocator = all->children.allocator = &arena->allocator;
    census->search =
        (struct coroutine_search){.deadline = deadline, .arena = arena, .visit = visit};
    runtimes_find_coroutines(&census->search);
    add_notes(&census->search, all->notes);
    if (all->total > ALL_COROUTINES_MAX_LISTED ||
        census->frame_count > ALL_COROUTINES_MAX_LISTED_FRAMES)
        all->each.count = 0;
    for (size_t i = 0; i < all->each.count; i++) {
        struct all_coroutines_entry *entry = &all->each.entries[i];
        entry->alike =
            all->groups.entries[*table_find(&census->numbers, group_key(entry)) - 1].alike;
    }
    return all;
}
