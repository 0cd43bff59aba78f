// pprofshim-report: reads the sources, names them, filters them, and writes a table of each.
#include "encoder/amount.h"
#include "encoder/escape.h"
#include "encoder/merge.h"
#include "encoder/top.h"
#include "shim/tool/compare/gate.h"
#include "shim/tool/filter.h"
#include "shim/tool/memory.h"
#include "shim/tool/message.h"
#include "shim/tool/names/naming.h"
#include "shim/tool/processes.h"
#include "shim/tool/read/sources.h"
#include "shim/tool/save.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ROWS_ON_TERMINAL = 25, ROWS_AMONG_OTHERS = 10 };

struct report {
    const struct options *options;
    struct pair pairs[SUMS_MOST + 1];
    size_t count;
    struct buffer empty, unmatched; // the names of the profiles that are not shown
    struct buffer reasons;          // the comments of the empty ones
};

static bool is_base_of_change(const struct profile_sample *sample, void *unused) {
    (void)unused;
    return profile_find_label(sample, "pprof::base");
}

static struct profile *without_idle(const struct options *options, const struct section *section) {
    return !options->keeps_idle && catalog_fits(catalog_find("wall"), section->profile)
               ? filter_idle(section->profile, section->column)
               : section->profile;
}

// Names it, takes its total, and applies --focus. As in pprof, the shares of a file that holds a
// change are of its base.
static void prepare(const struct options *options, struct section *section) {
    if (!section->profile)
        return;
    struct profile *copy = profile_create(section->profile->allocator, &section->profile->shape);
    merge_add(copy, section->profile, NULL); // since heap and allocs may be one profile
    section->profile = naming_apply(copy);
    section->total =
        profile_total(filter_samples(section->profile, is_base_of_change, NULL), section->column);
    if (section->total == 0)
        section->total = profile_total(without_idle(options, section), section->column);
    section->profile = filter_focus(section->profile);
}

static bool has_samples(const struct section *section) {
    return section->profile && profile_total(section->profile, section->column) > 0;
}

static void list_name(struct buffer *list, const char *name) {
    buffer_append_text(list, list->size ? ", " : "");
    escape_line(list, name);
}

// A comment may say why it is empty, such as that its sampling is off.
static void add_empty(struct report *report, const struct section *section) {
    list_name(&report->empty, section->name);
    if (section->sum->profile->sample_count)
        return;
    for (size_t i = 0; i < section->profile->comment_count; i++) {
        if (*section->profile->comments[i] == '#')
            continue;
        buffer_append_text(&report->reasons, "# ");
        escape_line(&report->reasons,
                    memory_format("%s: %s", section->name, section->profile->comments[i]));
        buffer_append_text(&report->reasons, "\n");
    }
}

static void add_pairs(struct report *report, const struct sums *sums, const struct sums *bases) {
    const struct options *options = report->options;
    struct sections sections = section_choose(sums, options);
    bool shows_all = sections.count == 1 || options->has_gate, has_focus = false, has_any = false;
    if (bases && options->has_gate && sums->is_collection && bases->is_collection &&
        section_choose(bases, options).count > sections.count)
        message_fail("the base has a profile to check that the sources lack; see --sample-index");
    for (size_t i = 0; i < sections.count; i++) {
        struct pair pair = {.now = sections.items[i]};
        if (bases && !(pair.base = section_find_like(bases, &pair.now)).profile) {
            if (shows_all)
                message_fail("the base has no %s profile to compare with", pair.now.name);
            list_name(&report->unmatched, pair.now.name);
            continue;
        }
        prepare(options, &pair.now);
        prepare(options, &pair.base);
        bool is_empty = !has_samples(&pair.now) && !has_samples(&pair.base);
        has_focus |= !is_empty;
        has_any |= pair.now.total || pair.base.total;
        if (is_empty && !shows_all)
            add_empty(report, &pair.now);
        else
            report->pairs[report->count++] = pair;
    }
    if (options->focus && has_any && !has_focus)
        message_fail("--focus %s matches no function, file or module in a sample", options->focus);
    if (report->count == 0 && report->empty.size == 0)
        message_fail("the base has none of these to compare with: %s", report->unmatched.bytes);
}

// Leaves out idle threads, and adds the comments that are about this table and not the profile.
static void annotate(const struct options *options, struct section *section) {
    struct profile *profile = section->profile = without_idle(options, section);
    struct profile_value_type type = section_type(section);
    int64_t part = profile_total(profile, section->column);
    if (options->focus)
        profile_add_comment(profile, "In focus: %s, or %s of the total.",
                            amount_format(part, type.unit).text,
                            amount_format_share(part, section->total).text);
    if (processes_add_shares(profile, section->column) > 1 && section->sum->programs > 1 &&
        strncmp(type.type, "inuse", strlen("inuse")) == 0)
        profile_add_comment(profile, "The processes may not have held this all at one time.");
}

static void leave_out_idle(const struct options *options, struct pair *pair) {
    pair->now.profile = without_idle(options, &pair->now);
    pair->base.profile = without_idle(options, &pair->base);
}

static void show(struct buffer *out, const struct options *options, struct pair *pair,
                 size_t most_rows) {
    struct top_options wanted = {pair->now.column, most_rows, options->by_line, options->by_cum,
                                 pair->now.total};
    if (pair->base.profile) {
        leave_out_idle(options, pair);
        return compare_write(out, pair, wanted);
    }
    annotate(options, &pair->now);
    struct top top = top_build(pair->now.profile, &wanted);
    top_write(out, &top);
}

// False if the gate fails.
static bool judge(struct buffer *out, struct report *report) {
    for (size_t i = 0; i < report->count; i++)
        leave_out_idle(report->options, &report->pairs[i]);
    return gate_judge(out, report->options, report->pairs, report->count);
}

static void write_files(struct report *report) {
    const struct options *options = report->options;
    if (!options->html && !options->output)
        return;
    if (report->count == 0)
        message_fail("there is nothing to write: no profile has samples");
    bool is_change = report->pairs->base.profile;
    struct section section = is_change ? compare_subtract(report->pairs) : report->pairs->now;
    save_files(options, &section, is_change);
    if (report->count > 1)
        message_note("wrote the %s profile; --sample-index picks another", report->pairs->now.name);
    report->count = options->has_gate ? report->count : 1;
    buffer_resize(&report->empty, 0);
}

static const char *describe_crashes(const struct sums *sums) {
    return sums->crash_count > 1 ? memory_format("%zu processes crashed. For the latest, see %s",
                                                 sums->crash_count, sums->latest_crash)
                                 : memory_format("A process crashed: see %s", sums->latest_crash);
}

static void write_tables(struct buffer *out, struct report *report, bool has_titles) {
    const struct options *options = report->options;
    size_t most_rows = options->most_rows      ? options->most_rows
                       : report->count > 1     ? ROWS_AMONG_OTHERS
                       : isatty(STDOUT_FILENO) ? ROWS_ON_TERMINAL
                                               : 0;
    for (struct pair *pair = report->pairs; pair < report->pairs + report->count; pair++) {
        if (has_titles) {
            buffer_append_text(out, pair > report->pairs ? "\n== " : "== ");
            escape_line(out, pair->now.name);
            buffer_append_text(out, " ==\n");
        }
        show(out, options, pair, most_rows);
    }
    if (report->count && (report->empty.size || report->unmatched.size))
        buffer_append_text(out, "\n");
    if (report->empty.size)
        buffer_format(out, "No samples%s: %s.\n%s", options->focus ? " in focus" : "",
                      report->empty.bytes, buffer_text(&report->reasons));
    if (report->unmatched.size)
        buffer_format(out, "Not in the base: %s.\n", report->unmatched.bytes);
}

int main(int count, char **words) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct options options = options_parse(count, words);
    filter_set_focus(options.focus);
    naming_start(&options);
    const struct sums *bases = options.bases.count ? sources_read(&options.bases, &options) : NULL;
    const struct sums *sums = sources_read(&options.sources, &options);
    // A job may crash a process on purpose, as a test suite does, but then it does so every time.
    if (bases && options.has_gate && bases->crash_count != sums->crash_count)
        message_fail("%s did not run to its end, so it can't be judged. %s",
                     bases->crash_count > sums->crash_count ? "the base's job" : "the job",
                     describe_crashes(bases->crash_count > sums->crash_count ? bases : sums));
    struct buffer out = MEMORY_BUFFER;
    struct report report = {&options, .empty = out, .unmatched = out, .reasons = out};
    add_pairs(&report, sums, bases);
    naming_finish();
    bool passes = !options.has_gate || judge(&out, &report);
    if (save_takes_stdout(&options))
        fputs(buffer_text(&out), stderr);
    write_files(&report);
    if (sums->crash_count) {
        escape_line(&out, describe_crashes(sums));
        buffer_append_text(&out, "\n\n");
    }
    if (!options.has_gate || options.most_rows)
        write_tables(&out, &report, sums->is_collection);
    if (!save_takes_stdout(&options))
        save_print(&out);
    return passes ? 0 : EXIT_GATE_FAILED;
}
