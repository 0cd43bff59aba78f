#include "shim/tool/compare/gate.h"

#include "encoder/escape.h"
#include "shim/base/config/settings.h"
#include "shim/support/extremes.h"
#include "shim/tool/compare/causes.h"
#include "shim/tool/message.h"
#include "shim/tool/processes.h"

#include <string.h>

// Advice aims at a margin of a third of the limit, or of this if the limit is lower.
#define LEAST_AIM 0.03
// A job that was killed leaves files too. One that used less than this of the base may have been.
#define SUSPECT_PART 0.6

// A job may well allocate too little for one sample, or never wait. But it takes some time.
static void require_recording(const struct noise *noise, const char *side) {
    const char *type = section_type(noise->section).type;
    if (noise->section->total)
        return;
    if (noise->kind == NOISE_TICKS)
        message_fail("%s has no %s samples: did its job run, with sampling on?", side, type);
    if (strncmp(type, "alloc_", strlen("alloc_")) == 0 && noise->rate == 0)
        message_fail("%s has no %s samples: it was recorded with heap sampling off", side, type);
}

static bool fails(const struct change *change, double limit) {
    // A base below zero, as a delta's can be, allows no growth.
    double factor = change->base < 0 ? 1 : 1 + limit;
    return change->now - factor * change->base > compare_margin(change, factor) + 0.5;
}

static void admit_too_few_samples(struct buffer *out, const struct change *change, double limit) {
    double margin = compare_margin(change, 1 + limit), amount = greater(change->base, change->now);
    double aim = greater(limit, LEAST_AIM) * amount / 3;
    bool may_be_over = change->now + margin > (1 + limit) * change->base;
    if (amount <= 0 || margin <= (may_be_over ? 1.5 : 3) * aim)
        return;
    buffer_append_text(out, "Too few samples to tell whether ");
    escape_line(out, section_type(change->now_noise.section).type);
    buffer_format(out, " grew by over %g%%", 100 * limit);
    if (change->base > 0)
        buffer_format(out, ": only about %.0f%% would fail", 100 * (limit + margin / change->base));
    // A total of ticks is off by a fixed amount. Any other error shrinks by a square root.
    bool is_whole = change->now_noise.kind == NOISE_TICKS &&
                    change->now >= (double)change->now_noise.section->total;
    double times = is_whole ? margin / aim : margin / aim * margin / aim;
    buffer_format(out, ". Give each side %.0f times the work", times + 0.5);
    if (change->now_noise.kind == NOISE_MEMORY) {
        // At this rate, `amount` bytes on each side have that margin.
        double bytes = aim * aim / (8 * (1 + limit) * amount);
        if (change->now_noise.step == 0)
            bytes = change->now_noise.rate / times;
        size_t rate = 1;
        while (2 * (double)rate <= lesser(bytes, SETTINGS_DEFAULT_HEAP_RATE))
            rate *= 2;
        buffer_format(out, ", or record both with PPROF_HEAP_RATE=%zu%s",
                      rate < KIB ? rate : rate / KIB, rate < KIB ? "" : "KiB");
    }
    buffer_append_text(out, ".\n");
}

// A directory that was not emptied holds two runs, and doubles its side.
static void admit_unlike_jobs(struct buffer *out, const struct change *change) {
    if (change->now_noise.kind != NOISE_TICKS)
        return;
    struct process_count now = processes_count(change->now_noise.section);
    struct process_count base = processes_count(change->base_noise.section);
    if (now.all && base.all && greater(now.busy, base.busy) > 1.8 * lesser(now.busy, base.busy))
        buffer_format(out,
                      "The number of processes with samples went from %zu to %zu. Each side must "
                      "hold as many runs of the job.\n",
                      base.all, now.all);
}

bool gate_judge(struct buffer *out, const struct options *options, struct pair *pairs,
                size_t count) {
    struct buffer passed = {.allocator = out->allocator}, notes = passed;
    double limit = options->fail_above / 100;
    size_t failed = 0;
    bool has_shrunk = false;
    for (size_t i = 0; i < count; i++) {
        struct pair pair = pairs[i];
        struct change change = compare_totals(&pair);
        require_recording(&change.base_noise, "the base");
        require_recording(&change.now_noise, "the new profile");
        if (fails(&change, limit)) {
            buffer_append_text(out, "FAIL: ");
            compare_write_change(out, &change);
            buffer_format(out, " is over the limit of %g%%.\n", options->fail_above);
            causes_write(out, &change, options->by_line);
            pairs[i] = pairs[failed];
            pairs[failed++] = pair;
        } else {
            buffer_append_text(&passed, passed.size ? ", " : "");
            compare_write_change(&passed, &change);
            admit_too_few_samples(&notes, &change, limit);
            has_shrunk |= change.now + compare_margin(&change, 1) < SUSPECT_PART * change.base;
        }
        admit_unlike_jobs(&notes, &change);
    }
    if (passed.size && failed)
        buffer_format(out, "Also checked: %s.\n", passed.bytes);
    else if (passed.size)
        buffer_format(out, "PASS: no growth over %g%% beyond sampling error: %s.\n",
                      options->fail_above, passed.bytes);
    if (has_shrunk && !failed)
        buffer_append_text(out, "That is far less than the base: did the job run to its end?\n");
    buffer_append(out, notes.bytes, notes.size);
    return failed == 0;
}
