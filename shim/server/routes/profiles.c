#include "shim/server/routes/profiles.h"

#include "encoder/folded.h"
#include "encoder/pprof.h"
#include "encoder/trim.h"
#include "shim/group/collect.h"
#include "shim/process/self.h"
#include "shim/report/callers.h"
#include "shim/report/listing.h"
#include "shim/server/pages/flame.h"
#include "shim/server/routes/kept.h"
#include "shim/server/routes/profile_params.h"
#include "shim/server/routes/relay.h"

#include <inttypes.h>

// The most that the labels of a process add to a row.
enum { PROCESS_LABEL_BYTES = 32 };

enum { DUMP_DEBUG = 2 };

// False if there is no more to do.
static bool begin_reply(struct route_context *context, const struct profile_params *params) {
    struct exchange *exchange = context->exchange;
    if (params->format == FORMAT_PPROF) {
        exchange->content = CONTENT_FILE;
        exchange->file_name =
            arena_format(&exchange->arena, "%s%s", context->name, params->is_delta ? "-delta" : "");
    } else if (params->format == FORMAT_FLAME) {
        exchange->content = CONTENT_PAGE;
        flame_write_head(&exchange->body,
                         &(struct flame_head){context->name, context->main.name, params->wait});
    }
    if (!exchange_is_method(exchange, "HEAD") && !(params->wait && exchange->body.size))
        return true;
    bool goes_on = exchange_stream(exchange, exchange->body.bytes, exchange->body.size);
    buffer_resize(&exchange->body, 0);
    return goes_on;
}

static void refuse_for_memory(struct route_context *context) {
    exchange_refuse(context->exchange, 503, "There is no memory for this profile");
}

// Scrapers subtract rows by their labels, so the profiles that they subtract have the same labels
// whether or not there is a group just now.
static enum combine_labels choose_labels(const struct route_context *context,
                                         const struct profile_params *params, bool is_group) {
    if (is_group)
        return COMBINE_GROUP;
    return context->kind->is_cumulative && params->format == FORMAT_PPROF ? COMBINE_LABELLED
                                                                          : COMBINE_UNLABELLED;
}

static struct fold_limits choose_limits(const struct profile_params *params, bool is_group) {
    if (params->format != FORMAT_PPROF && !is_group)
        return (struct fold_limits){.rows = FOLD_LARGE_ROWS, .bytes = FOLD_LARGE_BYTES};
    return (struct fold_limits){FOLD_PPROF_ROWS, FOLD_PPROF_BYTES - CALLERS_MARK_BYTES,
                                .row_bytes = PROCESS_LABEL_BYTES};
}

// NULL if the request has been refused.
static struct profile *gather_profile(struct route_context *context,
                                      const struct profile_params *params) {
    const struct report_kind *kind = context->kind;
    bool is_group = roster_count() > 0;
    struct gathering gathering = routes_ask_all(context, QUESTION_PROFILE);
    gathering.question.kind = (uint32_t)(kind - report_kinds);
    gathering.question.duration = params->duration;
    gathering.question.at = params->at;
    gathering.question.hz = params->hz;
    gathering.question.for_group = !context->selection.pid && !kind->is_timed;
    gathering.question.limits = choose_limits(params, is_group);
    gathering.question.is_scrape = kind->is_cumulative && params->format == FORMAT_PPROF &&
                                   !params->duration && !params->at && !context->selection.pid &&
                                   !context->selection.glob;
    if (!routes_gather(context, &gathering))
        return NULL;
    is_group |= gathering.count > 1;
    struct profile *profile =
        combine(&gathering, kind->shape, choose_labels(context, params, is_group));
    if (!profile)
        refuse_for_memory(context);
    else if (gathering.ends < gathering.began + params->wait)
        profile_add_comment(profile,
                            "ended after %" PRId64 " ms: the client hung up, or process %d, which "
                            "holds the port, is exiting",
                            (gathering.ends - gathering.began) / MILLISECOND, self.id);
    return profile;
}

// NULL if the request has been refused.
static struct profile *find_kept(struct route_context *context, const char *id) {
    struct profile *profile = kept_find(&context->exchange->work, context->kind->name, id);
    if (!profile)
        exchange_refuse(context->exchange, 410,
                        "This recording has expired. One is kept for an hour after it was last "
                        "opened, unless newer ones need the room or the program restarts.");
    return profile;
}

// The writer takes its working memory from the buffer's allocator, which a slow client must not
// hold.
static void write_pprof(struct route_context *context, const struct profile_params *params,
                        struct profile *profile) {
    struct exchange *exchange = context->exchange;
    if (params->has_column)
        profile->shape.default_type = profile->shape.values[params->column].type;
    const struct profile *trimmed =
        trim_profile(profile, (struct trim_limits){FOLD_PPROF_ROWS, FOLD_PPROF_BYTES});
    struct buffer out = {.allocator = &exchange->work.allocator};
    if (trimmed)
        pprof_write(&out, trimmed);
    else
        refuse_for_memory(context);
    buffer_append(&exchange->body, out.bytes, out.size);
}

static void append_heap_stats(struct route_context *context) {
    if (context->kind != kinds_find("heap") && context->kind != kinds_find("allocs"))
        return;
    struct gathering stats = routes_ask_main(context, QUESTION_HEAP_STATS);
    gather(&stats);
    if (stats.count > 0 && !stats.answers[0].failure)
        exchange_append(context->exchange, stats.answers[0].bytes.bytes,
                        stats.answers[0].bytes.size);
}

static void write_profile(struct route_context *context, const struct profile_params *params,
                          struct profile *profile) {
    struct buffer *body = &context->exchange->body;
    const char *kept = params->kept;
    if (params->format == FORMAT_FLAME && !kept)
        kept = kept_add(&context->exchange->work, context->kind->name, profile);
    if (context->kind->charges_caller && !params->keeps_all_frames)
        (params->format == FORMAT_PPROF ? callers_mark : callers_cut)(profile);
    if (params->format == FORMAT_PPROF)
        write_pprof(context, params, profile);
    else if (params->format == FORMAT_FOLDED)
        folded_write(body, profile, params->column);
    else if (params->format == FORMAT_FLAME)
        flame_write_profile(body, profile,
                            &(struct flame_view){params->column, params->is_delta, kept});
    else
        text_write(body, profile, context->kind->form);
}

// This process's own rows need no limit as text, since they can be named while they are being sent.
// A profile that takes time is never one of these: other processes may join it.
static bool is_own_listing(const struct route_context *context,
                           const struct profile_params *params) {
    return (params->format == FORMAT_TEXT || params->format == FORMAT_FOLDED) &&
           !params->duration && !params->at && !params->kept &&
           context->main.identity == self.identity &&
           (roster_count() == 0 || context->selection.pid);
}

static void write_listing(struct route_context *context, const struct profile_params *params) {
    struct exchange *exchange = context->exchange;
    struct report *report =
        report_take(context->kind, &(struct report_request){.arena = &exchange->work});
    if (!report)
        return refuse_for_memory(context);
    report->keeps_all_frames = params->keeps_all_frames;
    if (params->format == FORMAT_FOLDED)
        listing_write_folded(report, params->column, &exchange->batch, &exchange->body);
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

void profiles_answer(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    const struct report_kind *kind = context->kind;
    struct profile_params params = {0};
    if (!profile_params_read(context, &params))
        return;
    if (params.format == FORMAT_TEXT && params.debug >= DUMP_DEBUG && !params.kept &&
        kind == kinds_find("goroutine")) {
        relay_threads(context);
        return;
    }
    if (!(params.wait ? exchange_begin_timed(exchange)
                      : exchange_begin_turn(exchange, kind->name)) ||
        !begin_reply(context, &params))
        return;
    struct profile *profile = NULL;
    if (is_own_listing(context, &params))
        write_listing(context, &params);
    else if ((profile =
                  params.kept ? find_kept(context, params.kept) : gather_profile(context, &params)))
        write_profile(context, &params, profile);
    else if (exchange->has_sent_head)
        move_refusal_into_page(exchange);
    if (params.format == FORMAT_TEXT && exchange->status == 200 && !exchange->body.is_closed)
        append_heap_stats(context);
}
