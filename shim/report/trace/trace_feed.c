#include "shim/report/trace/trace_feed.h"

#include "shim/base/io/task.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/threads/observer.h"
#include "shim/profiles/threads/thread_snapshot.h"
#include "shim/profiles/trace/trace_buffers.h"
#include "shim/support/table.h"

#define DRAIN_INTERVAL (10 * MILLISECOND)
#define LOOK_INTERVAL (50 * MILLISECOND)

// An open wait is reported only from this age. A younger one may yet turn out too short for its
// hook to record, and then nothing would end it.
#define YOUNGEST_OPEN_WAIT MILLISECOND

static SERVER_STATE struct {
    struct task *task;
    struct trace_subscriber *subscribers;
    int64_t heap_bytes;

    struct arena arena;
    struct table stacks; // those that the feed holds
} feed;

// A long trace of a program with no end of stacks must not fill the store.
enum { MAX_STACKS = 100000 };

// Holds the stack until the feed closes. Returns it, or 0 if the feed can hold no more.
static stack_id keep(stack_id stack) {
    if (!stack || table_find(&feed.stacks, stack))
        return stack;
    if (feed.stacks.count >= MAX_STACKS || !table_put(&feed.stacks, stack))
        return 0;
    stacks_hold(stack);
    return stack;
}

// A record from before the trace is moved to its start. One from after its end is dropped, unless
// it names a thread.
static void append(struct trace_subscriber *subscriber, struct trace_records *records,
                   struct trace_record record) {
    if (record.time < subscriber->start)
        record.time = subscriber->start;
    if ((record.time <= subscriber->end || record.kind == TRACE_NAME) &&
        allocator_reserve(&subscriber->arena->allocator, &records->items, &records->capacity,
                          records->count + 1, sizeof record))
        records->items[records->count++] = record;
}

// `wait`, if any, is the one that `record` ends: a subscriber gets both or neither.
static void publish(const struct trace_record *wait, struct trace_record record) {
    for (struct trace_subscriber *to = feed.subscribers; to; to = to->next) {
        if (record.time < to->start && record.kind != TRACE_WAIT)
            continue;
        if (to->waiting.count >= TRACE_FEED_BACKLOG) {
            to->lost += record.kind == TRACE_LOST ? record.object : 1;
            continue;
        }
        if (wait)
            append(to, &to->waiting, *wait);
        append(to, &to->waiting, record);
    }
}

static void publish_entry(const struct trace_entry *entry) {
    struct trace_record record = entry->record;
    if (record.kind != TRACE_NAME)
        record.stack = keep(record.stack);
    struct trace_record wait = record;
    wait.kind = TRACE_WAIT;
    wait.time = entry->wait_start;
    publish(entry->wait_start ? &wait : NULL, record);
}

// True while the thread is in a read or write that was blocked when the trace began. If it has left
// that, and has passed no hook since, ends the wait as trace_end_early_io would.
static bool is_in_early_io(struct thread *thread) {
    int64_t blocked_at = thread->early_io.cpu_time;
    if (!blocked_at)
        return false;
    int64_t cpu_time = observer_look(thread).cpu_time, woke = clock_now() - (cpu_time - blocked_at);
    if (cpu_time == blocked_at)
        return true;
    // It may only have run a signal handler.
    struct thread_snapshot snapshot;
    thread_snapshot_take(thread, &snapshot);
    if (snapshot.fast_io)
        return atomic_compare_exchange_strong(&thread->early_io.cpu_time, &blocked_at, cpu_time);
    if (atomic_exchange(&thread->early_io.cpu_time, 0))
        publish(NULL, (struct trace_record){woke, (uint32_t)thread->id, .kind = TRACE_RESUME});
    return false;
}

// Finds waits inside libc, and others that pass no hook. A thread whose clock has stood still, and
// which is not ready to run, has been waiting all that time.
static void look_for_unhooked_wait(struct thread *thread) {
    struct thread_unhooked_wait *wait = &thread->unhooked_wait;
    struct thread_wait note;
    int64_t now = clock_now();
    int64_t since = is_in_early_io(thread) || wait_read_note(thread, &note)
                        ? now
                        : observer_look(thread).still_since;
    struct trace_record record = {
        .time = wait->last_seen, .thread = (uint32_t)thread->id, .kind = TRACE_RESUME};
    if (wait->since && since > wait->since) {
        publish(NULL, record);
        wait->since = 0;
    }
    wait->last_seen = now;
    if (wait->since || since >= now)
        return;
    struct thread_snapshot snapshot;
    thread_snapshot_take(thread, &snapshot);
    if (snapshot.kind == WAIT_NONE)
        return;
    // The observer may have seen it still before our last look, but no record may be that late.
    record.time = wait->since = since > record.time ? since : record.time;
    record.kind = TRACE_WAIT;
    record.reason = snapshot.kind;
    record.stack = keep(snapshot.stack);
    publish(NULL, record);
}

static void drain(void) {
    trace_buffers_drain(publish_entry);
    int64_t bytes = heap_live_bytes();
    if (bytes != feed.heap_bytes && bytes >= 0)
        publish(NULL, (struct trace_record){
                          .time = clock_now(), .kind = TRACE_HEAP, .object = (uint64_t)bytes});
    feed.heap_bytes = bytes;
}

static void close_feed(void) {
    trace_buffers_close();
    wait_apply_settings();
    for (size_t i = 0; i < feed.stacks.count; i++)
        stacks_release((stack_id)table_key_at(&feed.stacks, i));
    arena_release(&feed.arena);
    memset(&feed, 0, sizeof feed);
}

static void run(void *unused) {
    (void)unused;
    for (int64_t looked = 0; feed.subscribers;) {
        drain();
        if (clock_now() - looked >= LOOK_INTERVAL) {
            looked = clock_now();
            sampling_tend();
            for (struct thread *thread = NULL; (thread = observer_next(thread));)
                look_for_unhooked_wait(thread);
        }
        task_pause(clock_now() + DRAIN_INTERVAL);
    }
    close_feed();
}

// Records the thread's name and state as of `time`. That also corrects what a lost event or a
// longjmp has left wrong. If the thread is waking from a wait that its hook has yet to report,
// returns when that began, and otherwise 0.
static int64_t survey_thread(struct trace_subscriber *subscriber, struct thread *thread,
                             int64_t time) {
    struct trace_records *records = &subscriber->collected;
    struct thread_wait note;
    bool is_noted = wait_read_note(thread, &note);
    bool is_early = is_in_early_io(thread);
    // The clock is stored before the snapshot, so that a thread that wakes just after will find it.
    bool may_be_early =
        time == subscriber->start && !is_early && !is_noted && !thread->unhooked_wait.since;
    if (may_be_early) {
        thread->early_io.since = time;
        thread->early_io.cpu_time = observer_look(thread).cpu_time;
    }
    struct thread_snapshot snapshot;
    thread_snapshot_take(thread, &snapshot);
    is_early |= may_be_early && snapshot.fast_io;
    if (!is_early)
        thread->early_io.cpu_time = 0;

    struct trace_record record = {.time = time, .thread = (uint32_t)thread->id, .kind = TRACE_NAME};
    memcpy(record.name, snapshot.name, sizeof record.name);
    append(subscriber, records, record);

    int64_t since = is_noted   ? note.since
                    : is_early ? thread->early_io.since
                               : thread->unhooked_wait.since;
    record = (struct trace_record){.time = time, .thread = record.thread, .kind = TRACE_RESUME};
    if (!is_noted && !since) {
        append(subscriber, records, record);
        return 0;
    }
    if ((!is_early && clock_now() - since < YOUNGEST_OPEN_WAIT) ||
        (snapshot.since && !snapshot.fast_io && snapshot.since != since))
        return 0;
    // It has no stack that we can read: it is woken and awaits a processor, or is in a handler.
    if (snapshot.kind == WAIT_NONE)
        return is_noted ? since : 0;
    record.time = since;
    record.kind = TRACE_WAIT;
    record.reason = is_noted ? note.kind : (int)snapshot.kind;
    record.stack = keep(snapshot.stack);
    append(subscriber, records, record);
    return 0;
}

// Surveys every thread. Returns the start of the earliest wait that is still to be reported, or
// INT64_MAX. A wait that is older than the last survey is ignored, so that no thread can hold a
// trace back for long.
static int64_t survey(struct trace_subscriber *subscriber, bool is_first) {
    int64_t earliest = INT64_MAX, too_old = subscriber->surveyed - TRACE_FEED_DELAY;
    subscriber->surveyed = clock_now();
    sampling_scan_threads();
    for (struct thread *thread = NULL; (thread = observer_next(thread));) {
        int64_t since =
            survey_thread(subscriber, thread, is_first ? subscriber->start : clock_now());
        if (since > too_old && since < earliest)
            earliest = since;
    }
    return earliest;
}

int64_t trace_feed_collect(struct trace_subscriber *subscriber) {
    int64_t unreported = survey(subscriber, false);
    drain();
    struct trace_records *collected = &subscriber->collected;
    for (size_t i = 0; i < subscriber->waiting.count; i++)
        append(subscriber, collected, subscriber->waiting.items[i]);
    subscriber->waiting.count = 0;
    if (subscriber->lost)
        append(subscriber, collected,
               (struct trace_record){.kind = TRACE_LOST, .object = subscriber->lost});
    subscriber->lost = 0;
    return unreported;
}

bool trace_feed_join(struct trace_subscriber *subscriber) {
    if (!feed.task) {
        trace_buffers_open();
        wait_apply_settings();
        arena_start(&feed.arena);
        feed.stacks.allocator = &feed.arena.allocator;
        for (struct thread *thread = threads_first(); thread; thread = thread->next)
            thread->early_io.cpu_time = thread->unhooked_wait.since = 0;
        if (!(feed.task = task_start(run, NULL))) {
            close_feed();
            return false;
        }
    }
    subscriber->next = feed.subscribers;
    feed.subscribers = subscriber;
    feed.heap_bytes = -1;
    survey(subscriber, true);
    return true;
}

void trace_feed_leave(struct trace_subscriber *subscriber) {
    struct trace_subscriber **link = &feed.subscribers;
    while (*link != subscriber)
        link = &(*link)->next;
    *link = subscriber->next;
}
