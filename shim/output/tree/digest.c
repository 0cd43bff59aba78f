#include "shim/output/tree/digest.h"

#include "encoder/amount.h"
#include "shim/base/config/settings.h"
#include "shim/output/death.h"
#include "shim/output/tree/binaries.h"
#include "shim/output/tree/sums.h"
#include "shim/report/report.h"
#include "shim/report/summary.h"
#include "shim/report/waits/idle_stacks.h"
#include "shim/support/extremes.h"
#include "shim/support/sort.h"
#include "shim/symbols/symbols.h"

#include <inttypes.h>
#include <string.h>

// Less than this is a handful of samples, and gets no section.
#define LEAST_TIME (50 * MILLISECOND)
#define LEAST_BYTES ((int64_t)(4 * MIB))
// Nor does waiting that is under this part of the elapsed time.
enum { LEAST_WAITING_PART = 10 };
// Allocation gets a section if this part of it, or more, is not in the peak.
enum { LEAST_FREED_PART = 4 };

// Resident memory outside the heap is worth a note from this size.
#define NOTABLE_MEMORY ((int64_t)(64 * MIB))

// A dying root waits for the summary, so debug information then gets only this long.
#define DEBUG_TIME_AT_DEATH SECOND

#define UNREPORTED                                                                                 \
    "as on SIGKILL from a timeout or the out-of-memory killer. The last part of its run is "       \
    "missing."

struct digest {
    struct arena *arena;
    const struct digest_end *end;
    struct census *census;
    struct summary summary;
    int64_t cpu, resident;
};

#define FORMAT(...) arena_format(digest->arena, __VA_ARGS__)
#define TIME(value) amount_format(value, "nanoseconds").text
#define SIZE(value) amount_format(value, "bytes").text

static int percent(int64_t part, int64_t whole) {
    return whole > 0 ? (int)(100 * (double)part / (double)whole + 0.5) : 0;
}

// A command of pprofshim-report for PPROF_DIR, or NULL.
static const char *command(struct digest *digest, const char *options, const char *files) {
    const char *directory = settings.directory;
    if (!directory)
        return NULL;
    const char *quote = strpbrk(directory, " \"$&()*;<>?[\\`{|") ? "'" : "";
    return FORMAT("pprofshim-report %s%s%s%s%s", options, quote, directory, quote, files);
}

static const char *describe(struct digest *digest, const struct census_case *found) {
    const char *first = FORMAT("%s (pid %" PRId64 ")", found->example.name, found->example.pid);
    return found->count > 1 ? FORMAT("%s and %zu more", first, found->count - 1) : first;
}

// True if the root went on to a program that never reported, or never did itself.
static bool has_lost_root(const struct digest *digest) {
    const struct census_process *root = &digest->census->root;
    return !digest->end->is_announced && (root->figures.state == LINK_EXECS || !root->identity);
}

static void add_root_finding(struct digest *digest) {
    const struct digest_end *end = digest->end;
    const struct census_process *root = &digest->census->root;
    int signal = end->signal ? end->signal : root->figures.signal;
    const char *text = NULL;
    if (signal)
        text = FORMAT("%s was killed by %s.", root->name, death_describe(signal).text);
    else if (end->is_announced || root->figures.state == LINK_EXITS)
        return;
    else if (has_lost_root(digest))
        text =
            FORMAT("%s could not be profiled: it is static, setuid or excluded, lacks pprofshim's "
                   "variables, or is confined by a seccomp filter or a network namespace.",
                   end->last_name);
    else
        text = FORMAT("%s ended without reporting, " UNREPORTED, root->name);
    const char *more = settings.directory && death_is_crash(signal)
                           ? FORMAT("%s/crash-%" PRId64 "-*.txt", settings.directory, root->pid)
                           : NULL;
    summary_add_finding(&digest->summary, text, more);
}

static void add_findings(struct digest *digest) {
    struct summary *summary = &digest->summary;
    const struct census *census = digest->census;
    add_root_finding(digest);
    if (census->crashed.count)
        summary_add_finding(summary,
                            FORMAT("%s crashed: %s.", describe(digest, &census->crashed),
                                   death_describe(census->crashed.example.figures.signal).text),
                            NULL);
    if (census->killed.count)
        summary_add_finding(summary,
                            FORMAT("%s, with %s resident, ended without reporting, " UNREPORTED,
                                   describe(digest, &census->killed),
                                   SIZE(census->killed.example.figures.resident)),
                            NULL);
    if (census->running.count)
        summary_add_finding(summary,
                            FORMAT("Still running, and so counted only in part: %s.",
                                   describe(digest, &census->running)),
                            NULL);
}

static void add_figures(struct digest *digest) {
    const struct digest_end *end = digest->end;
    const struct census *census = digest->census;
    int64_t user = larger(end->usage.user - end->usage_at_start.user, 0);
    int64_t system = larger(end->usage.system - end->usage_at_start.system, 0);
    // The kernel adds a process's time to its parent's only if that waits for it.
    int64_t unwaited = census->cpu - user - system;
    digest->cpu = larger(user + system, census->cpu);
    const char *split = FORMAT(": %s user, %s system", TIME(user), TIME(system));
    if (!end->is_announced)
        split = ", as last seen";
    else if (totals_are_apart(unwaited, digest->cpu, LEAST_TIME))
        split = FORMAT("%s, %s in processes not waited for", split, TIME(unwaited));

    const char *largest = census->largest.name;
    digest->resident = census->largest.figures.resident;
    int64_t waited = end->usage.children_resident;
    if (waited > end->usage_at_start.children_resident &&
        totals_are_apart(waited - digest->resident, waited, LEAST_BYTES)) {
        digest->resident = waited;
        largest = "a process that did not report it";
    }
    struct summary_figure *figure = digest->summary.figures;
    *figure++ = (struct summary_figure){"Elapsed", FORMAT("%s", TIME(end->elapsed))};
    *figure++ = (struct summary_figure){"CPU", FORMAT("%s, %d%% of a core%s", TIME(digest->cpu),
                                                      percent(digest->cpu, end->elapsed), split)};
    if (digest->resident)
        *figure = (struct summary_figure){"Memory", FORMAT("%s resident at the peak%s%s",
                                                           SIZE(digest->resident),
                                                           census->processes > 1 ? ", in " : "",
                                                           census->processes > 1 ? largest : "")};
}

static int busier_first(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct census_program *first = left, *second = right;
    return SORT_ORDER(second->cpu, first->cpu);
}

static void add_table(struct digest *digest) {
    static const char *const headings[] = {"Program", "Runs", "CPU", "Share", "Peak memory"};
    struct census *census = digest->census;
    size_t count = census->program_count;
    if (census->processes < 2 && count < 2)
        return;
    sort(&digest->arena->allocator, census->programs, count, sizeof *census->programs, busier_first,
         NULL);
    memcpy(digest->summary.table[0], headings, sizeof headings);
    size_t shown = count < SUMMARY_MAX_ROWS ? count : SUMMARY_MAX_ROWS - 1;
    for (size_t i = 0; i < shown; i++) {
        const struct census_program *program = &census->programs[i];
        const char *cells[] = {FORMAT("%s", program->name), FORMAT("%" PRId64, program->runs),
                               FORMAT("%s", TIME(program->cpu)),
                               FORMAT("%d%%", percent(program->cpu, digest->cpu)),
                               FORMAT("%s", SIZE(program->resident))};
        memcpy(digest->summary.table[i + 1], cells, sizeof cells);
    }
    if (count > shown)
        digest->summary.table_end.text = FORMAT("and %zu more", count - shown);
}

static int64_t add_made_up(struct profile *profile, const char *name, int64_t time) {
    struct profile_line line = {name, "", "", 0, 0};
    uint32_t location =
        profile_add_location(profile, &(struct profile_location){.lines = &line, .line_count = 1});
    if (location && time > 0)
        profile_add_sample(profile,
                           &(struct profile_sample){&location, 1, .values[COUNTERS_AMOUNT] = time});
    return time;
}

// Brings the CPU profile's total up to the kernel's, so that its shares are of the whole.
static void complete_cpu(struct digest *digest, struct profile *profile, int64_t sampled) {
    const struct census *census = digest->census;
    int64_t rest = digest->cpu - sampled;
    rest -= add_made_up(profile, "[starting programs: exec, the loader, constructors]",
                        census->loading_cpu);
    rest -= add_made_up(profile, "[pprofshim]", census->own_cpu);
    add_made_up(profile, "[not profiled]", rest);
    if (totals_are_apart(rest, digest->cpu, TOTALS_NOTABLE_TIME))
        summary_add_note(&digest->summary,
                         "[not profiled] is the time of processes as they exit, and of any that "
                         "are static, setuid, excluded, killed or without pprofshim's variables.",
                         NULL);
}

// The child or the thread that is waited for is in the summary itself.
static bool waits_for_own_work(const struct profile *profile, const struct profile_sample *sample) {
    static const char waits[][24] = {"wait4", "waitpid", "waitid", "pthread_join", "thrd_join"};
    enum { DEEPEST = 4 };
    for (size_t depth = 0; depth < sample->depth && depth < DEEPEST; depth++) {
        const struct profile_location *location = &profile->locations[sample->locations[depth] - 1];
        for (size_t line = 0; line < location->line_count; line++)
            for (size_t i = 0; i < COUNT_OF(waits); i++)
                if (strstr(location->lines[line].name, waits[i]))
                    return true;
    }
    return false;
}

// Returns the total of the rest.
static int64_t drop_idle_waits(struct profile *profile) {
    idle_stacks_judge(profile);
    idle_stacks_drop(profile);
    size_t count = profile->sample_count;
    profile->sample_count = 0;
    for (const struct profile_sample *sample = profile->samples; count-- > 0; sample++)
        if (!waits_for_own_work(profile, sample))
            profile->samples[profile->sample_count++] = *sample;
    return profile_total(profile, COUNTERS_AMOUNT);
}

static void add_sections(struct digest *digest) {
    struct sum *cpu = sums_get(LINK_CPU), *peak = sums_get(LINK_PEAK);
    struct sum *allocs = sums_get(LINK_ALLOCS), *wall = sums_get(LINK_WALL);
    int64_t least_wait = larger(LEAST_TIME, digest->end->elapsed / LEAST_WAITING_PART);
    int64_t least_freed = larger(LEAST_BYTES, allocs->total / LEAST_FREED_PART);
    struct profile *shown[LINK_PROFILES] = {
        [LINK_CPU] = digest->cpu >= LEAST_TIME ? cpu->profile : NULL,
        [LINK_PEAK] = peak->total >= LEAST_BYTES ? peak->profile : NULL,
        [LINK_ALLOCS] = allocs->total - peak->total >= least_freed ? allocs->profile : NULL,
        [LINK_WALL] = wall->total >= least_wait ? wall->profile : NULL};
    if (!shown[LINK_CPU] && !cpu->profile && digest->cpu >= LEAST_TIME && settings.cpu_hz)
        shown[LINK_CPU] = report_start_profile(link_kind(LINK_CPU), digest->arena);
    if (shown[LINK_CPU])
        complete_cpu(digest, shown[LINK_CPU], cpu->total);
    if (digest->end->signal)
        symbols_set_last_deadline(clock_now() + DEBUG_TIME_AT_DEATH);
    binaries_name(shown, LINK_PROFILES);
    if (shown[LINK_WALL] && drop_idle_waits(shown[LINK_WALL]) < least_wait)
        shown[LINK_WALL] = NULL;

    bool is_alone = digest->census->processes < 2;
    const struct summary_section sections[] = {
        {"CPU time", shown[LINK_CPU], COUNTERS_AMOUNT, command(digest, "", "")},
        {is_alone ? "Heap at its peak" : FORMAT("Heap at its peak, in %s", peak->name),
         shown[LINK_PEAK], COUNTERS_AMOUNT,
         command(digest, "", FORMAT("/peak-%" PRId64 "-*", peak->pid))},
        {"Allocated, freed or not", shown[LINK_ALLOCS], COUNTERS_AMOUNT,
         command(digest, "--sample-index alloc_space ", "")},
        {"Waiting, over all threads", shown[LINK_WALL], COUNTERS_AMOUNT, NULL}};
    memcpy(digest->summary.sections, sections, sizeof sections);
    if (settings.heap_rate && digest->resident >= NOTABLE_MEMORY &&
        peak->total < digest->resident / 3)
        summary_add_note(&digest->summary,
                         "Most of the peak was outside the heap that malloc serves: in mapped "
                         "files, stacks, or a runtime's own heap.",
                         command(digest, "", "/mmap-*"));
}

static void add_notes(struct digest *digest) {
    struct summary *summary = &digest->summary;
    for (size_t i = 0; i < CENSUS_MAX_CAVEATS && digest->census->caveats[i].text; i++)
        summary_add_note(
            summary,
            FORMAT("%s: %s", digest->census->caveats[i].name, digest->census->caveats[i].text),
            NULL);
    if (!settings.directory && summary->sections[LINK_CPU].profile)
        summary_add_note(summary, "For whole profiles, add --dir out (PPROF_DIR), and then run:",
                         "pprofshim-report out");
}

void digest_write(struct arena *arena, struct buffer *out, const struct digest_end *end) {
    sums_close();
    struct digest whole = {arena, end, .census = census_finish()}, *digest = &whole;
    int64_t processes = digest->census->processes;
    digest->summary.heading =
        FORMAT("pprofshim: summary of %s, pid %" PRId64 "%s",
               has_lost_root(digest) ? end->last_name : end->name, link_own.root,
               processes > 1 ? FORMAT(", %" PRId64 " processes", processes) : "");
    add_findings(digest);
    add_figures(digest);
    add_table(digest);
    add_sections(digest);
    add_notes(digest);
    buffer_append_text(out, "\n"); // the program's last line may have no end
    summary_write(out, &digest->summary);
}
