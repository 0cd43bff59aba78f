#include "shim/group/question.h"

#include "shim/base/clock.h"
#include "shim/base/config/value.h"
#include "shim/base/io/file.h"
#include "shim/group/names.h"
#include "shim/group/process_info.h"
#include "shim/group/rates.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/report/caveat_list.h"
#include "shim/report/history/history.h"
#include "shim/report/history/timeline.h"
#include "shim/report/memory/memory.h"
#include "shim/report/memory/usage.h"
#include "shim/report/thread_dump.h"
#include "shim/report/trace/trace.h"
#include "shim/support/utf8.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NOT_UNDERSTOOD "the question was not understood"
#define LONGEST_DURATION (1440 * MINUTE)

enum { LONGEST_TITLE = 1024 };

struct asked {
    const struct question *question;
    const void *details;
    size_t details_size;
};

void question_add_text(struct buffer *out, const char *text) {
    buffer_append(out, text, strlen(text) + 1);
}

void question_add_number(struct buffer *out, int64_t number) {
    buffer_format(out, "%" PRId64 "%c", number, '\0');
}

void question_add_figures(struct buffer *out, struct figures figures) {
    for (size_t i = 0; i < FIGURES; i++)
        question_add_number(out, figures.of[i]);
}

const char *question_next_text(struct question_fields *fields) {
    if (fields->offset >= fields->bytes->size)
        return "";
    const char *text = fields->bytes->bytes + fields->offset;
    fields->offset += strlen(text) + 1;
    return text;
}

int64_t question_next_number(struct question_fields *fields) {
    return strtoll(question_next_text(fields), NULL, 10);
}

int64_t question_next_figure(struct question_fields *fields) {
    int64_t figure = question_next_number(fields);
    return figure < 0 || figure > INT64_MAX / 4 ? 0 : figure;
}

static uint64_t bounded(uint64_t value, uint64_t limit) {
    return value < limit ? value : limit;
}

static struct profile *fold_to_share(struct question_work *work, const struct question *question,
                                     struct report *report) {
    // Forks have their libraries at the same addresses, ours among them, and other processes don't.
    struct shares_demand demand = {(uintptr_t)fold_to_share, inherited_summarize(report->snapshot)};
    struct shares_grant grant = work->demand(work->context, &demand);
    grant.limits.rows = bounded(grant.limits.rows, FOLD_LARGE_LIMITS.rows);
    grant.limits.bytes = bounded(grant.limits.bytes, FOLD_LARGE_LIMITS.bytes);
    if (question->is_for_group)
        inherited_keep(report, &demand.rows, (uint32_t)grant.owned);
    report->keeps_all_frames = question->keeps_all_frames;
    struct process_info own = process_info_own();
    struct profile_label labels[PROCESS_INFO_MAX_LABELS];
    // The leader labels whatever it merges.
    bool is_labelled = question->is_labelled && grant.limits.sharers == 0;
    return fold_report(report,
                       (struct fold_options){grant.limits, question->is_scrape, labels,
                                             is_labelled ? process_info_labels(&own, labels) : 0});
}

const struct report_kind *question_kind(const struct question *question) {
    const struct report_kind *kind = report_kinds;
    for (size_t i = 0; i < question->kind && kind->name; i++)
        kind++;
    bool is_sound =
        (!question->is_scrape || (kind->is_cumulative && !question->duration && !question->at)) &&
        (!question->at || (kind->has_past && question->at > 0 && question->at < INT64_MAX / 2));
    return kind->name && is_sound ? kind : NULL;
}

static SERVER_STATE _Atomic int group_recordings;

bool question_awaits_children(void) {
    return group_recordings > 0;
}

static void answer_profile(struct question_work *work, const struct asked *asked) {
    const struct question *question = asked->question;
    const struct report_kind *kind = question_kind(question);
    if (!kind) {
        work->refusal = NOT_UNDERSTOOD;
        return;
    }
    bool awaits_children = kind->is_timed && question->is_for_group && question_wait(question);
    group_recordings += awaits_children;
    struct report *report = report_take(
        kind, &(struct report_request){work->arena, question->duration, question->hz, question->at,
                                       .since_start = question->since_start, .span = &work->span});
    group_recordings -= awaits_children;
    if (report && report->refusal)
        work->refusal = report->refusal;
    else if (!report || !(work->profile = fold_to_share(work, question, report)))
        work->refusal = QUESTION_NO_MEMORY;
}

static void answer_history(struct question_work *work, const struct asked *asked) {
    (void)asked;
    timeline_catch_up();
    stall_list_write(work->arena, STALL_LIST_BRIEF, &work->bytes);
    const struct history *history = history_get();
    buffer_append(&work->bytes, history->points, history->count * sizeof *history->points);
}

static void answer_stalls(struct question_work *work, const struct asked *asked) {
    if (asked->details_size == sizeof(struct stall_list_request))
        stall_list_write(work->arena, asked->details, &work->bytes);
    else
        work->refusal = NOT_UNDERSTOOD;
}

static void answer_trace(struct question_work *work, const struct asked *asked) {
    work->refusal = trace_report(work->arena, asked->question->duration, work->send, work->context);
}

static void answer_threads(struct question_work *work, const struct asked *asked) {
    (void)asked;
    work->bytes.sink = work->send;
    work->bytes.context = work->context;
    thread_dump_write(work->arena, &work->bytes, NULL);
}

static void answer_memory(struct question_work *work, const struct asked *asked) {
    (void)asked;
    struct breakdown breakdown;
    if (!breakdown_take(work->arena, &breakdown))
        breakdown = (struct breakdown){0};
    question_add_number(&work->bytes, breakdown.total);
    for (size_t i = 0; i < BREAKDOWN_USES; i++)
        question_add_number(&work->bytes, breakdown.proportional[i]);
    memory_report_write(work->arena, &work->bytes, &breakdown);
}

static void answer_heap_stats(struct question_work *work, const struct asked *asked) {
    (void)asked;
    memory_report_stats(work->arena, &work->bytes);
}

// The kernel is asked each time, and no copy is kept, because programs wipe passwords from their
// arguments. Without /proc there is only the program's name. A final NUL is left off.
static void read_arguments(struct buffer *out) {
    enum { PIECE = 16 * KIB };
    struct descriptor file;
    struct stat status;
    if (!file_open(&file, file_of_thread("cmdline").path, 0, &status))
        return buffer_append_text(out, self.name);
    size_t size = 0;
    for (long got = 1; got > 0; buffer_resize(out, size)) {
        char *piece = buffer_reserve(out, PIECE);
        got = piece ? KERNEL(read, descriptor_number(&file), piece, PIECE) : 0;
        size += got > 0 ? (size_t)got : 0;
    }
    descriptor_close(&file);
    buffer_resize(out, size - (size > 0 && !out->bytes[size - 1]));
}

static void answer_arguments(struct question_work *work, const struct asked *asked) {
    (void)asked;
    read_arguments(&work->bytes);
}

static void answer_symbols(struct question_work *work, const struct asked *asked) {
    size_t count = asked->details_size / sizeof(uintptr_t);
    const char **names = ARENA_NEW(work->arena, const char *, count + 1);
    if (!names)
        return;
    report_name_addresses(work->arena, asked->details, names, count);
    for (size_t i = 0; i < count; i++)
        question_add_text(&work->bytes, names[i] ? names[i] : "");
}

static void answer_names(struct question_work *work, const struct asked *asked) {
    names_answer(work->arena, asked->details, asked->details_size, &work->bytes);
}

static void answer_settings(struct question_work *work, const struct asked *asked) {
    if (asked->details_size == sizeof(struct rates)) {
        rates_apply(asked->details);
        if (asked->question->is_for_group)
            rates_remember(asked->details);
    }
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        if (setting->key && setting->text)
            question_add_text(&work->bytes, *setting->text ? *setting->text : "");
        else if (setting->key)
            question_add_number(&work->bytes, *setting->number);
    }
}

// As ps shows it: servers write their roles over their arguments. NULL if there is none.
static char *read_title(struct arena *arena) {
    struct buffer title = {.allocator = &arena->allocator};
    read_arguments(&title);
    for (size_t i = 0; i < title.size; i++)
        if (!title.bytes[i])
            title.bytes[i] = ' ';
    return title.size ? value_trim(title.bytes) : NULL;
}

// Each process matches its own title, since all of them together may be more than can be held.
static void answer_title(struct question_work *work, const struct asked *asked) {
    if (asked->details_size == 0 || asked->details_size > QUESTION_LONGEST_GLOB)
        return;
    const char *title = read_title(work->arena);
    const char *glob =
        arena_format(work->arena, "*%.*s*", (int)asked->details_size, (const char *)asked->details);
    if (title && fnmatch(glob, title, FNM_CASEFOLD) == 0)
        question_add_number(&work->bytes, 1);
}

static void add_title(struct question_work *work) {
    char *title = read_title(work->arena);
    if (title && strlen(title) >= LONGEST_TITLE)
        utf8_mark_cut(title, LONGEST_TITLE);
    question_add_text(&work->bytes, title ? title : "");
}

static void answer_status(struct question_work *work, const struct asked *asked) {
    (void)asked;
    question_add_number(&work->bytes, KERNEL(getppid));
    question_add_number(&work->bytes, threads_report_count());
    question_add_number(&work->bytes, usage_resident());
    question_add_number(&work->bytes, clock_cpu(CLOCK_PROCESS_CPUTIME_ID));
    question_add_number(&work->bytes, budget_spent() + server_thread_cpu_time());
    add_title(work);
}

static void answer_figures(struct question_work *work, const struct asked *asked) {
    if (asked->details_size != sizeof(struct figures_request)) {
        work->refusal = NOT_UNDERSTOOD;
        return;
    }
    question_add_figures(&work->bytes, figures_take(asked->details));
    add_title(work);
}

static void answer_overview(struct question_work *work, const struct asked *asked) {
    stall_list_write(work->arena, STALL_LIST_BRIEF, &work->bytes);
    answer_status(work, asked);
    answer_settings(work, &(struct asked){.question = asked->question});
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        question_add_number(&work->bytes, kinds_count(kind));
    struct caveat_list caveats = {.arena = work->arena};
    for (enum caveat_topic topic = 0; topic < CAVEAT_TOPICS; topic++)
        caveat_list_find(&caveats, topic);
    for (size_t i = 0; i < caveats.count; i++) {
        question_add_number(&work->bytes, caveats.items[i].remedy);
        question_add_text(&work->bytes, caveats.items[i].text);
    }
}

static void (*const answerers[QUESTION_TOPICS])(struct question_work *, const struct asked *) = {
    [QUESTION_PROFILE] = answer_profile, [QUESTION_TRACE] = answer_trace,
    [QUESTION_THREADS] = answer_threads, [QUESTION_ARGUMENTS] = answer_arguments,
    [QUESTION_SYMBOLS] = answer_symbols, [QUESTION_SETTINGS] = answer_settings,
    [QUESTION_STATUS] = answer_status,   [QUESTION_OVERVIEW] = answer_overview,
    [QUESTION_MEMORY] = answer_memory,   [QUESTION_HEAP_STATS] = answer_heap_stats,
    [QUESTION_NAMES] = answer_names,     [QUESTION_HISTORY] = answer_history,
    [QUESTION_TITLE] = answer_title,     [QUESTION_STALLS] = answer_stalls,
    [QUESTION_FIGURES] = answer_figures,
};

void question_answer(struct question_work *work, const struct question *question,
                     const void *details, size_t details_size) {
    work->bytes = (struct buffer){.allocator = &work->arena->allocator};
    work->span = (struct totals_span){0};
    if (question->topic >= QUESTION_TOPICS || question->duration < 0 ||
        question->duration > LONGEST_DURATION || question->hz < 0 || question->hz > SETTINGS_MAX_HZ)
        work->refusal = NOT_UNDERSTOOD;
    else
        answerers[question->topic](work, &(struct asked){question, details, details_size});
    if (work->arena->allocator.failed)
        work->refusal = QUESTION_NO_MEMORY;
}
