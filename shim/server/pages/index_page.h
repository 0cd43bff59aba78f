// The index at /debug/pprof/. Its links are relative, so they work under a proxy's path prefix.
#pragma once

#include "shim/base/context.h"
#include "shim/report/caveat_list.h"
#include "shim/server/pages/index_stalls.h"
#include "shim/server/pages/page.h"
#include "shim/support/buffer.h"

#include <stdint.h>

enum index_kind {
    INDEX_TIMED,    // a profile that is recorded for `seconds`
    INDEX_SNAPSHOT, // a profile of the present
    INDEX_TRACE,    // recorded for `seconds`, for `go tool trace`
    INDEX_TEXT,     // to be read as it is
};

// As on Go's page, each name links to NAME?debug=1, whatever its kind.
struct index_route {
    const char *name;
    const char *purpose; // a line on when to use it
    enum index_kind kind;
    bool has_delta; // a snapshot that takes `seconds`
    bool has_count;
    int64_t count;
};

struct index_process {
    int64_t pid;
    const char *name;
    const char *title;
    int64_t threads;
    int64_t cpu_nanos;
    int64_t cost_nanos; // our part of that
    int64_t rss_bytes;
    const char *failure; // why it has no figures, to follow its name; or NULL
};

SERVER_ONLY static inline double index_page_cost_percent(const struct index_process *process) {
    return process->cpu_nanos ? 100 * (double)process->cost_nanos / (double)process->cpu_nanos : 0;
}

// How many values of a setting are listed, and how many processes with the same kind of finding.
enum { INDEX_MAX_VALUES = 4, INDEX_MAX_ALIKE = 3 };

struct index_setting {
    const char *name;
    bool is_live; // the config route can change it
    struct index_value {
        const char *text; // never a secret; empty if it is unset
        const struct index_process *first;
        size_t count; // of the processes that have it
    } values[INDEX_MAX_VALUES];
    size_t value_count;
    size_t other_count; // of the processes that have yet other values
};

struct index_caveat {
    const char *text;
    enum caveat_remedy remedy;
    const struct index_process *process; // or NULL: the one that the remedy is for
    size_t alike;                        // how many more with that remedy are left out
};

struct index_page {
    const char *program;
    const struct index_route *routes; // in the order shown, within each kind
    size_t route_count;
    const struct index_process *processes;
    size_t process_count;
    const struct index_setting *settings;
    size_t setting_count;
    const struct index_caveat *caveats;
    size_t caveat_count;
    struct index_stalls *stalls;
    bool is_group, needs_token;

    // The request's filters, decoded, or NULL. Every link carries them on.
    const char *pid;
    const char *process;
};

SERVER_ONLY void index_page_write(struct buffer *page, const struct index_page *index);
