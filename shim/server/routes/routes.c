#include "shim/server/routes/routes.h"

#include "shim/base/config/value.h"
#include "shim/group/departed.h"
#include "shim/group/lost.h"
#include "shim/process/self.h"
#include "shim/server/pages/flame.h"
#include "shim/server/routes/bundle.h"
#include "shim/server/routes/config.h"
#include "shim/server/routes/history.h"
#include "shim/server/routes/overview.h"
#include "shim/server/routes/profiles.h"
#include "shim/server/routes/relay.h"
#include "shim/server/routes/stalls.h"
#include "shim/server/routes/summary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
// A process that lives for less is a command in a script, not the main application.
#define LEAST_MAIN_AGE (250 * MILLISECOND)

const struct route routes_table[] = {
    {"", .answer = overview_index},
    {"summary", summary_route_answer, PARAMS_PAST, .index_kind = INDEX_TEXT,
     .purpose = "One screen of text: what is wrong, and where CPU time, memory and waiting go."},
    {"trace", relay_trace, PARAMS_SECONDS, .index_kind = INDEX_TRACE,
     .purpose =
         "What each thread did, and when. For a pause or a slow request that averages hide."},
    {"bundle", bundle_answer, .index_kind = INDEX_TEXT,
     .purpose = "Downloads all that is known now as one .tar.gz, to attach to a ticket."},
    {"memory", relay_memory, .index_kind = INDEX_TEXT,
     .purpose = "Where the resident memory is. For when it is far above the heap."},
    {"history", history_route_answer, .index_kind = INDEX_TEXT,
     .purpose = "CPU time, memory, lock delay and stalls over the last hour, as JSON."},
    {"processes", overview_processes, .index_kind = INDEX_TEXT,
     .purpose = "The processes behind this port, as JSON."},
    {"config", config_answer, PARAMS_RATES, .takes_post = true, .index_kind = INDEX_TEXT,
     .purpose = "The settings in force, as JSON. POST to it to change a sampling rate."},
    {"cmdline", relay_cmdline, .index_kind = INDEX_TEXT,
     .purpose = "The command line, as ps shows it now."},
    // Some versions of pprof send it the query of the profile that they are naming.
    {"symbol", relay_symbol, .takes_post = true, .has_raw_query = true, .index_kind = INDEX_TEXT,
     .purpose = "Names the functions at addresses, given as ?0x1234+0x5678. pprof uses it."},
    {0},
};

static const struct route profile_route = {.answer = profiles_answer};

// Paths outside ROUTES_ROOT. Each either is a route or leads to ROUTES_ROOT.
static const struct {
    const char *path, *route;
} other_paths[] = {{"/debug/fgprof", "wall"}, {"/debug/pprof", NULL}, {"/", NULL}};

// The route's name, or NULL if the reply is already made.
static const char *resolve_path(struct exchange *exchange) {
    const struct request *request = &exchange->request;
    const char *path = request_clean_path(&exchange->arena.allocator, request->path);
    // A proxy may have renamed the last word, so in a browser the page adds its own final slash.
    if (strcmp(request->path, "/debug/pprof") == 0 && request_is_for_reader(request))
        return "";
    const char *name =
        strncmp(path, ROUTES_ROOT, strlen(ROUTES_ROOT)) == 0 ? path + strlen(ROUTES_ROOT) : NULL;
    for (size_t i = 0; i < COUNT_OF(other_paths); i++) {
        if (strcmp(path, other_paths[i].path) == 0) {
            name = other_paths[i].route ? other_paths[i].route : "";
            path = other_paths[i].route ? path : ROUTES_ROOT;
        }
    }
    if (!name) {
        exchange_refuse(exchange, 404, "Not found: the profiles are under " ROUTES_ROOT);
    } else if (strcmp(path, request->path) != 0) {
        exchange_redirect(exchange, path);
        return NULL;
    }
    return name;
}

static const struct route *find_route(struct route_context *context) {
    for (const struct route *route = routes_table; route->name; route++)
        if (strcmp(route->name, context->name) == 0)
            return route;
    if ((context->kind = kinds_find(context->name)))
        return &profile_route;
    exchange_refuse(context->exchange, 404, "Unknown profile");
    return NULL;
}

static bool check_method(struct exchange *exchange, const struct route *route) {
    if (exchange_is_method(exchange, "GET") || exchange_is_method(exchange, "HEAD") ||
        (route->takes_post && exchange_is_method(exchange, "POST")))
        return true;
    exchange->header = route->takes_post ? "Allow: GET, HEAD, POST" : "Allow: GET, HEAD";
    return exchange_refuse(exchange, 405, "Method Not Allowed");
}

static bool read_parameters(struct route_context *context, const struct route *route) {
    struct exchange *exchange = context->exchange;
    const char *fault = query_add_form(&exchange->query, exchange->request.query);
    if (!fault && !route->has_raw_query && exchange_is_method(exchange, "POST")) {
        const char *body = value_skip_byte_order_mark(buffer_text(&exchange->request.body));
        fault = body[strspn(body, " \t\r\n")] == '{' ? query_add_json(&exchange->query, body)
                                                     : query_add_form(&exchange->query, body);
    }
    if (fault)
        return exchange_refuse(exchange, 400, "%s", fault);
    return route->has_raw_query ||
           params_check(exchange, context->name,
                        context->kind ? params_of_kind(context->kind) : route->params);
}

static bool looks_back(const struct route_context *context) {
    bool has_past = context->kind || strcmp(context->name, "summary") == 0;
    return has_past ? params_look_back(&context->exchange->query) || stalls_route_is_asked(context)
                    : strcmp(context->name, "history") == 0;
}

static bool select_departed(struct route_context *context) {
    if (!looks_back(context))
        return false;
    for (const struct departed *gone = departed_first(); gone; gone = gone->next) {
        if (roster_selects(&context->selection, &gone->info)) {
            context->main = gone->info;
            return true;
        }
    }
    return false;
}

// Servers such as PostgreSQL write each process's role into its title, at any time. The glob may
// match any part of it. A wrapper's title has the command that it ran, so it is left out.
static bool select_by_title(struct route_context *context) {
    struct arena *arena = &context->exchange->arena;
    const char *glob = context->selection.glob;
    struct gathering titles = {arena, .question.topic = QUESTION_TITLE, .details = glob,
                               .details_size = strlen(glob)};
    gather(&titles);
    uint64_t *titled = ARENA_NEW(arena, uint64_t, titles.count + 1);
    for (size_t i = 0; titled && i < titles.count; i++)
        if (!titles.answers[i].info.is_wrapper && titles.answers[i].bytes.size > 0)
            titled[context->selection.titled_count++] = titles.answers[i].info.identity;
    context->selection.titled = titled;
    return roster_find_main(&context->selection, &context->main);
}

static bool select_processes(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    // A kept profile outlasts the processes that it is of.
    if (context->kind && query_get(&exchange->query, "kept"))
        return roster_find_main(&context->selection, &context->main);
    const char *pid = query_get(&exchange->query, "pid");
    const char *glob = query_get(&exchange->query, "process");
    context->selection = (struct selection){.pid = pid ? strtoll(pid, NULL, 10) : 0, .glob = glob};
    if (pid && (pid[strspn(pid, DIGITS)] || context->selection.pid == 0))
        return exchange_refuse(exchange, 400, "pid=%.100s is not a process id", pid);
    if (glob && strlen(glob) > QUESTION_LONGEST_GLOB)
        return exchange_refuse(exchange, 400,
                               "process may have %d bytes at most: any part of a title will do",
                               QUESTION_LONGEST_GLOB);
    if (roster_find_main(&context->selection, &context->main) || select_departed(context) ||
        (glob && select_by_title(context)))
        return true;
    const char *lost =
        looks_back(context) ? lost_describe(&exchange->work, &context->selection, 0, 1) : NULL;
    if (lost)
        return exchange_refuse(exchange, 404, "%s", lost);
    return exchange_refuse(
        exchange, 404, "No process here has%s%.100s%s%.100s; " ROUTES_ROOT "processes lists them",
        pid ? " pid=" : "", pid ? pid : "", glob ? " process=" : "", glob ? glob : "");
}

// A person gets the refusal on a page, which has a way back.
static void show_refusal(const struct route_context *context) {
    struct exchange *exchange = context->exchange;
    const char *line = arena_format(&exchange->arena, "%s", buffer_text(&exchange->body));
    buffer_resize(&exchange->body, 0);
    exchange->content = CONTENT_PAGE;
    flame_write_head(&exchange->body, &(struct flame_head){context->name, .program = self.name});
    flame_write_error(&exchange->body, line);
}

void routes_answer(struct exchange *exchange) {
    struct route_context context = {.exchange = exchange, .name = resolve_path(exchange)};
    const struct route *route = context.name ? find_route(&context) : NULL;
    if (route && check_method(exchange, route) && read_parameters(&context, route) &&
        select_processes(&context))
        route->answer(&context);
    if (route && exchange->status >= 400 && !exchange->has_sent_head &&
        request_is_for_reader(&exchange->request))
        show_refusal(&context);
}

struct gathering routes_ask_all(struct route_context *context, enum question_topic topic) {
    return (struct gathering){.arena = &context->exchange->work,
                              .selection = context->selection,
                              .question.topic = topic};
}

void routes_choose_lasting_main(struct route_context *context) {
    struct selection lasting = context->selection;
    lasting.least_age = LEAST_MAIN_AGE;
    struct process_info main;
    if (roster_find_main(&lasting, &main) || (!lasting.pid && !lasting.glob))
        context->main = main;
}

struct gathering routes_ask_main(struct route_context *context, enum question_topic topic) {
    int64_t now = clock_now(), started = context->main.started;
    if (!context->selection.pid && context->main.identity != self.identity &&
        started > now - LEAST_MAIN_AGE) {
        task_sleep((started < now ? started : now) + LEAST_MAIN_AGE);
        routes_choose_lasting_main(context);
    }
    struct gathering gathering = routes_ask_all(context, topic);
    gathering.selection = (struct selection){.pid = context->main.pid};
    return gathering;
}

const struct answer *routes_gather(struct route_context *context, struct gathering *gathering) {
    gather(gathering);
    // The main process may have gone just as it was asked.
    struct process_info unused;
    if (gathering->selection.pid != context->selection.pid && !context->exchange->has_sent_head &&
        (gathering->count == 0 || gathering->answers[0].failure) &&
        !roster_find_main(&gathering->selection, &unused)) {
        gathering->count = 0;
        routes_choose_lasting_main(context);
        gathering->selection.pid = context->main.pid;
        gather(gathering);
    }
    const struct answer *first = gather_first_answer(gathering);
    if (!first)
        exchange_refuse(context->exchange, 503, "No answer: %s",
                        gather_describe_silence(gathering));
    return first;
}

bool routes_read_seconds(struct route_context *context, int64_t most_seconds, int64_t *duration) {
    const char *text = query_get(&context->exchange->query, "seconds");
    int64_t given = 0;
    if (!text)
        return true;
    // As in Go, what is no number at all means the default. Plain digits can only be too many.
    if (!value_duration(text, SECOND, &given) && strspn(text, DIGITS) > 0) {
        if (text[strspn(text, DIGITS)])
            return exchange_refuse(
                context->exchange, 400,
                "seconds=%.100s is not a length of time: %sgive one such as 10, 0.5 or 2m", text,
                value_doubt(text));
        given = NEVER;
    }
    if (given > most_seconds * SECOND)
        return exchange_refuse(context->exchange, 400, "seconds may be %" PRId64 " at most",
                               most_seconds);
    if (given > 0)
        *duration = given;
    return true;
}
