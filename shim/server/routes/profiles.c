#include "shim/server/routes/profiles.h"

#include "encoder/folded.h"
#include "encoder/pprof.h"
#include "encoder/trim.h"
#include "shim/base/settings.h"
#include "shim/base/value.h"
#include "shim/process/self.h"
#include "shim/report/memory.h"
#include "shim/server/group/combine.h"
#include "shim/server/pages/flame.h"
#include "shim/server/routes/relay.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define STANDARD_DURATION (30 * SECOND)

enum { MOST_SECONDS = 86400, DUMP_DEBUG = 2 };

enum format { FORMAT_PPROF, FORMAT_FOLDED, FORMAT_FLAME, FORMAT_TEXT };

static const char *const format_names[] = {
    [FORMAT_PPROF] = "pprof", [FORMAT_FOLDED] = "folded", [FORMAT_FLAME] = "flame"};

// What a request asks for.
struct order {
    enum format format;
    int64_t debug, duration, hz;
    size_t column;
    bool has_column, is_delta;
};

// What scrapers have been shown of a cumulative profile. They subtract by stack and labels.
struct series {
    struct series *next;
    const struct report_kind *kind;
    struct trim_ledger ledger;
    bool is_labelled;     // it stays so when the group shrinks to one
    bool lacks_processes; // in the latest scrape
};

static SERVER_STATE struct arena lasting;
static SERVER_STATE struct series *all_series;

static struct series *find_series(const struct report_kind *kind) {
    struct series *series = all_series;
    while (series && series->kind != kind)
        series = series->next;
    if (!all_series)
        arena_start(&lasting);
    if (!series && (series = ARENA_NEW(&lasting, struct series, 1))) {
        *series = (struct series){all_series, kind, .ledger.allocator = &lasting.allocator};
        all_series = series;
    }
    return series;
}

static bool read_format(struct visit *visit, struct order *order) {
    struct exchange *exchange = visit->exchange;
    const char *debug = query_get(&exchange->query, "debug");
    const char *format = query_get(&exchange->query, "format");
    if (debug && !value_switch(debug, &order->debug) && !value_count(debug, &order->debug))
        return exchange_refuse(exchange, 400, "debug=%.100s is not 0, 1 or 2", debug);
    if (!format) {
        order->format = order->debug && !visit->kind->is_timed ? FORMAT_TEXT : FORMAT_PPROF;
        return true;
    }
    for (order->format = 0; order->format < COUNT_OF(format_names); order->format++)
        if (strcasecmp(format, format_names[order->format]) == 0)
            return true;
    return exchange_refuse(exchange, 400, "format=%.100s is not pprof, folded or flame", format);
}

static bool read_timing(struct visit *visit, struct order *order) {
    const char *hz = query_get(&visit->exchange->query, "hz");
    order->duration = STANDARD_DURATION;
    if (hz && (!value_count(hz, &order->hz) || order->hz < 1 || order->hz > SETTINGS_MOST_HZ))
        return exchange_refuse(visit->exchange, 400, "hz=%.100s is not a number from 1 to %d", hz,
                               SETTINGS_MOST_HZ);
    return routes_read_seconds(visit, MOST_SECONDS, &order->duration);
}

static bool read_gap(struct visit *visit, struct order *order) {
    struct exchange *exchange = visit->exchange;
    order->is_delta = query_get(&exchange->query, "seconds");
    if (!order->is_delta)
        return true;
    if (!visit->kind->has_delta)
        return exchange_refuse(exchange, 400, "\"seconds\" is not supported for %s", visit->name);
    if (!routes_read_seconds(visit, MOST_SECONDS, &order->duration))
        return false;
    if (order->duration == 0 || order->duration % SECOND != 0)
        return exchange_refuse(exchange, 400, "\"seconds\" must be a positive whole number");
    return order->format != FORMAT_TEXT ||
           exchange_refuse(exchange, 400, "\"seconds\" and \"debug\" can't be used together");
}

// Before the profile is taken, so that nobody waits for a refusal.
static bool read_column(struct visit *visit, struct order *order) {
    struct exchange *exchange = visit->exchange;
    const struct profile_shape *shape = visit->kind->shape;
    const char *name = query_get(&exchange->query, "sample_index");
    const struct profile *empty = profile_create(&exchange->work.allocator, shape);
    int column = empty ? profile_find_column(empty, name) : 0;
    order->column = (size_t)column;
    order->has_column = name;
    if (column >= 0)
        return empty;
    struct buffer types = {.allocator = &exchange->work.allocator};
    for (size_t i = 0; i < shape->value_count; i++)
        buffer_format(&types, "%s%s", i ? ", " : "", shape->values[i].type);
    return exchange_refuse(exchange, 400, "sample_index=%.100s is not one of %s", name,
                           buffer_text(&types));
}

// False if there is no more to do.
static bool begin_reply(struct visit *visit, const struct order *order) {
    struct exchange *exchange = visit->exchange;
    if (order->format == FORMAT_PPROF) {
        exchange->content = CONTENT_FILE;
        exchange->file_name =
            arena_format(&exchange->arena, "%s%s", visit->name, order->is_delta ? "-delta" : "");
    } else if (order->format == FORMAT_FLAME) {
        exchange->content = CONTENT_PAGE;
        flame_write_head(&exchange->body,
                         &(struct flame_head){visit->name, visit->main.name, order->duration});
    }
    if (!exchange_is_method(exchange, "HEAD") && !(order->duration && exchange->body.size))
        return true;
    bool goes_on = exchange_stream(exchange, exchange->body.bytes, exchange->body.size);
    buffer_resize(&exchange->body, 0);
    return goes_on;
}

static bool has_gaps(const struct gathering *gathering) {
    for (size_t i = 0; i < gathering->count; i++)
        if (gathering->answers[i].failure)
            return true;
    return gathering->unasked > 0;
}

// NULL if the request has been refused.
static struct profile *take(struct visit *visit, const struct order *order, struct series *series) {
    struct gathering gathering = routes_ask_all(visit, QUESTION_PROFILE);
    gathering.question.kind = (uint32_t)(visit->kind - report_kinds);
    gathering.question.duration = order->duration;
    gathering.question.hz = order->hz;
    gathering.question.for_group = !visit->selection.pid && !visit->kind->is_timed;
    bool is_group = roster_count() > 0;
    if (!routes_gather(visit, &gathering))
        return NULL;
    is_group |= gathering.count > 1;
    if (series)
        is_group = series->is_labelled |= is_group;
    struct profile *profile = combine(&gathering, visit->kind->shape, is_group);
    if (series)
        series->lacks_processes = has_gaps(&gathering);
    if (!profile)
        exchange_refuse(visit->exchange, 503, "There is no memory for this profile");
    else if (gathering.ends < gathering.began + order->duration)
        profile_add_comment(profile,
                            "ended after %" PRId64 " ms: the client hung up, or process %d, which "
                            "holds the port, is exiting",
                            (gathering.ends - gathering.began) / MILLISECOND, self.id);
    return profile;
}

static void write_pprof(struct visit *visit, const struct order *order, struct profile *profile,
                        struct series *series, struct buffer *out) {
    if (order->has_column)
        profile->shape.default_type = profile->shape.values[order->column].type;
    const struct profile *trimmed = trim_profile(
        profile, series ? &(struct trim_options){.ledger = &series->ledger,
                                                 .lacks_processes = series->lacks_processes}
                        : NULL);
    if (trimmed)
        pprof_write(out, trimmed);
    else
        exchange_refuse(visit->exchange, 503, "There is no memory for this profile");
}

static void write_text(struct visit *visit, const struct profile *profile, struct buffer *out) {
    text_write(out, profile, visit->kind->form);
    if (visit->kind != report_find("heap") && visit->kind != report_find("allocs"))
        return;
    if (visit->main.identity == self.identity && roster_count() == 0) {
        memory_report_stats(&visit->exchange->work, profile, out);
        return;
    }
    struct gathering stats = routes_ask_main(visit, QUESTION_HEAP_STATS);
    gather(&stats);
    if (stats.count > 0 && !stats.answers[0].failure)
        buffer_append(out, stats.answers[0].bytes.bytes, stats.answers[0].bytes.size);
}

// The encoders take working memory from the buffer's allocator, which a slow client must not hold.
static void write_profile(struct visit *visit, const struct order *order, struct profile *profile,
                          struct series *series) {
    struct exchange *exchange = visit->exchange;
    struct buffer out = {.allocator = &exchange->work.allocator};
    if (order->format == FORMAT_PPROF)
        write_pprof(visit, order, profile, series, &out);
    else if (order->format == FORMAT_FOLDED)
        folded_write(&out, profile, order->column);
    else if (order->format == FORMAT_FLAME)
        flame_write_profile(&out, profile, order->column, order->is_delta);
    else
        write_text(visit, profile, &out);
    exchange_append(exchange, out.bytes, out.size);
}

// A page that is under way shows the refusal itself.
static void move_refusal_into_page(struct exchange *exchange) {
    const char *line = arena_format(&exchange->arena, "%s", buffer_text(&exchange->body));
    buffer_resize(&exchange->body, 0);
    exchange->status = 200;
    flame_write_error(&exchange->body, line);
}

void profiles_answer(struct visit *visit) {
    struct exchange *exchange = visit->exchange;
    const struct report_kind *kind = visit->kind;
    struct order order = {0};
    if (!read_format(visit, &order) || !(kind->is_timed ? read_timing : read_gap)(visit, &order) ||
        !read_column(visit, &order))
        return;
    if (order.format == FORMAT_TEXT && order.debug >= DUMP_DEBUG &&
        kind == report_find("goroutine")) {
        relay_threads(visit);
        return;
    }
    if (!(order.duration ? exchange_begin_timed(exchange)
                         : exchange_begin_turn(exchange, kind->name)) ||
        !begin_reply(visit, &order))
        return;
    bool is_scrape = kind->is_cumulative && order.format == FORMAT_PPROF && !order.duration &&
                     !visit->selection.pid && !visit->selection.glob;
    struct series *series = is_scrape ? find_series(kind) : NULL;
    struct profile *profile = take(visit, &order, series);
    if (profile)
        write_profile(visit, &order, profile, series);
    else if (exchange->has_sent_head)
        move_refusal_into_page(exchange);
}
