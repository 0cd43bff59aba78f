#include "shim/server/routes/overview.h"

#include "encoder/escape.h"
#include "shim/group/shut_out.h"
#include "shim/server/routes/config.h"
#include "shim/server/token.h"

#include <inttypes.h>
#include <string.h>

// No true figure comes near this, and sums of such can't overflow.
#define LARGEST_FIGURE (INT64_MAX / 4)

enum { MAX_ROUTES = 32, MAX_CAVEATS = 48 };

struct overview {
    struct index_page page;
    struct index_route routes[MAX_ROUTES];
    struct index_caveat caveats[MAX_CAVEATS];
};

static int64_t next_figure(struct question_fields *fields) {
    int64_t figure = question_next_number(fields);
    return figure < 0 || figure > LARGEST_FIGURE ? 0 : figure;
}

// A process that failed to answer is still listed, with zeros.
static struct question_fields read_status(const struct answer *answer,
                                          struct index_process *process, int64_t *parent) {
    struct question_fields fields = {&answer->bytes, answer->failure ? answer->bytes.size : 0};
    *process = (struct index_process){.pid = answer->info.pid, .name = answer->info.name};
    *parent = next_figure(&fields);
    process->threads = next_figure(&fields);
    process->rss_bytes = next_figure(&fields);
    process->cpu_nanos = next_figure(&fields);
    process->cost_nanos = next_figure(&fields);
    process->title = question_next_text(&fields);
    return fields;
}

static void write_process(struct buffer *out, const struct answer *answer) {
    struct index_process process;
    int64_t parent;
    read_status(answer, &process, &parent);
    buffer_format(out, "{\"pid\": %" PRId64 ", \"ppid\": %" PRId64 ", \"name\": ", process.pid,
                  parent);
    escape_json(out, process.name);
    buffer_append_text(out, ", \"title\": ");
    escape_json(out, process.title);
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
        write_process(out, &gathering.answers[i]);
    }
    buffer_append_text(out, "\n]\n");
}

// The profiles come first, in the order of report_kinds.
static void list_routes(struct overview *overview) {
    size_t *count = &overview->page.route_count;
    for (const struct report_kind *kind = report_kinds; kind->name && *count < MAX_ROUTES; kind++)
        overview->routes[(*count)++] =
            (struct index_route){kind->name, kind->purpose,
                                 kind->is_timed ? INDEX_TIMED : INDEX_SNAPSHOT, kind->has_delta, 0};
    for (const struct route *route = routes_table; route->name && *count < MAX_ROUTES; route++)
        if (route->purpose)
            overview->routes[(*count)++] =
                (struct index_route){route->name, route->purpose, .kind = route->index_kind};
}

static void add_caveat(struct overview *overview, struct index_caveat caveat) {
    size_t *count = &overview->page.caveat_count;
    for (size_t i = 0; i < *count; i++)
        if (overview->caveats[i].process == caveat.process &&
            strcmp(overview->caveats[i].text, caveat.text) == 0)
            return;
    if (*count < MAX_CAVEATS)
        overview->caveats[(*count)++] = caveat;
}

static void add_process(struct overview *overview, const struct gathering *gathering,
                        const struct answer *answer, struct index_process *process) {
    int64_t parent;
    struct question_fields fields = read_status(answer, process, &parent);
    for (size_t i = 0; i < MAX_ROUTES && report_kinds[i].name; i++)
        overview->routes[i].count = profile_sum(overview->routes[i].count, next_figure(&fields));
    if (answer->failure)
        add_caveat(overview, (struct index_caveat){
                                 .text = gather_describe_failure(gathering->arena, answer)});
    for (size_t i = 0; i < MAX_CAVEATS; i++) {
        int64_t remedy = next_figure(&fields);
        struct index_caveat caveat = {question_next_text(&fields),
                                      remedy < REMEDIES ? remedy : REMEDY_NONE, NULL};
        if (!*caveat.text)
            break;
        // A remedy is for one process. What many workers say alike, with none, is said once.
        if (gathering->count > 1 && caveat.remedy)
            caveat.process = process;
        else if (gathering->count > 1)
            caveat.text = arena_format(gathering->arena, "%s: %s", process->name, caveat.text);
        add_caveat(overview, caveat);
    }
}

void overview_index(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct gathering gathering = routes_ask_all(context, QUESTION_OVERVIEW);
    const struct answer *first = routes_gather(context, &gathering);
    struct index_process *processes =
        first ? ARENA_NEW(&exchange->work, struct index_process, gathering.count) : NULL;
    if (!processes)
        return;
    struct overview overview = {.page = {.program = context->main.name,
                                         .routes = overview.routes,
                                         .processes = processes,
                                         .process_count = gathering.count,
                                         .caveats = overview.caveats,
                                         .needs_token = token_is_required(),
                                         .pid = query_get(&exchange->query, "pid"),
                                         .process = context->selection.glob}};
    list_routes(&overview);
    const char *shut_out[SHUT_OUT_MAX];
    for (size_t i = 0, count = shut_out_list(&exchange->work, shut_out); i < count; i++)
        add_caveat(&overview, (struct index_caveat){.text = shut_out[i]});
    for (size_t i = 0; i < gathering.count; i++)
        add_process(&overview, &gathering, &gathering.answers[i], &processes[i]);

    struct gathering in_force = routes_ask_all(context, QUESTION_SETTINGS);
    in_force.selection = (struct selection){.pid = first->info.pid};
    gather(&in_force);
    if (in_force.count > 0 && !in_force.answers[0].failure)
        config_list(&exchange->work, &in_force.answers[0], &overview.page);
    exchange->content = CONTENT_PAGE;
    index_page_write(&exchange->body, &overview.page);
}
