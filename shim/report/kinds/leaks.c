// The leaks profile. A row has what its stack has gained while it was seen to grow.
#include "shim/report/history/leaks.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"
#include "shim/report/history/collected.h"
#include "shim/report/history/timeline.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/memory/arenas.h"
#include "shim/report/thinning.h"
#include "shim/report/totals.h"
#include "shim/support/extremes.h"

#include <stdio.h>

// A row's label has bytes a minute. The margin's word also says, in its lowest bit, if it is a
// mapping.
enum { LABEL_RATE, LABEL_MARGIN, RATE_TEXT_SIZE = 32 };

// What V8 may keep mapped for reuse, beyond what it counts.
#define SPARE_PAGES (32 * MIB)

static const char *format_rate(char text[RATE_TEXT_SIZE], double rate) {
    bool is_large = rate >= MIB;
    snprintf(text, RATE_TEXT_SIZE, "%.1f %s/min", rate / (double)(is_large ? MIB : KIB),
             is_large ? "MiB" : "KiB");
    return text;
}

size_t leaks_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    uint64_t rate = label.words[LABEL_RATE], margin = label.words[LABEL_MARGIN] >> 1;
    labels[0] = (struct profile_label){"rate", .text = format_rate(text, (double)rate)};
    labels[1] = (struct profile_label){"margin",
                                       .text = format_rate(text + RATE_TEXT_SIZE, (double)margin)};
    labels[2] =
        (struct profile_label){"source", .text = label.words[LABEL_MARGIN] & 1 ? "mmap" : "heap"};
    labels[3] = (struct profile_label){"bytes_per_minute", .number = (int64_t)rate};
    return 4;
}

// A listener that holds on to each request leaks what dozens of stacks have made, a little of each.
static bool admit_scattered_objects(struct profile *profile, const struct leaks *leaks) {
    struct collected_rise rise = collected_find_rise();
    double named = 0;
    for (const struct leak *leak = leaks->items; leak < leaks->items + leaks->count; leak++)
        named += leak->of->is_collected ? leak->bytes : 0;
    if (rise.bytes <= 2 * named)
        return false;
    profile_add_comment(profile,
                        "JavaScript objects that outlive full collections grew by %.0f MiB in %s, "
                        "and no row explains most of that. It may be spread over many stacks, as "
                        "when whole requests are kept: see js_heap=survivor in heap.",
                        rise.bytes / MIB, moment_format_span(rise.span).text);
    return true;
}

static void say_what_is_unseen(struct profile *profile, const struct leaks *leaks, int64_t rate) {
    int64_t life = clock_now() - self.started;
    // Setting the default rate is enough to stop the budget from thinning it.
    long long finer =
        smaller(settings.heap_rate, INT64_C(1) << (63 - __builtin_clzll(rate / 16 | 1)));
    char slowest[RATE_TEXT_SIZE];
    bool is_rising = admit_scattered_objects(profile, leaks) ||
                     (leaks->count == 0 && totals_admit_resident_growth(profile));
    if (life < 2 * LEAKS_SHORTEST_WINDOW && leaks->count == 0)
        profile_add_comment(profile, "Too early to tell: wait %s more.",
                            moment_format_span(2 * LEAKS_SHORTEST_WINDOW - life + SECOND).text);
    else if (leaks->thin_count > 0)
        profile_add_comment(
            profile,
            "Stacks that may be growing, but have too few samples to tell: %zu. Wait "
            "about %s more, or POST heap_rate=%lld to config.",
            leaks->thin_count, moment_format_span(leaks->thin_wait).text, finer);
    else if (leaks->count == 0 && rate > 0 && !is_rising)
        profile_add_comment(
            profile,
            "A leak that grows by under %s would have too few samples so far: "
            "wait longer, or POST heap_rate=%lld to config.",
            format_rate(slowest, 2.0 * LEAKS_MIN_SAMPLES * (double)rate * MINUTE / (double)life),
            finer);
    if (settings.history == 0)
        profile_add_comment(profile, "PPROF_HISTORY is 0, so mappings, JavaScript objects and "
                                     "leaks that also free are not seen.");
}

// A collected heap's pages and its collector's books grow with its garbage, and with leaks that
// have rows of their own. So they count only if they far outgrow it, as WebAssembly's memory may.
static void drop_collected_heap(struct leaks *leaks) {
    double committed = settings.heap_rate ? (double)runtime_objects.committed : 0;
    for (size_t i = leaks->count; committed > 0 && i-- > 0;) {
        struct leak *leak = &leaks->items[i];
        frame leaf = stacks_leaf(leak->of->stack);
        if (leaf != FRAME_RUNTIME_HEAP && leaf != FRAME_COLLECTOR)
            continue;
        if (leak->bytes < 2 * committed + SPARE_PAGES)
            *leak = leaks->items[--leaks->count];
        else if (leaf == FRAME_RUNTIME_HEAP)
            leak->bytes -= committed;
    }
}

static void say_what_is_untested(struct profile *profile, const struct leaks *leaks) {
    double named = 0;
    for (const struct leak *leak = leaks->items; leak < leaks->items + leaks->count; leak++)
        named += collected_keeps_its_objects(leak->of) ? leak->of->untested : 0;
    int64_t since = larger(runtime_objects.collected_at, runtime_objects.sampled_since);
    struct moment_text span = moment_format_span(larger(clock_now() - since, SECOND));
    if (named >= MIB)
        profile_add_comment(profile,
                            "%.0f MiB of the JavaScript objects shown came after V8's last full "
                            "collection, %s ago. They count because their stacks' earlier ones "
                            "stayed; if a cache has filled since, the next one will show it.",
                            named / MIB, span.text);
    if (leaks->untested - named >= LEAKS_MIN_SAMPLES * MIB)
        profile_add_comment(
            profile,
            "%.0f MiB of old JavaScript objects from the last %s may be garbage or a "
            "leak, until V8's next full collection. See js_heap=old in heap.",
            (leaks->untested - named) / MIB, span.text);
}

void leaks_report_record(struct profile *profile, const struct report_request *request,
                         struct counters *table) {
    struct arena scratch;
    arena_start(&scratch);
    timeline_catch_up();
    struct leaks leaks = leaks_find(&scratch);
    drop_collected_heap(&leaks);
    say_what_is_untested(profile, &leaks);
    for (const struct leak *leak = leaks.items; leak < leaks.items + leaks.count; leak++) {
        const struct levels_stack *of = leak->of;
        double minutes = (double)leak->window / MINUTE;
        struct counters_label label = {{
            [LABEL_RATE] = (uint64_t)(leak->bytes / minutes),
            [LABEL_MARGIN] = (uint64_t)(leak->margin / minutes) << 1 | of->is_mapping,
        }};
        counters_record(table, of->stack, label,
                        larger((int64_t)(leak->bytes / of->block_size + 0.5), 1),
                        (int64_t)leak->bytes);
        arenas_explain(profile, of->stack);
    }
    say_what_is_unseen(profile, &leaks, thinning_heap_rate(&scratch));
    heap_report_annotate(profile);
    profile->period = 1;
    request->arena->allocator.failed |= scratch.allocator.failed;
    arena_release(&scratch);
}
