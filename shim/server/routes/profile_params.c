#include "shim/server/routes/profile_params.h"

#include "shim/base/settings.h"
#include "shim/base/value.h"

#include <strings.h>

#define STANDARD_DURATION (30 * SECOND)

enum { MOST_SECONDS = 86400 };

static const char *const format_names[] = {
    [FORMAT_PPROF] = "pprof", [FORMAT_FOLDED] = "folded", [FORMAT_FLAME] = "flame"};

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

bool profile_params_read(struct visit *visit, struct order *order) {
    return read_format(visit, order) &&
           (visit->kind->is_timed ? read_timing : read_gap)(visit, order) &&
           read_column(visit, order);
}
