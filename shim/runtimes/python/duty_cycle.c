#include "shim/runtimes/python/duty_cycle.h"

#include "shim/base/caveats.h"
#include "shim/base/io/task.h"
#include "shim/process/budget.h"
#include "shim/process/gate.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/runtimes/python/heap.h"

// A wrapper adds up to this many nanoseconds to a call, as the processor may hide some or all of
// its work. That is too little to time.
#define CALL_COST 1.0

// The cycle begins once the wrappers may take this share of the budget, and ends at half of that.
#define BUDGET_SHARE 0.8

#define SHORT_JOB (30 * SECOND)

// In a round. With fewer, the branches that each switch makes the processor mispredict would cost
// much of what is saved.
enum { WINDOWS = 8 };

// While the wrappers stay in, the server thread looks at their cost after this many calls.
enum { CALLS_BEFORE_LOOK = 1 << 19 };

// How much CPU time the process uses while the server thread sleeps, if that ends the windows and
// if the host does. So waking, which takes up to 0.1 ms, costs a fixed share even on a busy
// machine.
#define TIMED_WINDOW (8 * MILLISECOND)
#define WATCH_INTERVAL (32 * MILLISECOND)
#define LONGEST_SLEEP (100 * MILLISECOND)

// The cycle ends once the process has run for less than 1/IDLE_RATIO of this many sleeps in a row.
enum { IDLE_SLEEPS = 3, IDLE_RATIO = 16 };

// A timed window holds many samples, which are all taken or all missed. For a function that
// allocates for `time`, that adds up to 2 * sqrt((WINDOWS - 1) * TIMED_WINDOW / time).
static const char TIMED_WINDOWS[] =
    "To stay within the budget, Python's small objects were sampled only part of the time, so the "
    "figure for a function that makes them in short bursts is rougher.";
static const char SHUT_OUT[] =
    "Some of Python's small objects may be missing from heap profiles, because another tool has "
    "replaced its allocators. To see them while that tool runs, set PPROF_BUDGET=off.";

// Since the server thread last looked.
static _Atomic uint64_t calls, sample_time;

static _Atomic bool is_cycling;
static _Atomic bool has_host_ended_window; // since the server thread last woke

static _Atomic unsigned next_window, picked_window;

// With the heap profile off, there is a cycle in which no window is picked. It needs no thread.
static bool is_heap_on(void) {
    return settings.heap_rate != 0;
}

bool python_duty_cycle_is_short_job(void) {
    return settings.directory && clock_cpu(CLOCK_PROCESS_CPUTIME_ID) < SHORT_JOB;
}

static bool may_cycle(void) {
    return (budget_governs(settings.is_heap_rate_given) || !is_heap_on()) &&
           python_heap_can_switch();
}

void python_duty_cycle_note_calls(double count) {
    uint64_t before = atomic_fetch_add(&calls, (uint64_t)count);
    if (before % CALLS_BEFORE_LOOK + (uint64_t)count >= CALLS_BEFORE_LOOK && !is_cycling &&
        may_cycle())
        server_jobs_post(SERVER_JOB_DUTY_CYCLE);
}

void python_duty_cycle_note_sample(double time) {
    sample_time += (uint64_t)time;
}

static void stop(void) {
    // An interpreter that is starting again has no wrappers for a moment.
    if (is_cycling && !python_heap_put_in_everywhere() && python.is_initialized())
        caveats_add(CAVEAT_HEAP, SHUT_OUT);
    is_cycling = false;
    // Another thread may have begun a window just now.
    python_heap_set_weight(1);
}

// For a thread that the interpreter has not called: keeps it from being unloaded until gate_leave.
static bool hold_interpreter(struct local_outside *outside) {
    if (!gate_enter(GATE_UNLOAD, outside))
        return false;
    if (modules_confirm(python.module_id, python.code.start))
        return true;
    gate_leave(GATE_UNLOAD, *outside);
    return false;
}

void python_duty_cycle_stop(void) {
    struct local_outside outside;
    if (is_cycling && hold_interpreter(&outside)) {
        stop();
        gate_leave(GATE_UNLOAD, outside);
    }
    is_cycling = false;
}

// `speedup` is how much more the program allocates in a window without the wrappers. Two threads
// that get here at once may begin the same window, which does no harm.
static void begin_window(double speedup) {
    if (!may_cycle())
        return stop();
    unsigned window = next_window;
    atomic_store_explicit(&next_window, (window + 1) % WINDOWS, memory_order_relaxed);
    if (window == 0)
        picked_window = (unsigned)local_below(WINDOWS);
    bool is_picked = window == picked_window && is_heap_on();
    python_heap_set_weight(is_picked ? 1 + (WINDOWS - 1) * (1 + speedup) : 0);
    // Another thread may have stopped the cycle meanwhile.
    if (!is_cycling)
        python_heap_set_weight(1);
}

// The wrappers may be out with no cycle: if it ended during a dlclose, or if another tool has put
// back the allocators as it once saved them.
void python_duty_cycle_end_window(void) {
    if (!is_cycling && !is_heap_on() && may_cycle())
        is_cycling = true;
    if (!is_cycling)
        return python_heap_set_weight(1);
    atomic_store_explicit(&has_host_ended_window, true, memory_order_relaxed);
    begin_window(0);
}

void python_duty_cycle_note_growth(void) {
    if (!may_cycle())
        stop();
    else if (is_heap_on())
        python_heap_set_weight(1);
}

// What the wrappers would have cost if they had been in all the time, and in how much CPU time.
struct costs {
    double calls, samples, cpu_time;
};

// The calls are estimated from few samples, so earlier looks count too.
static void look(struct costs *costs, int64_t cpu_time) {
    static SERVER_STATE int64_t looked_at;
    const double kept = 0.75;
    *costs = (struct costs){costs->calls * kept + (double)atomic_exchange(&calls, 0) * CALL_COST,
                            costs->samples * kept + (double)atomic_exchange(&sample_time, 0),
                            costs->cpu_time * kept + (double)(cpu_time - looked_at)};
    looked_at = cpu_time;
}

static double share_of_budget(struct costs costs) {
    return costs.calls / costs.cpu_time * SETTINGS_WHOLE / (double)settings.budget;
}

// The time in which a process will use `wanted` of CPU, if it goes on at this pace.
static int64_t time_to_use(int64_t wanted, int64_t passed, int64_t used) {
    int64_t time =
        used < passed ? (int64_t)((double)wanted * (double)passed / (double)(used + 1)) : wanted;
    return time < LONGEST_SLEEP ? time : LONGEST_SLEEP;
}

// The thread wakes at the end of every timed window, picked or not. If it slept through those that
// are not, then waking late would shift only the picked ones, toward the program's pauses.
static void cycle(void) {
    struct costs costs = {0};
    int64_t time = clock_now(), cpu_time = clock_cpu(CLOCK_PROCESS_CPUTIME_ID);
    look(&costs, cpu_time);
    if (share_of_budget(costs) < BUDGET_SHARE || python_duty_cycle_is_short_job())
        return;
    next_window = 0;
    has_host_ended_window = false;
    is_cycling = true;
    int64_t length = TIMED_WINDOW;
    for (int idle_sleeps = 0; task_sleep(clock_now() + length) && is_cycling;) {
        int64_t passed = clock_now() - time, used = clock_cpu(CLOCK_PROCESS_CPUTIME_ID) - cpu_time;
        time += passed;
        cpu_time += used;
        idle_sleeps = used < passed / IDLE_RATIO ? idle_sleeps + 1 : 0;
        bool is_timed = !atomic_exchange(&has_host_ended_window, false);
        if (!is_timed || next_window == 0)
            look(&costs, cpu_time);
        if (idle_sleeps == IDLE_SLEEPS || share_of_budget(costs) < BUDGET_SHARE / 2)
            return;
        if (is_timed && !idle_sleeps)
            caveats_add(CAVEAT_HEAP, TIMED_WINDOWS);
        struct local_outside outside;
        if (hold_interpreter(&outside)) {
            begin_window(is_timed ? (costs.calls / 2 + costs.samples) / costs.cpu_time : 0);
            gate_leave(GATE_UNLOAD, outside);
        }
        length = time_to_use(is_timed ? TIMED_WINDOW : WATCH_INTERVAL, passed, used);
    }
}

void python_duty_cycle_run(void) {
    cycle();
    python_duty_cycle_stop();
}
