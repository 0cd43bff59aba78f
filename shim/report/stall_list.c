// A list is a head and a text of comments, and then for each stall its record and two texts.
// Each text ends in a NUL.
#include "shim/report/stall_list.h"

#include "encoder/dump.h"
#include "encoder/escape.h"
#include "shim/base/config/settings.h"
#include "shim/report/builder.h"
#include "shim/report/caveat_list.h"
#include "shim/report/history/timeline.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/library_frames.h"
#include "shim/report/waits/long_holds.h"
#include "shim/support/utf8.h"
#include "shim/symbols/lookup.h"

#include <stdio.h>
#include <string.h>

// No true time comes near this, and sums of such can't overflow.
#define LATEST (INT64_MAX / 8)

#define DEBUG_TIME_AT_EXIT (50 * MILLISECOND)

struct head {
    uint32_t count, is_full;
};

// How much a function's name tells. A script's says more than that of the extension that it calls.
enum rank { RANK_NONE, RANK_NAMELESS, RANK_LIBRARY, RANK_OWN, RANK_SCRIPT };

// Nameless code is called after its module and offset, and a made-up frame is in brackets.
static enum rank rank_of(const struct profile_location *location, const char *name, bool is_own) {
    if (strcmp(name, frame_made_up_name(FRAME_COLLECTOR)) == 0)
        return RANK_SCRIPT;
    if (*name == '[' || strstr(name, "+0x"))
        return RANK_NAMELESS;
    return !is_own ? RANK_LIBRARY : location->mapping ? RANK_OWN : RANK_SCRIPT;
}

// The innermost of those that tell most.
static const char *find_function(const struct builder *builder, size_t depth) {
    const char *found = frame_made_up_name(FRAME_NO_STACK);
    enum rank highest = RANK_NONE;
    for (size_t i = 0; i < depth; i++) {
        const struct profile_location *location = builder_location_at(builder, i);
        size_t first_own = library_frames_count(builder->profile, location);
        for (size_t line = 0; line < location->line_count; line++) {
            enum rank rank = rank_of(location, location->lines[line].name, line >= first_own);
            if (rank > highest) {
                highest = rank;
                found = location->lines[line].name;
            }
        }
    }
    return found;
}

// The log keeps the name, since the index asks again every few seconds.
static void name_stall(struct builder *builder, struct stall *stall, size_t depth) {
    int length =
        snprintf(stall->function, sizeof stall->function, "%s", find_function(builder, depth));
    if ((size_t)length >= sizeof stall->function)
        utf8_mark_cut(stall->function, sizeof stall->function);
    if (depth)
        stall_log_name(stall);
}

static void append_comments(struct buffer *out, struct profile *profile) {
    const struct report_kind *kind = kinds_find("stalls");
    kind->annotate(profile);
    if (settings.stall && !long_holds_threshold())
        profile_add_comment(profile, "Locks are not watched (%s is 0).",
                            settings.history ? "PPROF_MUTEX_FRACTION" : "PPROF_HISTORY");
    caveat_list_comment(profile, kind->topic);
    for (size_t i = 0; i < profile->comment_count; i++) {
        escape_line(out, profile->comments[i]);
        buffer_append_text(out, "\n");
    }
}

// Returns what is left of `space` for other stacks.
static int64_t append_stall(struct arena *arena, struct builder *builder, struct stall *stall,
                            int64_t space, struct buffer *out) {
    size_t depth = *stall->function ? 0 : builder_locate(builder, stall->stack, frame_max_depth());
    if (!*stall->function)
        name_stall(builder, stall, depth);
    const struct module *module =
        stall->kind == STALL_LOCK && space > 0 ? modules_look_up(arena, stall->lock) : NULL;
    const char *lock_name = module ? symbols_name_variable(arena, module, stall->lock) : NULL;
    buffer_append(out, stall, sizeof *stall);
    buffer_format(out, "%.200s%c", lock_name ? lock_name : "", '\0');
    size_t start = out->size;
    for (size_t i = 0; i < depth && space > 0; i++)
        dump_write_frame(out, builder_location_at(builder, i));
    space -= (int64_t)(out->size - start);
    if (space < 0)
        buffer_resize(out, start);
    buffer_append(out, "", 1);
    return space;
}

// Copies the wanted stalls, newest first, and holds their stacks. Those whose stacks are to be
// named get an empty `function`.
static struct stall *choose(struct arena *arena, const struct stall_list_request *request,
                            struct head *head) {
    size_t count;
    const struct stall *logged = stall_log_get(&count);
    struct stall *chosen = ARENA_NEW(arena, struct stall, count + 1);
    *head = (struct head){.is_full = count == STALL_LOG_SIZE};
    while (chosen && count-- > 0) {
        struct stall stall = logged[count];
        if (!stall_list_is_wanted(request, &stall))
            continue;
        stall.is_ongoing &= !request->is_exiting;
        if (request->stacks_size)
            *stall.function = '\0';
        stacks_hold(stall.stack);
        chosen[head->count++] = stall;
    }
    return chosen;
}

void stall_list_write(struct arena *arena, const struct stall_list_request *request,
                      struct buffer *out) {
    static const struct profile_shape no_columns;
    struct head head;
    struct builder builder;
    if (!builder_start(&builder, arena, profile_create(&arena->allocator, &no_columns)))
        return;
    builder.budget = (struct symbols_budget){
        request->is_exiting ? LOOKUP_DEBUG_TIME - DEBUG_TIME_AT_EXIT : 0, .is_last_batch = true};
    if (request->stacks_size)
        timeline_catch_up();
    struct stall *stalls = choose(arena, request, &head);
    for (size_t i = 0; i < head.count; i++) {
        if (!*stalls[i].function)
            builder_note(&builder, stalls[i].stack, frame_max_depth());
        if (builder_is_full(&builder) || i + 1 == head.count)
            builder_name(&builder);
    }
    buffer_append(out, &head, sizeof head);
    if (request->stacks_size && (head.count || !request->is_exiting))
        append_comments(out, builder.profile);
    buffer_append(out, "", 1);
    int64_t space = request->stacks_size;
    for (size_t i = 0; i < head.count; i++) {
        space = append_stall(arena, &builder, &stalls[i], space, out);
        stacks_release(stalls[i].stack);
        arena->allocator.pace();
    }
}

struct reader {
    const char *next, *end;
    bool has_failed;
};

static void read_bytes(struct reader *reader, void *into, size_t size) {
    if ((reader->has_failed |= (size_t)(reader->end - reader->next) < size))
        return;
    memcpy(into, reader->next, size);
    reader->next += size;
}

static const char *read_text(struct reader *reader) {
    const char *text = reader->next;
    const char *end = reader->has_failed ? NULL : memchr(text, 0, (size_t)(reader->end - text));
    if ((reader->has_failed |= !end))
        return "";
    reader->next = end + 1;
    return text;
}

static bool is_time(int64_t time) {
    return time >= 0 && time <= LATEST;
}

static void read_entry(struct reader *reader, struct stall_list_entry *entry) {
    struct stall *stall = &entry->stall;
    read_bytes(reader, stall, sizeof *stall);
    stall->is_ongoing = *(const unsigned char *)&stall->is_ongoing != 0;
    stall->thread_name[sizeof stall->thread_name - 1] = '\0';
    stall->function[sizeof stall->function - 1] = '\0';
    stall->stack = 0;
    reader->has_failed |=
        (unsigned)stall->kind >= STALL_KINDS || !is_time(stall->began) || !is_time(stall->length);
    entry->lock_name = read_text(reader);
    entry->frames = read_text(reader);
}

struct stall_list stall_list_read(struct arena *arena, const char *bytes, size_t size) {
    const struct stall_list none = {.comments = "", .size = size};
    struct head head = {0};
    if (size == 0)
        return none;
    struct reader reader = {bytes, .end = bytes + size};
    read_bytes(&reader, &head, sizeof head);
    struct stall_list list = {.is_full = head.is_full, .comments = read_text(&reader)};
    if (head.count > STALL_LOG_SIZE ||
        !(list.entries = ARENA_NEW(arena, struct stall_list_entry, head.count + 1)))
        return none;
    for (; list.count < head.count; list.count++)
        read_entry(&reader, &list.entries[list.count]);
    list.size = (size_t)(reader.next - bytes);
    return reader.has_failed ? none : list;
}
