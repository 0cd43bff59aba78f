#include "shim/server/routes/profiles.h"

#include "encoder/folded.h"
#include "encoder/pprof.h"
#include "shim/base/config/moment.h"
#include "shim/group/collect.h"
#include "shim/process/self.h"
#include "shim/report/callers.h"
#include "shim/report/listing.h"
#include "shim/report/waits/idle_stacks.h"
#include "shim/server/pages/flame.h"
#include "shim/server/routes/history.h"
#include "shim/server/routes/kept.h"
#include "shim/server/routes/profile_params.h"
#include "shim/server/routes/relay.h"
#include "shim/server/routes/stalls.h"

#include <inttypes.h>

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
        flame_write_head(&exchange->body, &(struct flame_head){context->name, context->main.name,
                                                               .wait_nanos = params->wait});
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

// Folded stacks have no place for a comment.
static void give_time_in_header(struct exchange *exchange, const struct profile *profile) {
    int64_t start = profile->time_nanos, end = profile_sum(start, profile->duration_nanos);
    exchange->header =
        arena_format(&exchange->arena, "X-Profile-Time: %s%s%s", moment_format_exactly(start).text,
                     end > start ? "/" : "", end > start ? moment_format_exactly(end).text : "");
}

// NULL if the request has been refused.
static struct profile *collect_profile(struct route_context *context,
                                       const struct profile_params *params) {
    const struct selection *selection = &context->selection;
    bool is_pprof = params->format == FORMAT_PPROF;
    // Scrapers subtract samples by their labels, so these are the same with or without a group.
    bool is_part = exchange_is_part(context->exchange);
    bool may_be_subtracted = context->kind->is_cumulative && is_pprof && !is_part;
    struct collect_request request = {
        context->kind,
        *selection,
        params->duration,
        params->hz,
        params->at,
        is_pprof || roster_count() > 0 ? FOLD_PPROF_LIMITS : FOLD_LARGE_LIMITS,
        .is_scrape = may_be_subtracted && !params->duration && !params->at && !selection->pid &&
                     !selection->glob,
        .is_labelled = may_be_subtracted || is_part,
        // A flame graph's profile is kept, and may be asked for again with all its frames.
        .keeps_all_frames = params->keeps_all_frames || params->format == FORMAT_FLAME,
    };
    const char *failure = NULL;
    struct profile *profile = collect(&context->exchange->work, &request, &failure);
    if (failure && params->at)
        history_route_refuse(context, params->at, params->duration, failure);
    else if (failure)
        exchange_refuse(context->exchange, 503, "No answer: %s", failure);
    else if (!profile)
        refuse_for_memory(context);
    else if (params->at)
        give_time_in_header(context->exchange, profile);
    return profile;
}

// NULL if the request has been refused.
static struct profile *find_kept(struct route_context *context, const char *id) {
    struct profile *profile = kept_find(&context->exchange->work, context->kind->name, id);
    if (!profile)
        exchange_refuse(context->exchange, 410,
                        "This recording has expired. One is kept for an hour after it was last "
                        "opened, unless newer ones need the space or the program restarts.");
    return profile;
}

// The writer takes its working memory from the buffer's allocator, which a slow client must not
// hold.
static void write_pprof(struct exchange *exchange, const struct profile_params *params,
                        struct profile *profile) {
    if (params->has_column)
        profile->shape.default_type = profile->shape.values[params->column].type;
    struct buffer out = {.allocator = &exchange->work.allocator};
    pprof_write(&out, profile, FOLD_PPROF_LIMITS.rows, FOLD_PPROF_LIMITS.bytes);
    buffer_append(&exchange->body, out.bytes, out.size);
}

static void write_top(struct buffer *body, const struct profile_params *params,
                      const struct profile *profile) {
    struct top top = top_build(profile, &params->top);
    top_write(body, &top);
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
    if (params->drops_idle)
        idle_stacks_drop(profile);
    if (context->kind->charges_caller && params->keeps_all_frames)
        callers_admit_whole(profile);
    else if (context->kind->charges_caller && kept)
        callers_cut(profile);
    if (params->format == FORMAT_PPROF)
        write_pprof(context->exchange, params, profile);
    else if (params->format == FORMAT_TOP)
        write_top(body, params, profile);
    else if (params->format == FORMAT_FOLDED)
        folded_write(body, profile, params->column);
    else if (params->format == FORMAT_FLAME)
        flame_write_profile(body, profile,
                            &(struct flame_view){params->column, params->is_delta, kept});
    else
        text_write(body, profile, context->kind->form);
}

// True if the reply is text about this process alone. It then needs no limit, since rows can be
// named while they are sent. That rules out a timed profile, which other processes may join.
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
    if (stalls_route_is_asked(context))
        return stalls_route_answer(context);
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
    if (is_own_listing(context, &params)) {
        write_listing(context, &params);
    } else {
        struct profile *profile =
            params.kept ? find_kept(context, params.kept) : collect_profile(context, &params);
        if (profile)
            write_profile(context, &params, profile);
        else if (exchange->has_sent_head)
            move_refusal_into_page(exchange);
    }
    // Those figures are of the present.
    if (params.format == FORMAT_TEXT && !params.at && !params.kept && exchange->status == 200 &&
        !exchange->body.is_closed)
        append_heap_stats(context);
}
