#include "shim/tool/compare/gate.h"

#include "encoder/escape.h"
#include "shim/base/config/settings.h"
#include "shim/support/extremes.h"
#include "shim/support/table.h"
#include "shim/tool/compare/causes.h"
#include "shim/tool/message.h"

#include <string.h>

// Advice aims at a margin of a third of the limit, or of this if the limit is lower.
#define LEAST_AIM 0.03

static const char *type_of(const struct noise *noise) {
    return noise->section->profile->shape.values[noise->section->column].type;
}

// A job may well allocate too little for one sample, or never wait. But it takes some time.
static void require_recording(const struct noise *noise, const char *side) {
    if (noise->section->total)
        return;
    if (noise->kind == NOISE_TICKS)
        message_fail("%s has no %s samples: did its job run, with sampling on?", side,
                     type_of(noise));
    if (strncmp(type_of(noise), "alloc_", strlen("alloc_")) == 0 && noise->rate == 0)
        message_fail("%s has no %s samples: it was recorded with heap sampling off", side,
                     type_of(noise));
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
    escape_line(out, type_of(&change->now_noise));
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

struct processes {
    size_t count;
    double busy; // how many equal ones would divide the total as evenly
};

static struct processes count_processes(const struct noise *noise) {
    const struct profile *profile = noise->section->profile;
    struct table steps = {.allocator = profile->allocator};
    double sum = 0, squares = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const struct profile_label *pid = profile_find_label(&profile->samples[i], "pid");
        double value = (double)profile->samples[i].values[noise->section->column] / noise->step;
        if (!pid || !(value >= 0.5 && value < UINT32_MAX))
            continue;
        uint32_t *own = table_put(&steps, (uint64_t)pid->number);
        squares -= (double)*own * *own;
        *own += (uint32_t)(value + 0.5);
        squares += (double)*own * *own;
        sum += (uint32_t)(value + 0.5);
    }
    return (struct processes){steps.count, squares > 0 ? sum * sum / squares : 0};
}

// A directory that was not emptied holds two runs, and doubles its side.
static void admit_unlike_jobs(struct buffer *out, const struct change *change) {
    if (change->now_noise.kind != NOISE_TICKS)
        return;
    struct processes now = count_processes(&change->now_noise);
    struct processes base = count_processes(&change->base_noise);
    if (now.count && base.count && greater(now.busy, base.busy) > 1.8 * lesser(now.busy, base.busy))
        buffer_format(out,
                      "The number of processes with samples went from %zu to %zu. Each side must "
                      "hold as many runs of the job.\n",
                      base.count, now.count);
}

bool gate_judge(struct buffer *out, const struct options *options, struct pair *pairs,
                size_t count) {
    struct buffer passed = {.allocator = out->allocator}, notes = passed;
    double limit = options->fail_above / 100;
    size_t failed = 0;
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
        }
        admit_unlike_jobs(&notes, &change);
    }
    if (passed.size && failed)
        buffer_format(out, "Also checked: %s.\n", passed.bytes);
    else if (passed.size)
        buffer_format(out, "PASS: no growth over %g%% beyond sampling error: %s.\n",
                      options->fail_above, passed.bytes);
    buffer_append(out, notes.bytes, notes.size);
    return failed == 0;
}
