#include "shim/report/thread_dump.h"

#include "encoder/dump.h"
#include "shim/base/clock.h"
#include "shim/profiles/roll_call.h"
#include "shim/report/builder.h"
#include "shim/symbols/symbols.h"

#include <string.h>

// Many threads wait for one lock, and they were often created one after another.
struct lock_name {
    uintptr_t address;
    const char *name;
};

static const char *name_lock(struct arena *arena, uintptr_t address, struct lock_name *last) {
    if (address != last->address) {
        const struct module *module = modules_look_up(address);
        *last = (struct lock_name){address,
                                   module ? symbols_name_variable(arena, module, address) : NULL};
    }
    return last->name;
}

// The C++ library creates every std::thread, so its own frame would tell nothing.
static const struct profile_location *find_creator(const struct builder *builder,
                                                   const struct tally_stack *stack) {
    const struct profile_location *first = builder_location(builder, stack->frames[0]);
    bool is_library = first && first->line_count && stack->depth > 1 &&
                      strstr(first->lines[0].name, "std::thread::_M_start_thread");
    return is_library ? builder_location(builder, stack->frames[1]) : first;
}

static void dump_thread(const struct builder *builder, const struct roll_call_entry *entry,
                        struct lock_name *last_lock, struct buffer *out) {
    const struct glimpse *glimpse = &entry->glimpse;
    struct profile_location frames[FRAME_MOST];
    struct dump_thread thread = {
        .id = (uint64_t)entry->id,
        .name = glimpse->name,
        .state = glimpse->is_running && !entry->is_answered ? "runnable"
                                                            : wait_names[glimpse->kind].state,
        .object = glimpse->kind == WAIT_JOIN ? 0 : glimpse->object,
        .holder = glimpse->holder > 0 ? (uint64_t)glimpse->holder : 0,
        .is_deadlocked = entry->is_deadlocked,
        .minutes = glimpse->since ? (clock_now() - glimpse->since) / MINUTE : 0,
        .frames = frames,
        .created_by = entry->creator_stack ? find_creator(builder, entry->creator_stack) : NULL,
        .creator = (uint64_t)entry->creator,
    };
    if (glimpse->kind == WAIT_JOIN) {
        thread.detail =
            thread.holder ? arena_format(builder->arena, "joining %d", glimpse->holder) : "joining";
        thread.holder = 0;
    }
    if (thread.object)
        thread.object_name = name_lock(builder->arena, thread.object, last_lock);
    for (size_t i = 0; i < glimpse->depth; i++) {
        const struct profile_location *location = builder_location(builder, glimpse->frames[i]);
        if (location)
            frames[thread.depth++] = *location;
    }
    dump_write(out, &thread);
}

void thread_dump_write(struct arena *arena, struct buffer *out) {
    struct roll_call roll = roll_call_take(arena);
    struct builder builder = {
        .arena = arena,
        .profile = profile_create(&arena->allocator, report_find("goroutine")->shape)};
    if (!builder.profile)
        return;
    for (const struct roll_call_entry *entry = roll.entries; entry < roll.entries + roll.count;
         entry++) {
        const struct tally_stack *creator = entry->creator_stack;
        builder_note_frames(&builder, entry->glimpse.frames, entry->glimpse.depth);
        if (creator)
            builder_note_frames(&builder, creator->frames, creator->depth > 1 ? 2 : 1);
    }
    builder_name_frames(&builder);
    struct lock_name last_lock = {0};
    for (size_t i = 0; i < roll.count; i++) {
        dump_thread(&builder, &roll.entries[i], &last_lock, out);
        arena->allocator.pace();
    }
}
