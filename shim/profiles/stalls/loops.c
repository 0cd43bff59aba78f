#include "shim/profiles/stalls/loops.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/profiles/cpu/timer.h"
#include "shim/support/extremes.h"

#include <string.h>
#include <sys/socket.h>

// A thread lives in a poll once it has come back to it, and has spent this long in it, and this
// part of the time since its first call. That leaves out start-up, and jobs that only check for
// input as they work.
#define LEAST_RESIDENCE (100 * MILLISECOND)
enum { LEAST_CALLS = 2, LEAST_PART = 50 };

// A loop that always has work never waits. So if epoll is a thread's only poll, this part of each
// short turn counts as time in it.
enum { TURN_PART = 10 };

// A poll that looks nested becomes the home once the thread has made this many calls of it, and has
// stayed away from the old home for as long as it lived there. A likelier kind of poll needs no
// more calls than the home has had.
enum { SUCCESSOR_CALLS = 32 };

// node reads its ES modules through its loop, with only brief waits, and then runs them all in one
// turn. That is start-up until the loop is first idle, or has had this long.
enum { LOADING_EVENTS = 50 };
#define BRIEF_WAIT (15 * MILLISECOND)
#define LONGEST_LOADING (20 * SECOND)

// A loop that has slept for long is likely to again, perhaps after a few turns. So it cancels its
// alarm before so many more waits. A busy loop only ever puts its alarm off.
enum { CANCELLATIONS = 3 };

// What a thread knows of one poll that it makes.
struct loops_site {
    struct loops_call call; // the latest
    uint32_t calls, events;
    bool has_idled; // a wait has timed out, or was not brief
    bool is_late;   // the thread had made whole turns of its loop without it
    int64_t first_call, last_call, residence;
};

// The rival is the latest poll that is not the home. Until the thread has a loop, the two are just
// its latest polls.
static THREAD_LOCAL struct loops_site home, rival;

SERVER_STATE _Atomic uint32_t loops_found;
SERVER_STATE _Atomic bool loops_have_been_seen;

// A compiler may copy a call, and a loop may size its array on the stack, so either address will
// do.
static bool is_same(const struct loops_call *known, const struct loops_call *call) {
    if (known->kind == LOOPS_EPOLL || call->kind == LOOPS_EPOLL)
        return known->kind == call->kind && known->file == call->file;
    return (known->caller == call->caller || known->sp == call->sp) &&
           (known->kind != LOOPS_ONE_FILE || call->kind != LOOPS_ONE_FILE ||
            known->file == call->file || call->file < 0);
}

// Depth alone would mislead: libuv's epoll_wait lies deeper than the polls of its timers' handlers.
static bool outranks_home(const struct loops_site *site) {
    const struct loops_call *call = &site->call;
    if (call->kind == home.call.kind)
        return call->sp > home.call.sp;
    return call->kind > home.call.kind && !site->is_late;
}

static bool succeeds_home(const struct loops_site *site, int64_t now) {
    return site->calls >= (site->call.kind > home.call.kind ? home.calls : SUCCESSOR_CALLS) &&
           now - home.last_call >= larger(home.last_call - home.first_call, 2 * SECOND);
}

bool loops_is_postgres(void) {
    return strcmp(self.name, "postgres") == 0 || strcmp(self.name, "postmaster") == 0;
}

// A wait for one connection is a read with a time limit. A pair of sockets that has no names is
// only a way to wake a loop.
static bool is_connection(int file) {
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    return file >= 0 && KERNEL(getpeername, file, &peer, &size) == 0 && size > sizeof(sa_family_t);
}

static bool is_loading_modules(const struct loops_site *site, int64_t now) {
    return !site->has_idled && site->events >= LOADING_EVENTS &&
           now - site->first_call < LONGEST_LOADING &&
           (strcmp(self.name, "node") == 0 || strcmp(self.name, "nodejs") == 0);
}

static bool is_lived_in(const struct loops_site *site, int64_t now) {
    return site->residence >= LEAST_RESIDENCE &&
           site->residence * LEAST_PART >= now - site->first_call && !is_loading_modules(site, now);
}

static COLD void end_long_turn(struct thread *thread, int64_t began) {
    int64_t now = clock_now();
    if (now - began < settings.stall || !self_is_active())
        return;
    struct thread_loop *loop = &thread->loop;
    loop->long_turn.ended = now;
    loop->long_turn.cpu_began = loop->cpu_time;
    loop->long_turn.cpu_ended = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    loop->long_turn.began = began;
    server_jobs_post(SERVER_JOB_WATCH_LOOPS);
}

static void end_turn(struct thread *thread, int64_t now) {
    int64_t began = atomic_load_explicit(&thread->loop.turn_began, memory_order_relaxed);
    if (began && unlikely(now - began >= settings.stall / 2))
        end_long_turn(thread, began);
    atomic_store_explicit(&thread->loop.turn_began, 0, memory_order_release);
}

// With no alarm, the watchdog wakes by itself at the last time that it read, and reads the next. So
// it needs a ring only if that time may have passed.
static COLD void put_off_look(struct thread *thread, int64_t now) {
    struct thread_loop *loop = &thread->loop;
    int64_t delay = settings.stall / 5 * 3, before = atomic_exchange(&loop->look_due, now + delay);
    bool is_awaited = !loop->has_alarm && before - clock_coarse() > 2 * clock_tick();
    loop->has_alarm = timer_set_alarm(thread, delay);
    if (!loop->has_alarm && !is_awaited)
        server_jobs_post(SERVER_JOB_WATCH_LOOPS);
}

static COLD void cancel_look(struct thread *thread) {
    thread->loop.cancellations--;
    thread->loop.look_due = 0;
    timer_set_alarm(thread, 0);
}

// The CPU clock takes a system call, so it is read at most once a tick. The watchdog can't read it
// in time: whatever starves the thread, such as a CPU quota, starves the watchdog too.
static void begin_turn(struct thread *thread, int64_t now) {
    struct thread_loop *loop = &thread->loop;
    if (unlikely(loop->cpu_tick != now) && self_is_active()) {
        loop->cpu_tick = now;
        loop->cpu_time = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    }
    if (unlikely(loop->look_due - now < settings.stall / 5 * 2) && self_is_active())
        put_off_look(thread, now);
    atomic_store_explicit(&loop->turn_began, now, memory_order_release);
}

void loops_end_turn(void) {
    end_turn(local.thread, clock_coarse());
}

void loops_begin_turn(void) {
    begin_turn(local.thread, clock_coarse());
}

void loops_next_turn(void) {
    if (!self_is_active())
        return;
    loops_end_turn();
    loops_begin_turn();
}

static void publish_file(struct thread_loop *loop, const struct loops_call *call) {
    loop->file = call->file;
    loop->is_epoll = call->kind == LOOPS_EPOLL;
}

static void forget(struct thread *thread) {
    thread->loop = (struct thread_loop){0};
    home = (struct loops_site){0};
}

static COLD void end_trial(struct thread_loop *loop, const struct loops_call *call) {
    if (is_same(&home.call, call) && call->caller == home.call.caller && !call->is_instant) {
        loop->is_on_trial = false;
        loops_have_been_seen = true;
    } else {
        *loop = (struct thread_loop){0};
    }
}

struct loops_site *loops_before_poll(const struct loops_call *call) {
    struct thread *thread = local.thread;
    if (!call->kind || !settings.stall || !thread || local.in_shim || !self_is_active())
        return NULL;
    struct thread_loop *loop = &thread->loop;
    if (unlikely(loop->is_gone))
        forget(thread);
    if (unlikely(loop->is_on_trial))
        end_trial(loop, call);
    int64_t now = clock_coarse();
    struct loops_site *site = &home;
    if (likely(is_same(&home.call, call))) {
        end_turn(thread, now);
        if (unlikely(loop->cancellations) && loop->has_alarm && !call->is_instant)
            cancel_look(thread);
        atomic_store_explicit(&loop->may_have_moved, false, memory_order_relaxed);
        if (rival.calls && !outranks_home(&rival))
            rival = (struct loops_site){0};
    } else if (is_same(&rival.call, call)) {
        site = &rival;
    } else {
        site = !loop->found && home.last_call <= rival.last_call ? &home : &rival;
        *site = (struct loops_site){.first_call = now,
                                    .is_late = loop->found && home.last_call > loop->found};
    }
    if (site == &rival && !call->is_instant && call->kind == LOOPS_EPOLL)
        loop->may_have_moved = true;
    if (unlikely(!loop->found) && call->kind == LOOPS_EPOLL) {
        publish_file(loop, call);
        if ((site == &home ? &rival : &home)->last_call < site->last_call &&
            now - site->last_call < LEAST_RESIDENCE)
            site->residence += (now - site->last_call) / TURN_PART;
    }
    site->call = *call;
    site->calls += site->calls < SUCCESSOR_CALLS;
    site->last_call = now;
    return site;
}

static COLD void consider_move(struct thread *thread, struct loops_site *site, int64_t now) {
    struct thread_loop *loop = &thread->loop;
    if (loops_is_postgres() || (site->call.kind != LOOPS_EPOLL && is_connection(site->call.file))) {
        site->first_call = now;
        site->residence = 0;
        return;
    }
    if (loop->found && !outranks_home(site) && !succeeds_home(site, now)) {
        loop->may_have_moved = true;
        return;
    }
    home = *site;
    rival = (struct loops_site){0};
    *loop = (struct thread_loop){.is_on_trial = home.calls < LEAST_CALLS};
    publish_file(loop, &home.call);
    loop->found = now;
    loops_found++;
    if (!loop->is_on_trial)
        loops_have_been_seen = true;
    begin_turn(thread, now);
}

void loops_after_poll(struct loops_site *site, int file, bool timed_out) {
    struct thread *thread = local.thread;
    if (!site || !thread || !self_is_active())
        return;
    int64_t now = clock_coarse();
    site->call.file = file;
    if (likely(site == &home && thread->loop.found)) {
        publish_file(&thread->loop, &site->call);
        if (unlikely(now - site->last_call >= settings.stall / 3))
            thread->loop.cancellations = CANCELLATIONS;
        return begin_turn(thread, now);
    }
    site->events += !timed_out;
    if (!site->call.is_instant) {
        site->residence += now - site->last_call;
        site->has_idled |= timed_out || now - site->last_call > BRIEF_WAIT;
    }
    if (is_lived_in(site, now) && (site->calls >= LEAST_CALLS || !thread->loop.found))
        consider_move(thread, site, now);
}

void loops_after_fork(void) {
    if (local.thread && home.calls)
        forget(local.thread);
    rival = (struct loops_site){0};
}
