#include "shim/server/routes/bundle.h"

#include "encoder/escape.h"
#include "encoder/tar.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/file.h"
#include "shim/base/libc.h"
#include "shim/group/collect.h"
#include "shim/server/routes/summary_figures.h"

#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>

// A file is held whole, since its size goes before it in the archive.
#define LARGEST_FILE (16 * MIB)
// The span of a timed profile's second file, so that an hour of calm does not hide an incident.
#define RECENT MINUTE
// For a timed profile that has no past.
#define BRIEFLY "seconds=1"

static const struct {
    const char *file, *route, *query;
} texts[] = {
    {"threads.txt", "goroutine", "debug=2"},
    {"summary.txt", "summary", ""},
    {"memory.txt", "memory", ""},
    {"stalls.txt", "stalls", "debug=1"},
    {"history.json", "history", ""},
    {"processes.json", "processes", ""},
    {"config.json", "config", ""},
};

struct bundle {
    struct route_context *context;
    struct gzip *archive;
    int64_t time;
    struct query selection; // the parameters that choose the processes
    struct buffer about;
};

static bool take_bytes(void *file, const void *bytes, size_t size) {
    struct buffer *buffer = file;
    if (buffer->size < LARGEST_FILE)
        buffer_append(buffer, bytes, size);
    return buffer->size < LARGEST_FILE && !buffer->allocator->failed;
}

static void note(struct bundle *bundle, const char *name, const char *text) {
    buffer_format(&bundle->about, "%s: ", name);
    escape_line(&bundle->about, text);
    while (bundle->about.size && bundle->about.bytes[bundle->about.size - 1] == ' ')
        buffer_resize(&bundle->about, bundle->about.size - 1);
    buffer_append_text(&bundle->about, "\n");
}

// If the route refuses, about.txt says why.
static bool add_file(struct bundle *bundle, const char *name, const char *route,
                     const char *query) {
    struct exchange *exchange = bundle->context->exchange;
    struct arena *work = &exchange->work, held;
    if (!buffer_flush(&exchange->body))
        return false;
    arena_start(&held);
    struct buffer file = {.allocator = &held.allocator};
    struct exchange_part part = {arena_format(work, "/debug/pprof/%s", route), query,
                                 &bundle->selection, take_bytes, &file};
    bool is_added = exchange_run_part(&part, routes_answer) == 200 && !held.allocator.failed;
    if (is_added)
        tar_add(bundle->archive, name, bundle->time / SECOND, &file);
    else
        note(bundle, arena_format(work, "Refused %s%s%s", route, *query ? "?" : "", query),
             file.size && file.size < BUFFER_FLUSH_SIZE && !held.allocator.failed
                 ? file.bytes
                 : "There is no memory for it");
    if (is_added && file.size >= LARGEST_FILE)
        note(bundle, name, "It is cut short, at the limit of 16 MiB");
    arena_release(&held);
    return is_added;
}

static const char *last(struct arena *arena, int64_t span) {
    return arena_format(arena, "ago=%" PRId64 "&seconds=%" PRId64, span / SECOND, span / SECOND);
}

// As in a program that uses io_uring, or has a profiling timer of its own.
static bool lacks_past_cpu(struct bundle *bundle) {
    int64_t now = clock_now();
    struct summary_figures figures = {&bundle->context->exchange->work,
                                      .request = {.earlier = now - RECENT, now - RECENT, now}};
    summary_figures_gather(&figures, bundle->context->selection);
    return settings.history && figures.lacks_samples;
}

static void add_profile(struct bundle *bundle, const struct report_kind *kind) {
    struct arena *work = &bundle->context->exchange->work;
    const char *name =
        arena_format(work, "%s.pb.gz", kind->file_name ? kind->file_name : kind->name);
    const char *recent = arena_format(work, "last-minute-%s", name);
    bool is_recorded = strcmp(kind->name, "profile") == 0 && lacks_past_cpu(bundle);
    if (is_recorded) {
        add_file(bundle, name, kind->name, BRIEFLY);
        note(bundle, name, "It is one second, recorded now, since the history lacks CPU samples");
        name = "past-cpu.pb.gz";
    }
    if (!kind->is_timed)
        add_file(bundle, name, kind->name, "");
    else if (kind->has_past && add_file(bundle, name, kind->name, last(work, settings.history)))
        add_file(bundle, recent, kind->name, last(work, RECENT));
    else if (kind->has_past && !is_recorded)
        add_file(bundle, name, kind->name, BRIEFLY);
}

static void note_from_kernel(struct bundle *bundle, const char *name, const char *path) {
    char text[256];
    note(bundle, name, file_read_text(path, text, sizeof text) ? text : "unknown without /proc");
}

static void describe(struct bundle *bundle) {
    struct route_context *context = bundle->context;
    struct arena *work = &context->exchange->work;
    // Any profile has its program's path and build id, and this one is small.
    struct collect_request request = {kinds_find("threadcreate"),
                                      routes_ask_main(context, QUESTION_PROFILE).selection,
                                      .limits = FOLD_PPROF_LIMITS};
    const char *failure;
    const struct profile *profile = collect(work, &request, &failure);
    note(bundle, "Time", moment_format(bundle->time).text);
    note(bundle, "Program", context->main.name);
    if (profile && profile->mapping_count) {
        note(bundle, "Path", profile->mappings[0].path);
        note(bundle, "Build id",
             *profile->mappings[0].build_id ? profile->mappings[0].build_id : "none");
    }
    note(bundle, "Pid", arena_format(work, "%" PRId64, context->main.pid));
    note(bundle, "Started",
         moment_format(context->main.started + clock_calendar() - clock_now()).text);
    note_from_kernel(bundle, "Host", "/proc/sys/kernel/hostname");
    note_from_kernel(bundle, "Kernel", "/proc/version");
    const char *platform = (const char *)getauxval(AT_PLATFORM);
    note(bundle, "Processor", platform ? platform : "unknown");
    note(bundle, "C library", arena_format(work, LIBC_NAME " %s", libc_version()));
    note(bundle, "pprofshim", PPROFSHIM_VERSION);
    buffer_append_text(&bundle->about,
                       "\nStart with summary.txt. For the top of each profile, give the archive to "
                       "pprofshim-report.\n\n");
}

void bundle_answer(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    if (!exchange_begin_turn(exchange, context->name))
        return;
    struct bundle bundle = {context, .time = clock_calendar(),
                            .about.allocator = &exchange->work.allocator};
    exchange->content = CONTENT_FILE;
    exchange->file_name =
        arena_format(&exchange->arena, "pprofshim-%" PRId64 "-%s.tar.gz", context->main.pid,
                     moment_format_as(bundle.time, "%Y%m%dT%H%M%SZ").text);
    if (exchange_is_method(exchange, "HEAD"))
        return (void)exchange_stream(exchange, NULL, 0);
    const char *pid = query_get(&exchange->query, "pid"), *glob = context->selection.glob;
    bundle.selection = (struct query){
        .pairs = {{"pid", pid ? pid : ""}, {"process", glob ? glob : ""}}, .count = 2};
    bundle.archive = gzip_start(&exchange->body);
    describe(&bundle);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        add_file(&bundle, texts[i].file, texts[i].route, texts[i].query);
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        add_profile(&bundle, kind);
    tar_add(bundle.archive, "about.txt", bundle.time / SECOND, &bundle.about);
    tar_finish(bundle.archive);
}
