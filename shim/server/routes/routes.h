// Every route, in one table. docs/routes.md says what each gives.
#pragma once

#include "shim/group/gather.h"
#include "shim/server/http/exchange.h"
#include "shim/server/pages/index_page.h"
#include "shim/server/routes/params.h"

#define ROUTES_ROOT "/debug/pprof/"

// A request on its way through a route.
struct route_context {
    struct exchange *exchange;
    const char *name;               // of the route, as it was asked for
    const struct report_kind *kind; // if it is a profile
    struct selection selection;     // has one process at least
    struct process_info main;       // of those selected
};

// Those that are not in report_kinds. Ends with a row of zeros.
extern const struct route {
    const char *name;
    void (*answer)(struct route_context *context);
    unsigned params; // the groups of params.h that it takes
    bool takes_post;
    bool has_raw_query; // its query need not be a form, and may have any parameter
    enum index_kind index_kind;
    const char *purpose; // NULL keeps it off the index
} routes_table[];

SERVER_ONLY void routes_answer(struct exchange *exchange);

// Sets `main` to a process that is more than a moment old, and so no command in a script.
SERVER_ONLY void routes_choose_lasting_main(struct route_context *context);

// A gathering of the selected processes, or of only the main one, to be completed and run.
SERVER_ONLY struct gathering routes_ask_all(struct route_context *context,
                                            enum question_topic topic);
SERVER_ONLY struct gathering routes_ask_main(struct route_context *context,
                                             enum question_topic topic);

// Runs a gathering and gives its first good answer. If there is none, the request is refused.
SERVER_ONLY const struct answer *routes_gather(struct route_context *context,
                                               struct gathering *gathering);

// Reads `seconds`, leaving `duration` as it is unless that is a positive time. False, with the
// request refused, if it is over `most_seconds` or is a number that can't be read.
SERVER_ONLY bool routes_read_seconds(struct route_context *context, int64_t most_seconds,
                                     int64_t *duration);
