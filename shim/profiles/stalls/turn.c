#include "shim/profiles/stalls/turn.h"

#include "shim/base/config/settings.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/threads/observer.h"
#include "shim/profiles/threads/thread_snapshot.h"
#include "shim/stack/capture.h"
#include "shim/support/extremes.h"
#include "shim/support/sort.h"

struct counters turn_counters = COUNTERS_TABLE();

static void count_part(const struct turn_part *part, int64_t stalls, int64_t time) {
    counters_record(&turn_counters, part->stack, counters_thinned((uint64_t)part->state, 1), stalls,
                    time);
}

// Once the parts are all taken, a new one and the smallest draw lots for their joint time, in
// proportion to their own. So each stack keeps its share on average.
static void add_part(struct turn *turn, struct turn_part part) {
    struct turn_part *smallest = turn->parts;
    if (part.time <= 0)
        return;
    if (turn->is_counted)
        count_part(&part, 0, part.time);
    for (struct turn_part *known = turn->parts; known < turn->parts + turn->part_count; known++) {
        if (known->stack == part.stack && known->state == part.state) {
            known->time += part.time;
            return;
        }
        smallest = known->time < smallest->time ? known : smallest;
    }
    stacks_hold(part.stack);
    if (turn->part_count < TURN_PARTS) {
        turn->parts[turn->part_count++] = part;
        return;
    }
    int64_t time = smallest->time + part.time;
    struct turn_part loser = part;
    if ((int64_t)local_below((uint64_t)time) < part.time) {
        loser = *smallest;
        *smallest = part;
    }
    smallest->time = time;
    stacks_release(loser.stack);
}

static void set_last(struct turn *turn, stack_id stack, int state) {
    stacks_hold(stack);
    stacks_release(turn->last.stack);
    turn->last = (struct turn_part){stack, state, 0};
}

// Of the time seen running, what the thread's clock did not gain was not its own. It is called
// runnable as far as the scheduler agrees.
static void charge_running(struct turn *turn, const struct thread *thread, stack_id stack) {
    int64_t ran = smaller(turn->running, turn->spare_cpu_time), lost = turn->running - ran;
    int64_t delay = lost ? proc_tasks_run_delay(thread->id) : -1;
    int64_t runnable = delay < 0 ? lost : smaller(lost, delay - turn->run_delay);
    turn->starved += lost;
    turn->spare_cpu_time -= ran;
    turn->run_delay += runnable;
    turn->stall.runnable += runnable;
    add_part(turn, (struct turn_part){stack, TURN_RUNNABLE, runnable});
    add_part(turn, (struct turn_part){stack, WAIT_NONE, turn->running - runnable});
    turn->running = 0;
}

// Takes the thread's latest sample, if it is new, and was taken by the time that its clock read
// `cpu_time`. A later one may be of the next turn.
static void take_sample(struct turn *turn, const struct thread *thread) {
    struct thread_sample sample;
    if (!sampler_read(thread, &sample) || sample.cpu_time <= turn->sampled ||
        sample.cpu_time > turn->cpu_time)
        return;
    turn->sampled = sample.cpu_time;
    if (turn->running) {
        set_last(turn, sample.stack, WAIT_NONE);
        charge_running(turn, thread, sample.stack);
    }
}

// Returns the time that this look stands for.
static int64_t advance(struct turn *turn, int64_t now, int64_t cpu_time, int64_t stopped) {
    int64_t elapsed = now - turn->looked, ran = larger(cpu_time - turn->cpu_time, 0);
    int64_t time = larger(elapsed - stopped, smaller(ran, elapsed));
    turn->looked = now;
    turn->cpu_time = cpu_time;
    turn->spare_cpu_time += ran;
    turn->stall.length += time;
    turn->running += turn->is_running ? time : 0;
    return time;
}

void turn_start(struct turn *turn, pid_t thread, int64_t began, int64_t cpu_time) {
    *turn = (struct turn){.stall = {STALL_LOOP, thread, .began = began, .is_ongoing = true},
                          .looked = began,
                          .cpu_time = cpu_time,
                          .is_running = true,
                          .sampled = cpu_time + clock_tick()};
}

void turn_look(struct turn *turn, struct thread *thread, int64_t now, int64_t stopped) {
    int64_t cpu_time = observer_look(thread).cpu_time;
    bool is_first = turn->looked == turn->stall.began;
    bool has_moved = turn->is_running || cpu_time != turn->cpu_time;
    struct thread_snapshot snapshot;
    if (has_moved)
        thread_snapshot_take(thread, &snapshot);
    // What was seen just now may be of the next turn.
    if (thread->loop.turn_began != turn->stall.began)
        return;
    if (has_moved) {
        memcpy(turn->stall.thread_name, snapshot.name, sizeof snapshot.name);
        turn->is_running = snapshot.is_running;
    }
    // To be stopped, a thread that waits is woken. So if it was not, only the watchdog was late.
    // And no stop can be to blame for a sleep that still lasts.
    if (!has_moved)
        stopped = 0;
    else if (snapshot.kind == WAIT_SLEEP && snapshot.since)
        stopped = smaller(stopped, larger(snapshot.since - turn->looked, 0));
    int64_t time = advance(turn, now, cpu_time, stopped);
    if (is_first) {
        int64_t lost = larger(turn->running - turn->spare_cpu_time, 0);
        turn->run_delay = larger(proc_tasks_run_delay(thread->id) - lost, 0);
    }
    take_sample(turn, thread);
    if (turn->is_running) {
        if (sampler_period || !unasked_obstacle())
            sampling_ask(thread);
        return;
    }
    if (has_moved)
        set_last(turn, snapshot.stack, snapshot.kind);
    add_part(turn, (struct turn_part){turn->last.stack, turn->last.state, time});
}

// The thread has gone on doing what it was last seen at. If that was running, it is where its last
// sample was.
void turn_end(struct turn *turn, struct thread *thread, int64_t stopped) {
    const struct thread_long_turn *end = &thread->loop.long_turn;
    if (turn->looked == turn->stall.began) {
        char state;
        proc_tasks_describe(thread->id, turn->stall.thread_name, &state);
        stopped = end->ended - turn->looked;
    }
    int64_t time = advance(turn, larger(end->ended, turn->looked), end->cpu_ended, stopped);
    if (!turn->is_running)
        add_part(turn, (struct turn_part){turn->last.stack, turn->last.state, time});
    take_sample(turn, thread);
    if (turn->running) {
        stack_id none = capture_made_up(FRAME_NOT_SAMPLED);
        bool has_sample = turn->last.stack && turn->last.state == WAIT_NONE;
        charge_running(turn, thread, has_sample ? turn->last.stack : none);
        stacks_release(none);
    }
    turn->stall.is_ongoing = false;
}

static void never_yield(void) {}

static int by_stack(const void *left, const void *right, void *unused) {
    (void)unused;
    return stacks_compare(((const struct turn_part *)left)->stack,
                          ((const struct turn_part *)right)->stack);
}

// Samples of a busy thread nearly all differ. In the order of their stacks, the one at half of the
// time lies under every function that has most of it.
static const struct turn_part *find_main_part(struct turn *turn) {
    const struct turn_part *largest = turn->parts, *middle = turn->parts;
    int64_t total = 0;
    sort(&(struct allocator){.pace = never_yield}, turn->parts, turn->part_count,
         sizeof *turn->parts, by_stack, NULL);
    for (const struct turn_part *part = turn->parts; part < turn->parts + turn->part_count;
         part++) {
        total += part->time;
        largest = part->time > largest->time ? part : largest;
    }
    for (int64_t before = middle->time; 2 * before < total; before += middle->time)
        middle++;
    return 3 * largest->time >= total ? largest : middle;
}

void turn_report(struct turn *turn, bool counts) {
    struct stall *stall = &turn->stall;
    int64_t unproved = larger(turn->running - turn->spare_cpu_time, 0);
    if (stall->length - turn->starved - unproved < settings.stall)
        return;
    if (turn->part_count == 0) {
        stall->stack = capture_made_up(FRAME_NOT_SAMPLED);
        stall_log_put(stall);
        return stacks_release(stall->stack);
    }
    const struct turn_part *main = find_main_part(turn);
    stall->stack = main->stack;
    stall->time_in_stack = 0;
    for (const struct turn_part *part = turn->parts; part < turn->parts + turn->part_count;
         part++) {
        stall->time_in_stack += part->stack == main->stack ? part->time : 0;
        if (counts && !turn->is_counted)
            count_part(part, part == main, part->time);
    }
    turn->is_counted |= counts;
    stall_log_put(stall);
}

void turn_clear(struct turn *turn) {
    if (turn->stall.is_ongoing) {
        turn->stall.is_ongoing = false;
        stall_log_remove(&turn->stall);
        if (turn->is_counted)
            turn_report(turn, true);
    }
    for (size_t i = 0; i < turn->part_count; i++)
        stacks_release(turn->parts[i].stack);
    stacks_release(turn->last.stack);
    *turn = (struct turn){0};
}
