#include "shim/server/routes/config.h"

#include "encoder/escape.h"
#include "shim/base/config/value.h"
#include "shim/base/io/log.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

// Largest first, down to a worth of 1.
struct unit {
    int64_t worth;
    const char *name;
};

static const struct unit sizes[] = {{GIB, "GiB"}, {MIB, "MiB"}, {KIB, "KiB"}, {1, ""}};
static const struct unit times[] = {
    {MINUTE, "m"}, {SECOND, "s"}, {MILLISECOND, "ms"}, {MICROSECOND, "us"}, {1, "ns"}};
static const struct unit counts[] = {{1, ""}};

static const char *as_typed(struct arena *arena, const struct setting *setting, int64_t value) {
    const _Atomic int64_t *number = setting->number;
    if (number == &settings.keeps_all_frames)
        return value ? "all" : "own";
    if (value == 0)
        return "off";
    if (number == &settings.perf || number == &settings.js_heap)
        return value == SETTINGS_AUTO ? "auto" : "on";
    if (number == &settings.log)
        return value == LOG_LEVEL_INFO ? "info" : "error";
    if (number == &settings.sigquit || number == &settings.summary ||
        number == &settings.runtimes || number == &settings.patch)
        return "on";
    if (number == &settings.dump_at && value < 0)
        return arena_format(arena, "%g%%", -(double)value / 100);
    if (number == &settings.budget)
        return arena_format(arena, "%g%%", (double)value / 100);
    const struct unit *unit = counts;
    if (number == &settings.dir_limit || number == &settings.heap_rate ||
        number == &settings.dump_at)
        unit = sizes;
    else if (number == &settings.history || number == &settings.block_rate ||
             number == &settings.interval || number == &settings.stall)
        unit = times;
    while (value % unit->worth != 0)
        unit++;
    return arena_format(arena, "%" PRId64 "%s", value / unit->worth, unit->name);
}

static const char *next_as_typed(struct arena *arena, const struct setting *setting,
                                 struct question_fields *fields) {
    return setting->text ? question_next_text(fields)
                         : as_typed(arena, setting, question_next_number(fields));
}

static void count_value(struct index_setting *setting, const char *text,
                        const struct index_process *process) {
    size_t i = 0;
    while (i < setting->value_count && strcmp(setting->values[i].text, text) != 0)
        i++;
    if (i == INDEX_MAX_VALUES)
        setting->other_count++;
    else if (i < setting->value_count)
        setting->values[i].count++;
    else
        setting->values[setting->value_count++] = (struct index_value){text, process, 1};
}

size_t config_list(struct arena *arena, struct question_fields *fields,
                   const struct index_process *process, struct index_setting listed[RATES_ROWS]) {
    size_t count = 0;
    for (const struct setting *setting = settings_table; setting->variable && count < RATES_ROWS;
         setting++) {
        if (!setting->key)
            continue;
        listed[count].name = setting->variable;
        listed[count].is_live = setting->is_live;
        count_value(&listed[count++], next_as_typed(arena, setting, fields), process);
    }
    return count;
}

// The rates are numbers, for scripts. The other settings are text.
static void write_json(struct buffer *out, const struct gathering *gathering,
                       const struct answer *answer) {
    struct question_fields fields = {.bytes = &answer->bytes};
    const char *separator = "{";
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        if (!setting->key)
            continue;
        buffer_format(out, "%s\n  \"%s\": ", separator, setting->key);
        separator = ",";
        if (setting->is_live)
            buffer_format(out, "%" PRId64, question_next_number(&fields));
        else
            escape_json(out, next_as_typed(gathering->arena, setting, &fields));
    }
    size_t failures = 0;
    for (size_t i = 0; i < gathering->count; i++)
        if (gathering->answers[i].failure)
            buffer_format(out, "%s%" PRId64, failures++ ? ", " : ",\n  \"unanswered\": [",
                          gathering->answers[i].info.pid);
    buffer_append_text(out, failures ? "]\n}\n" : "\n}\n");
}

static bool read_change(struct exchange *exchange, const struct query_pair *pair,
                        struct rates *rates) {
    struct buffer known = {.allocator = &exchange->work.allocator};
    for (size_t i = 0; i < RATES_ROWS && settings_table[i].variable; i++) {
        const struct setting *setting = &settings_table[i];
        if (!setting->is_live)
            continue;
        buffer_format(&known, "%s%s", known.size ? ", " : "", setting->key);
        if (strcasecmp(pair->name, setting->key) != 0 &&
            strcasecmp(pair->name, setting->variable) != 0)
            continue;
        rates->rows[i].time = clock_now();
        return settings_parse(setting, pair->value, &rates->rows[i].value) ||
               exchange_refuse(exchange, 400, "%s=\"%.100s\" is not understood: %sgive %s",
                               setting->key, pair->value, value_doubt(pair->value),
                               setting->accepted);
    }
    return exchange_refuse(exchange, 400, "\"%.100s\" can't be set here; these can: %s", pair->name,
                           buffer_text(&known));
}

static bool read_changes(struct exchange *exchange, struct rates *rates) {
    if (request_is_cross_site(&exchange->request))
        return exchange_refuse(exchange, 403, "Another site's page may not change the settings");
    for (size_t i = 0; i < exchange->query.count; i++) {
        const struct query_pair *pair = &exchange->query.pairs[i];
        if (strcmp(pair->name, "pid") != 0 && strcmp(pair->name, "process") != 0 &&
            !read_change(exchange, pair, rates))
            return false;
    }
    return true;
}

void config_answer(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct gathering gathering = routes_ask_main(context, QUESTION_SETTINGS);
    struct rates rates = {0};
    if (exchange_is_method(exchange, "POST")) {
        if (!read_changes(exchange, &rates))
            return;
        gathering = routes_ask_all(context, QUESTION_SETTINGS);
        gathering.question.is_for_group = !context->selection.pid && !context->selection.glob;
        gathering.details = &rates;
        gathering.details_size = sizeof rates;
        // Now, for a process that joins before this one has answered.
        if (gathering.question.is_for_group)
            rates_remember(&rates);
    }
    const struct answer *answer = routes_gather(context, &gathering);
    if (answer) {
        exchange->content = CONTENT_JSON;
        write_json(&exchange->body, &gathering, answer);
    }
}
