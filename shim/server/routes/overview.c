#include "shim/server/routes/overview.h"

#include "encoder/escape.h"
#include "shim/group/shut_out.h"
#include "shim/server/routes/config.h"
#include "shim/server/token.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_ROUTES = 32, MAX_CAVEATS = 48, KEPT_FOR_FINDINGS = 16 };

struct overview {
    struct index_page page;
    struct index_route routes[MAX_ROUTES];
    struct index_caveat caveats[MAX_CAVEATS];
    struct index_setting settings[RATES_ROWS];
    struct index_stalls stalls;
    size_t most_alike;
};

// A process that failed to answer is still listed, with zeros.
static struct question_fields read_status(const struct answer *answer, size_t start,
                                          struct index_process *process, int64_t *parent) {
    struct question_fields fields = {&answer->bytes, answer->failure ? answer->bytes.size : start};
    *process = (struct index_process){.pid = answer->info.pid, .name = answer->info.name};
    *parent = question_next_figure(&fields);
    process->threads = question_next_figure(&fields);
    process->rss_bytes = question_next_figure(&fields);
    process->cpu_nanos = question_next_figure(&fields);
    process->cost_nanos = question_next_figure(&fields);
    process->title = question_next_text(&fields);
    return fields;
}

static void write_process(struct buffer *out, const struct answer *answer, bool has_title) {
    struct index_process process;
    int64_t parent;
    read_status(answer, 0, &process, &parent);
    buffer_format(out, "{\"pid\": %" PRId64 ", \"ppid\": %" PRId64 ", \"name\": ", process.pid,
                  parent);
    escape_json(out, process.name);
    if (has_title) {
        buffer_append_text(out, ", \"title\": ");
        escape_json(out, process.title);
    }
    buffer_format(out,
                  ", \"threads\": %" PRId64 ", \"rss_bytes\": %" PRId64
                  ", \"cpu_seconds\": %" PRId64 ".%03" PRId64,
                  process.threads, process.rss_bytes, process.cpu_nanos / SECOND,
                  process.cpu_nanos % SECOND / MILLISECOND);
    buffer_format(out, ", \"cost_seconds\": %.6f, \"cost_percent\": %.2f",
                  (double)process.cost_nanos / SECOND, index_page_cost_percent(&process));
    if (answer->info.is_wrapper)
        buffer_append_text(out, ", \"wrapper\": true");
    if (answer->info.local_pid != process.pid)
        buffer_format(out, ", \"local_pid\": %" PRId64, answer->info.local_pid);
    if (answer->failure) {
        buffer_append_text(out, ", \"error\": ");
        escape_json(out, answer->failure);
    }
    buffer_append_text(out, "}");
}

void overview_processes(struct route_context *context) {
    struct buffer *out = &context->exchange->body;
    struct gathering gathering = routes_ask_all(context, QUESTION_STATUS);
    gather(&gathering);
    context->exchange->content = CONTENT_JSON;
    buffer_append_text(out, "[");
    for (size_t i = 0; i < gathering.count; i++) {
        buffer_append_text(out, i ? ",\n  " : "\n  ");
        // A bundle has no command lines.
        write_process(out, &gathering.answers[i], !exchange_is_part(context->exchange));
    }
    buffer_append_text(out, "\n]\n");
}

// The profiles come first, in the order of report_kinds.
static void list_routes(struct overview *overview) {
    size_t *count = &overview->page.route_count;
    for (const struct report_kind *kind = report_kinds; kind->name && *count < MAX_ROUTES; kind++)
        overview->routes[(*count)++] = (struct index_route){
            kind->name, kind->purpose, kind->is_timed ? INDEX_TIMED : INDEX_SNAPSHOT,
            kind->has_delta, .has_count = kind->count || kind->table};
    for (const struct route *route = routes_table; route->name && *count < MAX_ROUTES; route++)
        if (route->purpose)
            overview->routes[(*count)++] =
                (struct index_route){route->name, route->purpose, .kind = route->index_kind};
}

// What many workers say alike is said once. If it has a remedy, the largest few are named, so that
// one kind of finding does not crowd out another.
static void add_caveat(struct overview *overview, struct index_caveat caveat) {
    size_t *count = &overview->page.caveat_count, named = 0;
    struct index_caveat *smallest = NULL, *last = NULL;
    for (struct index_caveat *known = overview->caveats; known < overview->caveats + *count;
         known++) {
        if (known->process == caveat.process && strcmp(known->text, caveat.text) == 0)
            return;
        if (!caveat.process || known->remedy != caveat.remedy || known->process == caveat.process)
            continue;
        named++;
        last = known;
        smallest = smallest && smallest->process->rss_bytes <= known->process->rss_bytes ? smallest
                                                                                         : known;
    }
    if (smallest && named >= overview->most_alike) {
        caveat.alike = smallest->alike;
        *smallest = caveat.process->rss_bytes > smallest->process->rss_bytes ? caveat : *smallest;
        last->alike++;
    } else if (*count < (caveat.remedy ? MAX_CAVEATS : MAX_CAVEATS - KEPT_FOR_FINDINGS)) {
        overview->caveats[(*count)++] = caveat;
    }
}

static void add_process(struct overview *overview, struct arena *arena, const struct answer *answer,
                        struct index_process *processes) {
    struct stall_list stalls =
        stall_list_read(arena, answer->bytes.bytes, answer->failure ? 0 : answer->bytes.size);
    index_stalls_add(&overview->stalls, &answer->info, &stalls);
    if (answer->has_exited)
        return;
    int64_t parent;
    struct index_process *process = &processes[overview->page.process_count++];
    struct question_fields fields = read_status(answer, stalls.size, process, &parent);
    if ((process->failure = answer->failure))
        return;
    overview->page.setting_count = config_list(arena, &fields, process, overview->settings);
    for (size_t i = 0; i < MAX_ROUTES && report_kinds[i].name; i++)
        overview->routes[i].count =
            profile_sum(overview->routes[i].count, question_next_figure(&fields));
    for (size_t i = 0; i < MAX_CAVEATS; i++) {
        int64_t remedy = question_next_figure(&fields);
        struct index_caveat caveat = {question_next_text(&fields),
                                      .remedy = remedy < REMEDIES ? remedy : REMEDY_NONE};
        if (!*caveat.text)
            break;
        if (overview->page.is_group && caveat.remedy)
            caveat.process = process;
        else if (overview->page.is_group)
            caveat.text = arena_format(arena, "%s: %s", process->name, caveat.text);
        add_caveat(overview, caveat);
    }
}

const struct index_page *overview_take(struct route_context *context, size_t most_alike) {
    struct arena *arena = &context->exchange->work;
    struct gathering gathering = routes_ask_all(context, QUESTION_OVERVIEW);
    if (!routes_gather(context, &gathering))
        return NULL;
    struct index_process *processes = ARENA_NEW(arena, struct index_process, gathering.count);
    struct overview *overview = ARENA_NEW(arena, struct overview, 1);
    if (!processes || !overview)
        return NULL;
    overview->page = (struct index_page){.program = context->main.name,
                                         .routes = overview->routes,
                                         .processes = processes,
                                         .stalls = &overview->stalls,
                                         .is_group = roster_count() > 0,
                                         .settings = overview->settings,
                                         .caveats = overview->caveats,
                                         .needs_token = token_is_required(),
                                         .pid = query_get(&context->exchange->query, "pid"),
                                         .process = context->selection.glob};
    overview->stalls.arena = arena;
    overview->most_alike = most_alike;
    list_routes(overview);
    const char *shut_out[SHUT_OUT_MAX];
    for (size_t i = 0, count = shut_out_list(arena, shut_out); i < count; i++)
        add_caveat(overview, (struct index_caveat){.text = shut_out[i]});
    for (size_t i = 0; i < gathering.count; i++) {
        add_process(overview, arena, &gathering.answers[i], processes);
        allocator_pace_at(&arena->allocator, i);
    }
    return &overview->page;
}

void overview_index(struct route_context *context) {
    const struct index_page *page = overview_take(context, INDEX_MAX_ALIKE);
    if (!page)
        return;
    context->exchange->content = CONTENT_PAGE;
    index_page_write(&context->exchange->body, page);
}
