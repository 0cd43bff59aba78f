#include "shim/server/routes/stalls.h"

#include "encoder/comments.h"
#include "encoder/escape.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/base/config/value.h"
#include "shim/report/waits/long_holds.h"
#include "shim/server/routes/history.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <string.h>

// The processes share this for their stacks.
#define STACKS_SIZE (4 * MIB)

enum { MAX_LISTED = 2 * STALL_LOG_SIZE, MAX_SECONDS = 86400 };

// This part of a stall's length is worth a word.
enum { NOTABLE_PART = 5 };

struct listed {
    const struct stall_list_entry *entry;
    const struct answer *answer;
};

struct listing {
    struct arena *arena;
    struct buffer *out;
    int64_t offset; // from the monotonic clock to the calendar
    struct stall_list_request request;
    struct profile *notes; // for its comments
    struct listed *items;
    size_t count, capacity;
};

bool stalls_route_is_asked(const struct route_context *context) {
    const struct query *query = &context->exchange->query;
    const char *text = query_get(query, "debug");
    int64_t debug = 0;
    return context->kind == kinds_find("stalls") && text &&
           (value_switch(text, &debug) || value_count(text, &debug)) && debug &&
           !query_get(query, "format") && !query_get(query, "kept");
}

// A time that has been cut to a whole second, as in most logs, means all of that second.
static bool read_span(struct route_context *context, struct listing *listing) {
    struct exchange *exchange = context->exchange;
    int64_t at = 0, duration = 0;
    if (!routes_read_seconds(context, MAX_SECONDS, &duration) ||
        !history_route_read_moment(context, &at))
        return false;
    if (!at && query_get(&exchange->query, "seconds"))
        return exchange_refuse(
            exchange, 400, "\"seconds\" and \"debug\" can be used together only with at or ago");
    if (at && !duration && at % SECOND == 0)
        duration = SECOND;
    listing->request.from = at ? at - listing->offset : INT64_MIN;
    listing->request.to = at ? listing->request.from + duration : NEVER;
    return true;
}

static void add_comments(struct listing *listing, const struct stall_list *list,
                         const struct answer *answer) {
    struct profile *own = profile_create(&listing->arena->allocator, &listing->notes->shape);
    if (!own)
        return;
    for (const char *line = list->comments, *end; (end = strchr(line, '\n')); line = end + 1)
        profile_add_comment(own, "%.*s", (int)(end - line), line);
    if (list->is_full)
        profile_add_comment(own,
                            "Only %d stalls are kept: those that were shortest for their age are "
                            "missing here. The profile counts every stall of an event loop.",
                            STALL_LOG_SIZE);
    comments_copy(listing->notes, own, roster_count() ? answer->info.name : NULL, answer->info.pid);
}

// A process that has exited has left all its stalls, whatever the request.
static void add_answer(struct listing *listing, const struct answer *answer) {
    if (answer->failure)
        return profile_add_comment(listing->notes, "%s",
                                   gather_describe_failure(listing->arena, answer));
    struct stall_list list =
        stall_list_read(listing->arena, answer->bytes.bytes, answer->bytes.size);
    add_comments(listing, &list, answer);
    for (size_t i = 0; i < list.count; i++)
        if (stall_list_is_wanted(&listing->request, &list.entries[i].stall) &&
            allocator_reserve(&listing->arena->allocator, &listing->items, &listing->capacity,
                              listing->count + 1, sizeof *listing->items))
            listing->items[listing->count++] = (struct listed){&list.entries[i], answer};
}

static int newest_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct listed *)right)->entry->stall.began,
                      ((const struct listed *)left)->entry->stall.began);
}

__attribute__((format(printf, 2, 3))) static void write_line(const struct listing *listing,
                                                             const char *format, ...) {
    struct buffer line = {.allocator = &listing->arena->allocator};
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&line, format, arguments);
    va_end(arguments);
    escape_line(listing->out, buffer_text(&line));
    buffer_append_text(listing->out, "\n");
}

static const char *describe_span(const struct listing *listing) {
    int64_t from = listing->request.from, to = listing->request.to;
    if (to == NEVER)
        return arena_format(listing->arena, "in the last %s",
                            moment_format_span(stall_log_reach()).text);
    struct moment_text start = moment_format_exactly(from + listing->offset);
    return from == to ? arena_format(listing->arena, "at %s", start.text)
                      : arena_format(listing->arena, "in the %s from %s",
                                     moment_format_span(to - from).text, start.text);
}

static void write_heading(const struct listing *listing) {
    struct arena *arena = listing->arena;
    size_t count = listing->count;
    if (count)
        write_line(listing, "%zu %s %s%s.", count, count == 1 ? "stall" : "stalls",
                   describe_span(listing), count == 1 ? "" : ", newest first");
    else
        write_line(listing, "No stall was seen %s.%s", describe_span(listing),
                   listing->request.from == listing->request.to
                       ? " Add seconds=60 for the minute from then."
                       : "");
    int64_t hold = long_holds_threshold();
    if (settings.stall)
        write_line(listing, "A stall is a turn of an event loop that takes %s (PPROF_STALL)%s.",
                   moment_format_length(settings.stall).text,
                   hold ? arena_format(arena, ", or a lock that is held for %s while others wait",
                                       moment_format_length(hold).text)
                        : "");
    for (size_t i = 0; i < listing->notes->comment_count; i++)
        if (*listing->notes->comments[i] != '#')
            write_line(listing, "%s", listing->notes->comments[i]);
}

static const char *describe_event(struct arena *arena, const struct stall_list_entry *entry) {
    const struct stall *stall = &entry->stall;
    if (stall->kind == STALL_LOOP)
        return stall->is_ongoing ? "the event loop has been stalled" : "the event loop stalled";
    return arena_format(arena, "%s %s held",
                        stall->kind == STALL_GIL
                            ? "the GIL"
                            : arena_format(arena, "the lock %#" PRIxPTR "%s%s", stall->lock,
                                           *entry->lock_name ? " " : "", entry->lock_name),
                        stall->is_ongoing ? "has been" : "was");
}

static void write_stall(const struct listing *listing, const struct listed *item) {
    struct arena *arena = listing->arena;
    const struct stall *stall = &item->entry->stall;
    struct moment_text began = moment_format_exactly(stall->began + listing->offset);
    buffer_append_text(listing->out, "\n");
    write_line(listing, "%s %s for %s%s, %s %s", began.text, describe_event(arena, item->entry),
               moment_format_length(stall->length).text, stall->is_ongoing ? " and still is" : "",
               stall->thread ? "in" : "awaited in", stall->function);
    write_line(listing, "process %" PRId64 " (%s)%s, %s%s", item->answer->info.pid,
               item->answer->info.name, item->answer->has_exited ? ", which has exited" : "",
               stall->thread ? arena_format(arena, "thread %d", (int)stall->thread)
                             : "an unknown holder, so this is the stack of a waiter",
               *stall->thread_name ? arena_format(arena, " (%s)", stall->thread_name) : "");
    int64_t notable = stall->length / NOTABLE_PART;
    if (stall->runnable >= notable)
        write_line(listing, "It waited for a processor for %s of that.",
                   moment_format_length(stall->runnable).text);
    if (settings.history && stall->time_in_stack > 0 &&
        stall->time_in_stack < stall->length - notable)
        write_line(listing,
                   "This stack is one sample of several. %s?format=flame&pid=%" PRId64
                   "&at=%s&seconds=%" PRId64 " has them all.",
                   stall->kind == STALL_LOOP ? "stalls" : "wall", item->answer->info.pid,
                   began.text, stall->length / SECOND + 2);
    if (!*item->entry->frames)
        write_line(listing, "There was no space for its stack%s.",
                   item->answer->has_exited ? "" : ": ask with its pid and time");
    for (const char *line = item->entry->frames, *end; (end = strchr(line, '\n')); line = end + 1) {
        bool is_source = *line == '\t';
        buffer_append(listing->out, line, is_source);
        write_line(listing, "%.*s", (int)(end - line - is_source), line + is_source);
    }
}

void stalls_route_answer(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    size_t sharers = context->selection.pid ? 1 : roster_count() + 1;
    struct listing listing = {&exchange->work, &exchange->body, clock_calendar() - clock_now(),
                              .request.stacks_size = (int64_t)(STACKS_SIZE / sharers)};
    struct gathering gathering = routes_ask_all(context, QUESTION_STALLS);
    gathering.details = &listing.request;
    gathering.details_size = sizeof listing.request;
    if (!read_span(context, &listing) || !exchange_begin_turn(exchange, context->name) ||
        !routes_gather(context, &gathering) ||
        !(listing.notes = profile_create(&listing.arena->allocator, context->kind->shape)))
        return;
    for (size_t i = 0; i < gathering.count; i++, task_pace())
        add_answer(&listing, &gathering.answers[i]);
    sort(&listing.arena->allocator, listing.items, listing.count, sizeof *listing.items,
         newest_first, NULL);
    write_heading(&listing);
    size_t left_out = 0;
    for (size_t i = 0; i < listing.count && buffer_flush(listing.out); i++, task_pace()) {
        if (i < MAX_LISTED || listing.items[i].entry->stall.is_ongoing)
            write_stall(&listing, &listing.items[i]);
        else
            left_out++;
    }
    if (left_out)
        buffer_format(listing.out, "\n%zu older stalls are left out: choose with pid, at or ago.\n",
                      left_out);
}

void stalls_route_write_json(struct buffer *out, const struct stall_list *list, int64_t offset) {
    static const char kinds[STALL_KINDS][sizeof "loop"] = {
        [STALL_LOOP] = "loop", [STALL_LOCK] = "lock", [STALL_GIL] = "gil"};
    buffer_append_text(out, "[");
    for (size_t i = 0; i < list->count; i++) {
        const struct stall *stall = &list->entries[i].stall;
        int64_t time = stall->began + offset;
        buffer_format(out,
                      "%s\n    {\"time\": %" PRId64 ".%03" PRId64 ", \"seconds\": %.3f, "
                      "\"kind\": \"%s\", \"ongoing\": %s, \"thread\": %d, \"function\": ",
                      i ? "," : "", time / SECOND, time % SECOND / MILLISECOND,
                      (double)stall->length / SECOND, kinds[stall->kind],
                      stall->is_ongoing ? "true" : "false", (int)stall->thread);
        escape_json(out, stall->function);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}
