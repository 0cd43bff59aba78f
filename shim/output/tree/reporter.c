#include "shim/output/tree/reporter.h"

#include "encoder/pprof.h"
#include "shim/base/config/settings.h"
#include "shim/group/process_info.h"
#include "shim/output/tree/binaries.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/store/cursor.h"
#include "shim/profiles/threads/wall.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/caveat_list.h"
#include "shim/report/fold.h"
#include "shim/report/memory/usage.h"
#include "shim/support/extremes.h"

#include <errno.h>

// Threads are looked at about this many times in the process's age so far, within these bounds.
enum { LOOKS = 16 };
#define SHORTEST_GAP (10 * MILLISECOND)
#define LONGEST_GAP (250 * MILLISECOND)
// The gap is also this many times what a look takes.
enum { COST_FACTOR = 400 };

// Figures are sent each second, and profiles each time the age has doubled, up to this gap.
#define LONGEST_SILENCE (30 * SECOND)
#define REPLY_TIMEOUT (2 * SECOND)

#define LIMITS ((struct fold_limits){.rows = 8000, .bytes = MIB})

static bool has_begun_before; // in this process or in one that it was forked from

static SERVER_STATE bool has_begun;
static SERVER_STATE _Atomic bool has_greeted;

// A forked child clears this as it begins.
static struct {
    struct arena arena;
    struct counters *tables[LINK_PROFILES];
    struct cursor sent[LINK_PROFILES];
    struct sampler_recording *recording;
    struct wall_recorder *wall;
    int64_t cpu_at_load, cpu_reached, sent_peak;

    struct channel channel;
    struct builder_deferral deferral;
    bool is_trusted; // the collector has shown its secret
    bool is_busy;    // a task is using the channel
    bool is_over;    // the collector has gone, or does not answer
    bool has_ended;  // the last report has been sent
} reporter;

// The server thread loses its sockets when it steps aside for long, so this may connect again.
static bool greet(void) {
    if (reporter.is_over || descriptor_number(&reporter.channel.socket) >= 0)
        return !reporter.is_over;
    channel_close(&reporter.channel);
    has_greeted = true;
    reporter.is_trusted = false;
    struct link_hello hello = {link_own.password, self.identity,
                               .cpu = clock_cpu(CLOCK_PROCESS_CPUTIME_ID)};
    memcpy(hello.name, self.name, strnlen(self.name, sizeof hello.name - 1));
    int number = link_connect();
    reporter.is_over = number == -ECONNREFUSED;
    return channel_open(&reporter.channel, number) &&
           channel_send(&reporter.channel, CHANNEL_HELLO, 0, &hello, sizeof hello);
}

static bool trusts_collector(void) {
    uint64_t answer = 0;
    if (!reporter.is_trusted && !reporter.is_over) {
        reporter.is_trusted = channel_expect(&reporter.channel, CHANNEL_VERDICT, &answer,
                                             sizeof answer, clock_now() + REPLY_TIMEOUT) &&
                              answer == link_own.answer;
        reporter.is_over = !reporter.is_trusted;
    }
    return !reporter.is_over;
}

static bool offer(const struct module *module, int64_t deadline) {
    struct link_offer offer;
    struct channel_frame reply;
    if (reporter.is_over || !binaries_describe(module, &offer))
        return false;
    channel_send(&reporter.channel, CHANNEL_OFFER_BUILD, 0, &offer, sizeof offer);
    reporter.is_over = !channel_receive(&reporter.channel, &reply, deadline);
    return !reporter.is_over && reply.size > 0;
}

static void send_section(enum link_section section, const char *bytes, size_t size) {
    for (; size > CHANNEL_LARGEST_FRAME; size -= CHANNEL_LARGEST_FRAME) {
        channel_send(&reporter.channel, CHANNEL_PART, section, bytes, CHANNEL_LARGEST_FRAME);
        bytes += CHANNEL_LARGEST_FRAME;
    }
    channel_send(&reporter.channel, CHANNEL_END, section, bytes, size);
}

static bool is_waiting(const struct counters_row *row) {
    char text[KINDS_LABEL_TEXT_SIZE];
    return strncmp(wall_read_label(row->label, text, sizeof text).state, "run", strlen("run")) != 0;
}

// Leaves in the snapshot what is this process's own, and has not been sent.
static void keep_news(enum link_section section, struct snapshot *snapshot) {
    size_t count = snapshot->count;
    snapshot->count = 0;
    for (const struct snapshot_row *row = snapshot->rows; count-- > 0; row++) {
        const struct counters_row *source = snapshot_source(snapshot, row);
        if (!counters_is_own(source) || (section == LINK_WALL && !is_waiting(source)))
            continue;
        struct snapshot_row news = {row->id,
                                    .values[COUNTERS_AMOUNT] = row->values[COUNTERS_AMOUNT]};
        struct cursor_row *sent =
            section == LINK_PEAK ? NULL : cursor_put(&reporter.sent[section], row->id);
        if (sent) {
            news.values[COUNTERS_AMOUNT] -= sent->values[COUNTERS_AMOUNT];
            sent->values[COUNTERS_AMOUNT] = row->values[COUNTERS_AMOUNT];
        }
        if (news.values[COUNTERS_AMOUNT] > 0)
            snapshot->rows[snapshot->count++] = news;
    }
}

static void send_profile(enum link_section section) {
    struct arena arena;
    arena_start(&arena);
    const struct report_kind *kind = link_kind(section);
    struct report report = {kind, &arena, .keeps_all_frames = true,
                            .snapshot =
                                snapshot_take(&arena, reporter.tables[section], kind->read)};
    if (report.snapshot)
        keep_news(section, report.snapshot);
    struct producer producer = {0};
    if (report.snapshot && report.snapshot->count > 0 && trusts_collector() &&
        (report.profile = report_start_profile(kind, &arena)) &&
        producer_start(&producer, &report, report.profile, &arena)) {
        struct buffer out = {.allocator = &arena.allocator};
        reporter.deferral.deadline = clock_now() + REPLY_TIMEOUT;
        producer.builder.deferral = &reporter.deferral;
        fold_rows(&producer, LIMITS);
        pprof_write_member(&out, report.profile);
        if (!arena.allocator.failed)
            send_section(section, out.bytes, out.size);
    }
    arena_release(&arena);
}

static void send_caveats(void) {
    struct arena arena;
    arena_start(&arena);
    struct caveat_list list = {.arena = &arena};
    caveat_list_find(&list, CAVEAT_EVERY_PROFILE);
    caveat_list_find(&list, CAVEAT_RUNNING);
    caveat_list_find(&list, CAVEAT_HEAP);
    for (size_t i = 0; i < list.count && trusts_collector(); i++)
        send_section(LINK_CAVEAT, list.items[i].text, strlen(list.items[i].text));
    arena_release(&arena);
}

// A shell's or make's waits are for its commands, which report for themselves.
static bool waits_for_children(void) {
    return process_info_is_wrapper() && strcmp(self.name, "sleep") != 0;
}

static void send_profiles(void) {
    send_profile(LINK_CPU);
    send_profile(LINK_ALLOCS);
    if (reporter.sent_peak < heap_peak_bytes()) {
        reporter.sent_peak = heap_peak_bytes();
        send_profile(LINK_PEAK);
    }
    if (!waits_for_children())
        send_profile(LINK_WALL);
    send_caveats();
}

static void report(enum link_state state, int signal, bool has_profiles) {
    if (!greet())
        return;
    struct link_figures figures = {reporter.cpu_at_load, .resident = usage_highest_resident(),
                                   .state = state, .signal = signal};
    if (has_profiles)
        send_profiles();
    figures.own_cpu = server_thread_cpu_time();
    figures.cpu = clock_cpu(CLOCK_PROCESS_CPUTIME_ID);
    channel_send(&reporter.channel, CHANNEL_TIME, 0, &figures, sizeof figures);
    if (!channel_drain(&reporter.channel))
        channel_close(&reporter.channel);
}

static void start_sampling(int64_t origin) {
    if (settings.cpu_hz && (reporter.recording = sampling_begin(reporter.tables[LINK_CPU],
                                                                SECOND / settings.cpu_hz, origin)))
        reporter.cpu_reached = reporter.recording->origin;
}

static void stop_sampling(void) {
    if (reporter.recording)
        reporter.cpu_reached = sampling_end(reporter.recording);
    reporter.recording = NULL;
}

// Returns the mean gap before the next look.
static int64_t look(void) {
    static SERVER_STATE int64_t last_cost;
    int64_t before = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    wall_look(reporter.wall);
    int64_t cost = clock_cpu(CLOCK_THREAD_CPUTIME_ID) - before;
    int64_t gap = larger(SHORTEST_GAP, smaller((clock_now() - self.started) / LOOKS, LONGEST_GAP));
    gap = larger(gap, smaller(COST_FACTOR * smaller(cost, last_cost), SECOND));
    last_cost = cost;
    return gap;
}

static void keep_reporting(void *unused) {
    (void)unused;
    int64_t figures_due = 0, profiles_due = self.started + SECOND;
    for (int64_t gap = SHORTEST_GAP; !reporter.is_over;) {
        // Random gaps can't fall into step with the host's own cycles.
        task_sleep(clock_now() + gap / 2 + (int64_t)local_below((uint64_t)gap));
        if (reporter.is_busy || reporter.has_ended)
            continue;
        reporter.is_busy = true;
        if (!reporter.recording)
            start_sampling(reporter.cpu_reached); // an exec has failed
        sampling_tend();
        gap = look();
        int64_t now = clock_now();
        if (now >= profiles_due)
            sampling_catch_up(reporter.recording);
        if (now >= smaller(figures_due, profiles_due)) {
            report(LINK_RUNNING, 0, now >= profiles_due);
            figures_due = now + SECOND;
        }
        if (now >= profiles_due)
            profiles_due = now + smaller(now - self.started, LONGEST_SILENCE);
        reporter.is_busy = false;
    }
    stop_sampling();
}

void reporter_begin(void) {
    if (has_begun)
        return;
    has_begun = true;
    memset(&reporter, 0, sizeof reporter);
    struct allocator *allocator = &reporter.arena.allocator;
    arena_start(&reporter.arena);
    for (size_t section = 0; section < LINK_PROFILES; section++) {
        struct counters *table = link_kind(section)->table;
        reporter.tables[section] = table ? table : counters_create(&reporter.arena);
    }
    reporter.wall = wall_open_unasked(&reporter.arena, reporter.tables[LINK_WALL]);
    reporter.deferral = (struct builder_deferral){offer, .answers.allocator = allocator};
    if ((reporter.is_over = allocator->failed || !task_start(keep_reporting, NULL)))
        return;
    for (size_t section = 0; section < LINK_PROFILES; section++)
        cursor_open(&reporter.sent[section], reporter.tables[section], allocator);
    // A forked child's clock starts at zero, and an exec's has the last program's time on it.
    reporter.cpu_at_load = has_begun_before ? 0 : sampling_host_time();
    start_sampling(has_begun_before ? 0 : SAMPLING_NOW);
    has_begun_before = true;
    // The others wait, since most forks are about to exec.
    if (self.id == link_own.root)
        greet();
}

bool reporter_has_news(void) {
    return has_greeted || clock_cpu(CLOCK_PROCESS_CPUTIME_ID) >= SHORTEST_GAP;
}

void reporter_finish(enum link_state state, int signal) {
    while (reporter.is_busy)
        task_pause(clock_now() + MILLISECOND / 4);
    reporter.is_busy = true;
    reporter.has_ended |= state == LINK_EXITS;
    stop_sampling();
    report(state, signal, true);
    reporter.is_busy = false;
}
