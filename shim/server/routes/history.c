#include "shim/server/routes/history.h"

#include "encoder/escape.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/base/config/value.h"
#include "shim/group/departed.h"
#include "shim/report/history/past.h"
#include "shim/server/routes/stalls.h"

#include <inttypes.h>
#include <string.h>

// When the earliest selected process's history begins, as a calendar time.
static int64_t find_start(const struct selection *selection) {
    struct process_info own = process_info_own();
    int64_t start = roster_selects(selection, &own) ? own.started : clock_now();
    for (const struct member *member = roster_first(); member; member = member->next)
        if (member->is_admitted && roster_selects(selection, &member->info) &&
            member->info.started < start)
            start = member->info.started;
    for (const struct departed *gone = departed_first(); gone; gone = gone->next)
        if (roster_selects(selection, &gone->info) && gone->info.started < start)
            start = gone->info.started;
    int64_t limit = clock_now() - settings.history;
    return (start > limit ? start : limit) + clock_calendar() - clock_now();
}

static bool read_ago(struct exchange *exchange, const char *given, int64_t *at) {
    struct buffer copy = {.allocator = &exchange->arena.allocator};
    buffer_append(&copy, given, strlen(given) + 1);
    if (!copy.bytes)
        return false;
    char *text = copy.bytes + (*given == '-');
    char *suffix = strcasestr(text, "ago");
    if (suffix && !suffix[strlen("ago")])
        *suffix = '\0';
    int64_t ago;
    if (!value_duration(value_trim(text), SECOND, &ago))
        return exchange_refuse(exchange, 400,
                               "ago=%.100s is not a length of time: %sgive one such as 90s or 5m",
                               given, value_doubt(text));
    *at = ago < clock_calendar() ? clock_calendar() - ago : 1;
    return true;
}

static bool read_at(struct exchange *exchange, const char *text, int64_t *at) {
    enum moment_result result = moment_read(text, at);
    if (result == MOMENT_LACKS_ZONE)
        return exchange_refuse(
            exchange, 400, "at=%.100s has no time zone: add Z for UTC, or an offset such as -05:00",
            text);
    *at = *at > 0 ? *at : 1;
    return result == MOMENT_READ ||
           exchange_refuse(
               exchange, 400,
               "at=%.100s is not a time: give Unix seconds, or a date, time and zone as "
               "in %s; or use ago=5m",
               text, moment_format(clock_calendar()).text);
}

static bool refuse_as_outside(struct route_context *context, int64_t at, int64_t start) {
    int64_t now = clock_calendar();
    return exchange_refuse(
        context->exchange, 400,
        "%s is outside the history, which keeps %s to %s (the last %s; PPROF_HISTORY is %s)",
        moment_format(at).text, moment_format(start).text, moment_format(now).text,
        moment_format_span(now - start).text, moment_format_span(settings.history).text);
}

bool history_route_reaches(struct route_context *context, int64_t at, int64_t duration) {
    int64_t start = find_start(&context->selection);
    return at + duration >= start || refuse_as_outside(context, at, start);
}

void history_route_refuse(struct route_context *context, int64_t at, int64_t duration,
                          const char *failure) {
    if (history_route_reaches(context, at, duration))
        exchange_refuse(context->exchange, 400, "No answer: %s", failure);
}

bool history_route_read_moment(struct route_context *context, int64_t *at) {
    struct exchange *exchange = context->exchange;
    const char *text = query_get(&exchange->query, "at"), *ago = query_get(&exchange->query, "ago");
    if (!text && !ago)
        return true;
    if (text && ago)
        return exchange_refuse(exchange, 400, "Give at or ago, not both");
    if (!(text ? read_at(exchange, text, at) : read_ago(exchange, ago, at)))
        return false;
    return *at <= clock_calendar() + PAST_LEEWAY ||
           refuse_as_outside(context, *at, find_start(&context->selection));
}

// A process's first point may be older than PPROF_HISTORY, so it is for the processes to refuse a
// time that is too early.
bool history_route_read_time(struct route_context *context, int64_t duration, int64_t *at) {
    if (!params_look_back(&context->exchange->query))
        return true;
    if (settings.history == 0)
        return exchange_refuse(context->exchange, 400, "No history is kept: PPROF_HISTORY is 0");
    if (!history_route_read_moment(context, at))
        return false;
    int64_t now = clock_calendar(), start = find_start(&context->selection);
    int64_t end = (*at + duration > start ? *at + duration : start) + HISTORY_TOLERANCE;
    context->selection.least_age = end < now ? now - end : 0;
    return true;
}

static void write_seconds(struct buffer *out, int64_t time) {
    time = time > 0 ? time : 0;
    buffer_format(out, "%" PRId64 ".%03" PRId64, time / SECOND, time % SECOND / MILLISECOND);
}

#define FIELD(name) offsetof(struct history_point, name)

static const struct series {
    const char *key;
    size_t offset;
    bool is_time;
    uint8_t needed_tables; // it is null where one of these was off
} all_series[] = {
    {"time", FIELD(time), .is_time = true},
    {"cpu_seconds", FIELD(cpu_time), .is_time = true},
    {"rss_bytes", .offset = FIELD(resident)},
    {"heap_bytes", FIELD(heap), .needed_tables = 1 << HISTORY_HEAP},
    {"heap_peak_bytes", FIELD(heap_peak), .needed_tables = 1 << HISTORY_HEAP},
    {"mmap_bytes", .offset = FIELD(mapped)},
    {"threads", .offset = FIELD(threads)},
    {"lock_delay_seconds", FIELD(lock_delay), true, 1 << HISTORY_MUTEX},
};

static void write_value(struct buffer *out, const struct series *series, const char *point,
                        int64_t clock_offset) {
    int64_t value;
    memcpy(&value, point + series->offset, sizeof value);
    if (point[FIELD(off_tables)] & series->needed_tables ||
        (series->offset == FIELD(resident) && value < 0))
        buffer_append_text(out, "null");
    else if (series->is_time)
        write_seconds(out, profile_sum(value, series->offset == FIELD(time) ? clock_offset : 0));
    else
        buffer_format(out, "%" PRId64, value);
}

static void write_process(struct buffer *out, struct arena *arena, const struct answer *answer,
                          int64_t offset) {
    size_t size = answer->failure ? 0 : answer->bytes.size;
    struct stall_list stalls = stall_list_read(arena, answer->bytes.bytes, size);
    const char *points = buffer_text(&answer->bytes) + stalls.size;
    size_t count = (size - stalls.size) / sizeof(struct history_point);
    buffer_format(out, "{\"pid\": %" PRId64 ", \"name\": ", answer->info.pid);
    escape_json(out, answer->info.name);
    buffer_format(out, ", \"exited\": %s", answer->has_exited ? "true" : "false");
    if (answer->failure) {
        buffer_append_text(out, ", \"error\": ");
        escape_json(out, answer->failure);
    }
    for (const struct series *series = all_series; series < all_series + COUNT_OF(all_series);
         series++) {
        buffer_format(out, ",\n   \"%s\": [", series->key);
        for (size_t i = 0; i < count; i++) {
            buffer_append_text(out, i ? "," : "");
            write_value(out, series, points + i * sizeof(struct history_point), offset);
        }
        buffer_append_text(out, "]");
        out->allocator->pace();
    }
    buffer_append_text(out, ",\n   \"stalls\": ");
    stalls_route_write_json(out, &stalls, offset);
    buffer_append_text(out, "}");
}

void history_route_answer(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct buffer *out = &exchange->body;
    struct gathering gathering = routes_ask_all(context, QUESTION_HISTORY);
    if (!exchange_begin_turn(exchange, context->name))
        return;
    gather(&gathering);
    int64_t now = clock_calendar(), offset = now - clock_now();
    exchange->content = CONTENT_JSON;
    buffer_append_text(out, "{\"start\": ");
    write_seconds(out, find_start(&context->selection));
    buffer_append_text(out, ", \"end\": ");
    write_seconds(out, now);
    buffer_format(
        out, ", \"history_seconds\": %" PRId64 ", \"history_hz\": %" PRId64 ", \"processes\": [",
        settings.history / SECOND, (int64_t)settings.history_hz);
    for (size_t i = 0; i < gathering.count && buffer_flush(out); i++) {
        buffer_append_text(out, i ? ",\n  " : "\n  ");
        write_process(out, gathering.arena, &gathering.answers[i], offset);
    }
    buffer_append_text(out, "\n]}\n");
}
