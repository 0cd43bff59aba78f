#include "shim/server/routes/profile_params.h"

#include "shim/base/config/settings.h"
#include "shim/base/config/value.h"
#include "shim/server/routes/history.h"

#include <strings.h>

#define STANDARD_DURATION (30 * SECOND)

enum { MAX_SECONDS = 86400 };

static const char *const format_names[] = {[FORMAT_PPROF] = "pprof",
                                           [FORMAT_FOLDED] = "folded",
                                           [FORMAT_FLAME] = "flame",
                                           [FORMAT_TOP] = "top"};

static bool read_format(struct route_context *context, struct profile_params *params) {
    struct exchange *exchange = context->exchange;
    const char *debug = query_get(&exchange->query, "debug");
    const char *format = query_get(&exchange->query, "format");
    if (debug && !value_switch(debug, &params->debug) && !value_count(debug, &params->debug))
        return exchange_refuse(exchange, 400, "debug=%.100s is not 0, 1 or 2", debug);
    if (!format) {
        params->format = params->debug && !context->kind->is_timed ? FORMAT_TEXT : FORMAT_PPROF;
        return true;
    }
    for (params->format = 0; params->format < COUNT_OF(format_names); params->format++)
        if (strcasecmp(format, format_names[params->format]) == 0)
            return true;
    return exchange_refuse(exchange, 400, "format=%.100s is not pprof, top, folded or flame",
                           format);
}

static bool read_timing(struct route_context *context, struct profile_params *params) {
    const char *hz = query_get(&context->exchange->query, "hz");
    params->duration = STANDARD_DURATION;
    if (hz && (!value_count(hz, &params->hz) || params->hz < 1 || params->hz > SETTINGS_MAX_HZ))
        return exchange_refuse(context->exchange, 400,
                               "hz=%.100s is not understood: %sgive a whole number from 1 to %d",
                               hz, value_doubt(hz), SETTINGS_MAX_HZ);
    if (hz && !params->kept && params_look_back(&context->exchange->query))
        return exchange_refuse(context->exchange, 400,
                               "\"hz\" can't be used with at or ago: the history was sampled %s",
                               context->kind->has_idle ? "about once a second"
                                                       : "at PPROF_HISTORY_HZ");
    return routes_read_seconds(context, MAX_SECONDS, &params->duration);
}

static bool read_gap(struct route_context *context, struct profile_params *params) {
    struct exchange *exchange = context->exchange;
    params->is_delta = query_get(&exchange->query, "seconds");
    if (!params->is_delta)
        return true;
    if (!routes_read_seconds(context, MAX_SECONDS, &params->duration))
        return false;
    // As in Go, except that a span of the past may run from one point exactly to another.
    if (params->duration == 0 ||
        (params->duration % SECOND != 0 && !params_look_back(&exchange->query)))
        return exchange_refuse(exchange, 400, "\"seconds\" must be a positive whole number");
    return params->format != FORMAT_TEXT ||
           exchange_refuse(exchange, 400, "\"seconds\" and \"debug\" can't be used together");
}

// Before the profile is taken, so that nobody waits for a refusal.
static bool read_column(struct route_context *context, struct profile_params *params) {
    struct exchange *exchange = context->exchange;
    const struct profile_shape *shape = context->kind->shape;
    const char *name = query_get(&exchange->query, "sample_index");
    const struct profile *empty = profile_create(&exchange->work.allocator, shape);
    int column = empty ? profile_find_column(empty, name) : 0;
    params->column = (size_t)column;
    params->has_column = name;
    if (column >= 0)
        return empty;
    struct buffer types = {.allocator = &exchange->work.allocator};
    for (size_t i = 0; i < shape->value_count; i++)
        buffer_format(&types, "%s%s", i ? ", " : "", shape->values[i].type);
    return exchange_refuse(exchange, 400, "sample_index=%.100s is not one of %s", name,
                           buffer_text(&types));
}

static bool read_frames(struct route_context *context, struct profile_params *params) {
    const char *frames = query_get(&context->exchange->query, "frames");
    return !frames || settings_parse_frames(frames, &params->keeps_all_frames) ||
           exchange_refuse(context->exchange, 400, "frames=%.100s is not own or all", frames);
}

// A flame graph's page has the idle threads, and hides them until it is asked to show them.
static bool read_idle(struct route_context *context, struct profile_params *params) {
    const char *idle = query_get(&context->exchange->query, "idle");
    int64_t is_on = params->format != FORMAT_TOP || !context->kind->has_idle;
    if (idle && !value_switch(idle, &is_on))
        return exchange_refuse(context->exchange, 400, "idle=%.100s is not on or off", idle);
    params->drops_idle = !is_on;
    return true;
}

// `cum` and `lines` need no value.
static bool read_top(struct exchange *exchange, struct profile_params *params) {
    params->top.column = params->column;
    for (size_t i = 0; i < exchange->query.count; i++) {
        const char *name = exchange->query.pairs[i].name, *text = exchange->query.pairs[i].value;
        bool *option = strcasecmp(name, "cum") == 0     ? &params->top.by_cum
                       : strcasecmp(name, "lines") == 0 ? &params->top.by_line
                                                        : NULL;
        if (!option && (strcasecmp(name, "top") != 0 || !*text))
            continue;
        int64_t value = true;
        if (params->format != FORMAT_TOP)
            return exchange_refuse(exchange, 400, "\"%s\" needs format=top", name);
        if (option && *text && !value_switch(text, &value))
            return exchange_refuse(exchange, 400, "%s=%.100s is not on or off", name, text);
        if (option)
            *option = value;
        else if (strcasecmp(text, "all") == 0)
            params->top.most_rows = SIZE_MAX;
        else if (value_count(text, &value) && value > 0)
            params->top.most_rows = (size_t)value;
        else
            return exchange_refuse(exchange, 400, "top=%.100s is not a number of rows, or all",
                                   text);
    }
    return true;
}

bool profile_params_read(struct route_context *context, struct profile_params *params) {
    params->kept = query_get(&context->exchange->query, "kept");
    bool is_read =
        read_format(context, params) &&
        (context->kind->is_timed ? read_timing : read_gap)(context, params) &&
        read_column(context, params) && read_frames(context, params) &&
        read_idle(context, params) && read_top(context->exchange, params) &&
        (params->kept || history_route_read_time(context, params->duration, &params->at));
    params->wait = params->at || params->kept ? 0 : params->duration;
    return is_read;
}
