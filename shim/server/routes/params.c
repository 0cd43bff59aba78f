#include "shim/server/routes/params.h"

#include "shim/base/config/settings.h"

#include <string.h>
#include <strings.h>

#define NO_HISTORY "it has no history"
#define NO_PROFILE "it is not a profile"

static const struct param {
    const char *name;
    unsigned group;    // 0 if every route takes it
    const char *cause; // why a route would not
} params[] = {
    {"seconds", PARAMS_SECONDS, "it can't be recorded over a time"},
    {"hz", PARAMS_HZ, "it has no rate that a request can choose"},
    {"at", PARAMS_PAST, NO_HISTORY},
    {"ago", PARAMS_PAST, NO_HISTORY},
    {"idle", PARAMS_IDLE, "it does not tell idle threads from others"},
    {"format", PARAMS_PROFILE, NO_PROFILE ", and has one format"},
    {"frames", PARAMS_PROFILE, NO_PROFILE},
    {"kept", PARAMS_PROFILE, NO_PROFILE},
    {"sample_index", PARAMS_PROFILE, NO_PROFILE},
    {"top", PARAMS_PROFILE, NO_PROFILE},
    {"cum", PARAMS_PROFILE, NO_PROFILE},
    {"lines", PARAMS_PROFILE, NO_PROFILE},
    {.name = "pid"},
    {.name = "process"},
};

unsigned params_of_kind(const struct report_kind *kind) {
    return PARAMS_PROFILE | (kind->is_timed || kind->has_delta ? PARAMS_SECONDS : 0) |
           (kind->has_rate ? PARAMS_HZ : 0) | (kind->has_past ? PARAMS_PAST : 0) |
           (kind->has_idle ? PARAMS_IDLE : 0);
}

static bool refuse(struct exchange *exchange, const char *route, const struct param *param) {
    struct buffer takers = {.allocator = &exchange->work.allocator};
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (params_of_kind(kind) & param->group & (PARAMS_HZ | PARAMS_PAST | PARAMS_IDLE))
            buffer_format(&takers, "%s%s", takers.size ? ", " : ". These take it: ", kind->name);
    bool is_history =
        strcmp(route, "history") == 0 && param->group & (PARAMS_SECONDS | PARAMS_HZ | PARAMS_PAST);
    return exchange_refuse(exchange, 400, "\"%s\" is not supported for %s: %s%s", param->name,
                           *route ? route : "the index",
                           is_history ? "it gives every point that is kept" : param->cause,
                           buffer_text(&takers));
}

static bool is_rate(const char *name) {
    for (const struct setting *setting = settings_table; setting->variable; setting++)
        if (setting->is_live &&
            (strcasecmp(name, setting->key) == 0 || strcasecmp(name, setting->variable) == 0))
            return true;
    return false;
}

static bool check_pair(struct exchange *exchange, const char *route, unsigned taken,
                       const struct query_pair *pair) {
    if (is_rate(pair->name) && !(taken & PARAMS_RATES && exchange_is_method(exchange, "POST")))
        return exchange_refuse(
            exchange, 400, "\"%s\" is a setting: POST it to config, as curl -d does", pair->name);
    for (const struct param *param = params; param < params + COUNT_OF(params); param++) {
        if (strcasecmp(pair->name, param->name) != 0)
            continue;
        if (param->group & ~taken)
            return refuse(exchange, route, param);
        // Go takes the first `seconds`, and a scraper may add its own to the user's.
        const char *first = query_get(&exchange->query, param->name);
        if (param->group != PARAMS_SECONDS && (!first || strcmp(first, pair->value) != 0))
            return exchange_refuse(exchange, 400, "\"%s\" is given twice: give one value",
                                   param->name);
    }
    return true;
}

bool params_check(struct exchange *exchange, const char *route, unsigned taken) {
    const struct query *query = &exchange->query;
    for (const struct query_pair *pair = query->pairs; pair < query->pairs + query->count; pair++)
        if (*pair->value && !check_pair(exchange, route, taken, pair))
            return false;
    return true;
}

bool params_look_back(const struct query *query) {
    return query_get(query, "at") || query_get(query, "ago");
}
