#include "shim/report/thread_dump.h"

#include "encoder/dump.h"
#include "shim/base/clock.h"
#include "shim/profiles/threads/all_coroutines.h"
#include "shim/profiles/threads/all_threads.h"
#include "shim/report/builder.h"
#include "shim/support/sort.h"
#include "shim/symbols/symbols.h"

#include <string.h>

// For coroutines. A process that is dying waits only so long for its dump, and less after a crash.
#define SEARCH_TIME (8 * SECOND)
#define CRASH_SEARCH_TIME SECOND

// Many threads wait for one lock, and they were often created one after another.
struct lock_name {
    uintptr_t address;
    const char *name;
};

static const char *name_lock(struct arena *arena, uintptr_t address, struct lock_name *last) {
    if (address != last->address) {
        const struct module *module = modules_look_up(arena, address);
        *last = (struct lock_name){address,
                                   module ? symbols_name_variable(arena, module, address) : NULL};
    }
    return last->name;
}

// The C++ library creates every std::thread, so its own frame would tell nothing.
enum { CREATOR_DEPTH = 2 };

static const struct profile_location *find_creator(struct builder *builder, stack_id stack) {
    size_t depth = stack ? builder_locate(builder, stack, CREATOR_DEPTH) : 0;
    if (depth == 0)
        return NULL;
    const struct profile_location *first = builder_location_at(builder, 0);
    bool is_library = depth > 1 && first->line_count &&
                      strstr(first->lines[0].name, "std::thread::_M_start_thread");
    return builder_location_at(builder, is_library);
}

struct dump {
    struct arena *arena;
    struct builder builder;
    struct lock_name last_lock;
    struct profile_location *frames; // space for one stack
};

static void write_with_stack(struct dump *dump, struct dump_thread *thread, stack_id stack,
                             struct buffer *out) {
    thread->frames = dump->frames;
    thread->depth = builder_locate(&dump->builder, stack, frame_max_depth());
    for (size_t i = 0; i < thread->depth; i++)
        dump->frames[i] = *builder_location_at(&dump->builder, i);
    dump_write(out, thread);
}

static void dump_thread(struct dump *dump, const struct all_threads_entry *entry,
                        struct buffer *out) {
    struct builder *builder = &dump->builder;
    const struct thread_snapshot *snapshot = &entry->snapshot;
    struct dump_thread thread = {
        .id = (uint64_t)entry->id,
        .name = snapshot->name,
        .state = snapshot->is_running && !entry->is_answered ? "runnable"
                                                             : wait_names[snapshot->kind].state,
        .object = snapshot->kind == WAIT_JOIN ? 0 : snapshot->object,
        .holder = snapshot->holder > 0 ? (uint64_t)snapshot->holder : 0,
        .is_deadlocked = entry->is_deadlocked,
        .minutes = snapshot->since ? (clock_now() - snapshot->since) / MINUTE : 0,
        .created_by = find_creator(builder, entry->creator_stack),
        .creator = (uint64_t)entry->creator,
    };
    if (snapshot->kind == WAIT_JOIN) {
        thread.detail =
            thread.holder ? arena_format(dump->arena, "joining %d", snapshot->holder) : "joining";
        thread.holder = 0;
    }
    if (thread.object)
        thread.object_name = name_lock(dump->arena, thread.object, &dump->last_lock);
    write_with_stack(dump, &thread, snapshot->stack, out);
}

// Says who waits for whom, and where it would run.
static const char *describe_coroutine(struct arena *arena, const struct all_coroutines *all,
                                      const struct all_coroutines_entry *entry) {
    const struct coroutine *coroutine = &entry->coroutine;
    const uint32_t *children = table_find(&all->children, coroutine->id);
    struct buffer text = {.allocator = &arena->allocator};
    if (entry->thread)
        buffer_format(&text, " in thread %d", entry->thread);
    if (coroutine->awaited)
        buffer_format(&text, " awaiting %lu", coroutine->awaited);
    else if (children)
        buffer_format(&text, " awaiting %u task%s", *children, *children == 1 ? "" : "s");
    if (coroutine->parent)
        buffer_format(&text, " awaited by %lu", coroutine->parent);
    if (!all->each.count && entry->alike > 1)
        buffer_format(&text, " and %u more alike", entry->alike - 1);
    return text.size ? text.bytes + 1 : NULL;
}

static int rarest_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct all_coroutines_entry *first = left, *second = right;
    int order = SORT_ORDER(first->alike, second->alike);
    order = order ? order : SORT_ORDER(first->stack, second->stack);
    return order ? order : SORT_ORDER(first->coroutine.serial, second->coroutine.serial);
}

// The one that hangs is seldom like the others, so the rarest stacks come first.
static void dump_coroutines(struct dump *dump, int64_t deadline, struct buffer *out) {
    struct arena *arena = dump->arena;
    struct all_coroutines *all = all_coroutines_take(arena, deadline);
    if (!all)
        return;
    struct all_coroutines_list list = all->each.count ? all->each : all->groups;
    sort(&arena->allocator, list.entries, list.count, sizeof *list.entries, rarest_first, NULL);
    size_t shown = list.count < ALL_COROUTINES_MAX_LISTED ? list.count : ALL_COROUTINES_MAX_LISTED;
    // Past the limit, the most common stacks are kept too, since they have most of the coroutines.
    size_t rare = shown - shown / 4, omitted = 0;
    for (size_t i = rare; i < rare + list.count - shown; i++)
        omitted += list.entries[i].alike;
    for (size_t i = 0; i < shown; i++) {
        builder_note(&dump->builder, list.entries[i < rare ? i : i + list.count - shown].stack,
                     frame_max_depth());
        if (builder_is_full(&dump->builder) || i + 1 == shown)
            builder_name(&dump->builder);
    }
    for (size_t i = 0; i < shown && buffer_flush(out); i++) {
        const struct all_coroutines_entry *entry =
            &list.entries[i < rare ? i : i + list.count - shown];
        struct dump_thread thread = {.id = entry->coroutine.id,
                                     .name = entry->coroutine.name,
                                     .state = "await",
                                     .detail = describe_coroutine(arena, all, entry)};
        write_with_stack(dump, &thread, entry->stack, out);
    }
    if (omitted)
        dump_write_note(out, arena_format(arena,
                                          "%zu suspended tasks with %zu other stacks are left "
                                          "out; debug=1 has them.",
                                          omitted, list.count - shown));
    for (const char **note = all->notes; *note; note++)
        dump_write_note(out, *note);
}

static int deadlocked_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct all_threads_entry *first = left, *second = right;
    int order = SORT_ORDER(second->is_deadlocked, first->is_deadlocked);
    return order ? order : SORT_ORDER(first->id, second->id);
}

// The entry takes a hold of its own on the stack.
static void put_first(const struct all_threads *all, const struct thread_dump_first *first) {
    for (size_t i = 0; i < all->count; i++) {
        struct all_threads_entry entry = all->entries[i];
        if (entry.id != first->id)
            continue;
        stacks_hold(first->stack);
        stacks_release(entry.snapshot.stack);
        entry.snapshot.stack = first->stack;
        entry.snapshot.kind = WAIT_NONE;
        entry.is_answered = true;
        memmove(all->entries + 1, all->entries, i * sizeof entry);
        all->entries[0] = entry;
    }
}

void thread_dump_write(struct arena *arena, struct buffer *out,
                       const struct thread_dump_first *first) {
    static const struct profile_shape no_columns;
    struct all_threads all = all_threads_take(arena);
    sort(&arena->allocator, all.entries, all.count, sizeof *all.entries, deadlocked_first, NULL);
    if (first)
        put_first(&all, first);
    struct dump dump = {arena,
                        .frames = ARENA_NEW(arena, struct profile_location, frame_max_depth())};
    struct builder *builder = &dump.builder;
    if (!dump.frames ||
        !builder_start(builder, arena, profile_create(&arena->allocator, &no_columns)))
        return;
    for (size_t i = 0; i < all.count; i++) {
        builder_note(builder, all.entries[i].snapshot.stack, frame_max_depth());
        builder_note(builder, all.entries[i].creator_stack, CREATOR_DEPTH);
        if (builder_is_full(builder) || i + 1 == all.count)
            builder_name(builder);
    }
    for (size_t i = 0; i < all.count && buffer_flush(out); i++) {
        dump_thread(&dump, &all.entries[i], out);
        arena->allocator.pace();
    }
    dump_coroutines(&dump, clock_now() + (first ? CRASH_SEARCH_TIME : SEARCH_TIME), out);
}
