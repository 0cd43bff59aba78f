#include "shim/report/trace/trace.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/builder.h"
#include "shim/report/caveat_list.h"
#include "shim/report/trace/trace_feed.h"

#define GENERATION SECOND
#define BACKLOG_CHECK (20 * MILLISECOND)

// The viewer needs about 400 MB for MAX_WAITS. A trace so long that this would leave it fewer than
// LEAST_WAITS_A_SECOND may have more.
enum { MAX_WAITS = 200000, LEAST_WAITS_A_SECOND = 2000 };

// Go's reason for each kind of wait. The kinds that have none are shown as system calls.
static const char *const reasons[WAIT_KINDS] = {
    [WAIT_MUTEX] = "sync.Mutex.Lock",
    [WAIT_READ_LOCK] = "sync.RWMutex.RLock",
    [WAIT_WRITE_LOCK] = "sync.RWMutex.Lock",
    [WAIT_CONDITION] = "sync.Cond.Wait",
    [WAIT_GIL] = "sync GIL",
    [WAIT_SEMAPHORE] = "sync semaphore",
    [WAIT_BARRIER] = "sync barrier",
    [WAIT_JOIN] = "sync join",
    [WAIT_FUTEX] = "sync futex",
    [WAIT_SLEEP] = "sleep",
    [WAIT_POLL] = "network",
    [WAIT_NETWORK] = "network",
};

struct session {
    struct trace_subscriber feed;
    struct trace *trace;
    struct arena scratch; // of one generation
    size_t waits_shown;
    struct caveat_list caveats; // logged once, at the start
};

// Go's format takes fewer frames than we keep. We cut out the middle, as in any stack that is too
// deep.
static void describe_stack(struct arena *arena, struct builder *builder,
                           struct trace_stack *stack) {
    static const struct profile_line cut_line = {"[truncated at 128 frames]", "", "", 0, 0};
    size_t depth = builder_locate(builder, stack->number, frame_max_depth());
    size_t kept = depth < TRACE_MAX_DEPTH ? depth : TRACE_MAX_DEPTH;
    struct profile_location *frames = ARENA_NEW(arena, struct profile_location, kept);
    if (!frames)
        return;
    for (size_t i = 0; i < kept; i++)
        frames[i] = *builder_location_at(builder, i < kept / 2 ? i : depth - kept + i);
    if (kept < depth)
        frames[kept / 2] = (struct profile_location){
            .address = FRAME_TOO_DEEP, .lines = &cut_line, .line_count = 1};
    stack->frames = frames;
    stack->depth = kept;
}

static void describe(struct trace_stack *stacks, size_t count, void *context) {
    struct arena *arena = &((struct session *)context)->scratch;
    static const struct profile_shape no_columns;
    struct builder builder;
    if (!builder_start(&builder, arena, profile_create(&arena->allocator, &no_columns)))
        return;
    for (size_t i = 0; i < count; i++) {
        builder_note(&builder, stacks[i].number, frame_max_depth());
        if (builder_is_full(&builder) || i + 1 == count)
            builder_name(&builder);
    }
    for (size_t i = 0; i < count && !arena->allocator.failed; i++, task_pace())
        describe_stack(arena, &builder, &stacks[i]);
}

// Each generation may show its share of the waits, and what earlier ones have not used.
static size_t waits_allowed(const struct session *session, int64_t until) {
    double elapsed = (double)(until - session->feed.start);
    double share = MAX_WAITS * elapsed / (double)(session->feed.end - session->feed.start + 1);
    // The first generation may be far shorter than a second, and still have a wait of each thread.
    double least = LEAST_WAITS_A_SECOND * (elapsed > SECOND ? elapsed / SECOND : 1);
    double left = (share > least ? share : least) - (double)session->waits_shown;
    return left > 0 ? (size_t)left : 0;
}

// False if there was no memory.
static bool write_generation(struct buffer *out, struct session *session, bool is_last) {
    struct trace_records *records = &session->feed.collected;
    int64_t end = clock_now() - TRACE_FEED_DELAY;
    int64_t unreported = trace_feed_collect(&session->feed);
    if (is_last) {
        end = clock_now();
        if (unreported < end && task_sleep(end + TRACE_FEED_DELAY))
            trace_feed_collect(&session->feed);
    } else if (unreported < end) {
        end = unreported;
    }
    if (end > session->feed.end)
        end = session->feed.end;
    if (!records->items)
        return false;
    const char **notes = ARENA_NEW(&session->scratch, const char *, session->caveats.count + 1);
    for (size_t i = 0; notes && i < session->caveats.count; i++)
        notes[i] = session->caveats.items[i].text;
    struct trace_generation generation = {
        .records = records->items,
        .count = records->count,
        .end = end,
        .is_last = is_last,
        .lists_all_threads = true,
        .most_waits = waits_allowed(session, end),
        .notes = notes,
        .note_count = notes ? session->caveats.count : 0,
    };
    trace_write(out, session->trace, &generation);
    session->caveats.count = 0;
    session->waits_shown += generation.waits;
    records->count -= generation.used;
    memmove(records->items, records->items + generation.used,
            records->count * sizeof *records->items);
    return !out->allocator->failed && !session->feed.arena->allocator.failed;
}

// Waits until a generation is due. False if it is to be the last.
static bool await_generation(const struct session *session) {
    int64_t due = clock_now() + GENERATION;
    for (int64_t now; (now = clock_now()) < session->feed.end;) {
        if (now >= due || session->feed.waiting.count >= TRACE_FEED_BACKLOG / 2)
            return true;
        int64_t next = now + BACKLOG_CHECK;
        if (!task_sleep(next < session->feed.end ? next : session->feed.end))
            break;
    }
    return false;
}

static void stream(struct session *session, trace_sender *send, void *context) {
    bool goes_on = send(context, trace_header, sizeof trace_header);
    while (goes_on) {
        goes_on = await_generation(session);
        struct buffer out = {.allocator = &session->scratch.allocator};
        goes_on &= write_generation(&out, session, !goes_on) && send(context, out.bytes, out.size);
        arena_release(&session->scratch);
    }
}

const char *trace_report(struct arena *arena, int64_t duration, trace_sender *send, void *context) {
    int64_t start = clock_now(), hz = settings.cpu_hz;
    struct session session = {.feed = {.arena = arena, .start = start, .end = start + duration}};
    arena_start(&session.scratch);
    session.trace = trace_create(
        &arena->allocator, &(struct trace_source){reasons, WAIT_KINDS, describe, &session}, start);
    if (!session.trace || !trace_feed_join(&session.feed))
        return "There is no memory for a trace";

    struct sampler_recording *samples =
        hz > 0 ? sampling_begin(NULL, SECOND / hz, SAMPLING_NOW) : NULL;
    session.caveats.arena = arena;
    caveat_list_find(&session.caveats, CAVEAT_EVERY_PROFILE);
    caveat_list_find(&session.caveats, CAVEAT_RUNNING);
    caveat_list_find(&session.caveats, CAVEAT_THREADS);
    if (!samples)
        caveat_list_add(&session.caveats, REMEDY_NONE,
                        hz > 0
                            ? "No CPU samples were asked for: too many profiles are being recorded."
                            : "CPU sampling is off (PPROF_CPU_HZ is 0).");
    stream(&session, send, context);
    sampling_end(samples);
    trace_feed_leave(&session.feed);
    return NULL;
}
