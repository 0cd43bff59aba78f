#include "shim/server/routes/profiles.h"

#include "encoder/folded.h"
#include "encoder/pprof.h"
#include "encoder/trim.h"
#include "shim/process/self.h"
#include "shim/report/listing.h"
#include "shim/server/group/combine.h"
#include "shim/server/pages/flame.h"
#include "shim/server/routes/profile_params.h"
#include "shim/server/routes/relay.h"

#include <inttypes.h>

// The most that the labels of a process add to a row.
enum { PROCESS_LABEL_BYTES = 32 };

enum { DUMP_DEBUG = 2 };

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

static void refuse_for_memory(struct visit *visit) {
    exchange_refuse(visit->exchange, 503, "There is no memory for this profile");
}

// Scrapers subtract rows by their labels, so the profiles that they subtract have the same labels
// whether or not there is a group just now.
static enum combine_labels choose_labels(const struct visit *visit, const struct order *order,
                                         bool is_group) {
    if (is_group)
        return COMBINE_GROUP;
    return visit->kind->is_cumulative && order->format == FORMAT_PPROF ? COMBINE_LABELLED
                                                                       : COMBINE_UNLABELLED;
}

static struct fold_limits choose_limits(const struct order *order, bool is_group) {
    if (order->format != FORMAT_PPROF && !is_group)
        return (struct fold_limits){.rows = FOLD_LARGE_ROWS, .bytes = FOLD_LARGE_BYTES};
    return (struct fold_limits){FOLD_PPROF_ROWS, FOLD_PPROF_BYTES,
                                .row_bytes = PROCESS_LABEL_BYTES};
}

// NULL if the request has been refused.
static struct profile *gather_profile(struct visit *visit, const struct order *order) {
    const struct report_kind *kind = visit->kind;
    bool is_group = roster_count() > 0;
    struct gathering gathering = routes_ask_all(visit, QUESTION_PROFILE);
    gathering.question.kind = (uint32_t)(kind - report_kinds);
    gathering.question.duration = order->duration;
    gathering.question.hz = order->hz;
    gathering.question.for_group = !visit->selection.pid && !kind->is_timed;
    gathering.question.limits = choose_limits(order, is_group);
    gathering.question.is_scrape = kind->is_cumulative && order->format == FORMAT_PPROF &&
                                   !order->duration && !visit->selection.pid &&
                                   !visit->selection.glob;
    if (!routes_gather(visit, &gathering))
        return NULL;
    is_group |= gathering.count > 1;
    struct profile *profile =
        combine(&gathering, kind->shape, choose_labels(visit, order, is_group));
    if (!profile)
        refuse_for_memory(visit);
    else if (gathering.ends < gathering.began + order->duration)
        profile_add_comment(profile,
                            "ended after %" PRId64 " ms: the client hung up, or process %d, which "
                            "holds the port, is exiting",
                            (gathering.ends - gathering.began) / MILLISECOND, self.id);
    return profile;
}

// The writer takes its working memory from the buffer's allocator, which a slow client must not
// hold.
static void write_pprof(struct visit *visit, const struct order *order, struct profile *profile) {
    struct exchange *exchange = visit->exchange;
    if (order->has_column)
        profile->shape.default_type = profile->shape.values[order->column].type;
    const struct profile *trimmed =
        trim_profile(profile, (struct trim_limits){FOLD_PPROF_ROWS, FOLD_PPROF_BYTES});
    struct buffer out = {.allocator = &exchange->work.allocator};
    if (trimmed)
        pprof_write(&out, trimmed);
    else
        refuse_for_memory(visit);
    buffer_append(&exchange->body, out.bytes, out.size);
}

static void append_heap_stats(struct visit *visit) {
    if (visit->kind != kinds_find("heap") && visit->kind != kinds_find("allocs"))
        return;
    struct gathering stats = routes_ask_main(visit, QUESTION_HEAP_STATS);
    gather(&stats);
    if (stats.count > 0 && !stats.answers[0].failure)
        exchange_append(visit->exchange, stats.answers[0].bytes.bytes, stats.answers[0].bytes.size);
}

static void write_profile(struct visit *visit, const struct order *order, struct profile *profile) {
    struct buffer *body = &visit->exchange->body;
    if (order->format == FORMAT_PPROF)
        write_pprof(visit, order, profile);
    else if (order->format == FORMAT_FOLDED)
        folded_write(body, profile, order->column);
    else if (order->format == FORMAT_FLAME)
        flame_write_profile(body, profile, order->column, order->is_delta);
    else
        text_write(body, profile, visit->kind->form);
}

// This process's own rows need no limit as text, since they can be named while they are being sent.
// A profile that takes time is never one of these: other processes may join it.
static bool is_own_listing(const struct visit *visit, const struct order *order) {
    return (order->format == FORMAT_TEXT || order->format == FORMAT_FOLDED) && !order->duration &&
           visit->main.identity == self.identity && (roster_count() == 0 || visit->selection.pid);
}

static void write_listing(struct visit *visit, const struct order *order) {
    struct exchange *exchange = visit->exchange;
    struct report *report =
        report_take(visit->kind, &(struct report_request){.arena = &exchange->work});
    if (!report)
        refuse_for_memory(visit);
    else if (order->format == FORMAT_FOLDED)
        listing_write_folded(report, order->column, &exchange->batch, &exchange->body);
    else
        listing_write_text(report, &exchange->batch, &exchange->body);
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
    if (!profile_params_read(visit, &order))
        return;
    if (order.format == FORMAT_TEXT && order.debug >= DUMP_DEBUG &&
        kind == kinds_find("goroutine")) {
        relay_threads(visit);
        return;
    }
    if (!(order.duration ? exchange_begin_timed(exchange)
                         : exchange_begin_turn(exchange, kind->name)) ||
        !begin_reply(visit, &order))
        return;
    struct profile *profile = NULL;
    if (is_own_listing(visit, &order))
        write_listing(visit, &order);
    else if ((profile = gather_profile(visit, &order)))
        write_profile(visit, &order, profile);
    else if (exchange->has_sent_head)
        move_refusal_into_page(exchange);
    if (order.format == FORMAT_TEXT && exchange->status == 200 && !exchange->body.is_closed)
        append_heap_stats(visit);
}
