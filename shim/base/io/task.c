#include "shim/base/io/task.h"

#include "shim/base/local.h"
#include "shim/base/memory/pages.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>

// Address space, of which a task touches a few pages. Demangling a long name needs the most.
#define STACK_SIZE (512 * KIB)
#define SMALL_STACK_SIZE (64 * KIB)
// How long a task may compute while others wait.
#define TIME_SLICE (2 * MILLISECOND)
#define LONGEST_OVERSLEEP (500 * MILLISECOND)
// The pause after a failed poll, so that a lasting failure does not spin.
#define FAILURE_PAUSE (10 * MILLISECOND)

// It lies at the top of its own stack.
struct task {
    alignas(16) struct task *next;
    void *stack_pointer;
    size_t stack_size;
    void (*function)(void *);
    void *argument;
    int64_t began;
    bool finished, hurried, woken;

    struct descriptor *awaited;
    short events;
    bool happened;
    int64_t deadline;
    struct descriptor *watched;
    struct pollfd *awaited_entry, *watched_entry;
};

static SERVER_STATE struct task *tasks, *current;
static SERVER_STATE size_t task_count;
static SERVER_STATE void *loop_stack_pointer;
static SERVER_STATE int64_t step_began;
static SERVER_STATE struct pollfd *entries;
static SERVER_STATE size_t entries_size;

static void run_current(void) {
    current->function(current->argument);
    current->finished = true;
    arch_switch(&current->stack_pointer, loop_stack_pointer);
}

// Makes `entries` large enough for poll: two for each of `count` tasks, and one for the doorbell.
static bool reserve_entries(size_t count) {
    size_t size = (2 * count + 1) * sizeof *entries;
    if (size <= entries_size)
        return true;
    size = 2 * size + pages_size();
    void *larger =
        entries ? pages_grow(entries, entries_size, size) : pages_map(size, PAGES_NOT_INHERITED);
    if (!larger)
        return false;
    entries = larger;
    entries_size = size;
    return true;
}

static struct task *start(void (*function)(void *), void *argument, size_t size) {
    char *stack =
        reserve_entries(task_count + 1) ? pages_map_stack(size, PAGES_NOT_INHERITED) : NULL;
    if (!stack)
        return NULL;
    struct task *task = (struct task *)(stack + size) - 1;
    uintptr_t *frame = (uintptr_t *)task - ARCH_SWITCH_WORDS;
    frame[ARCH_SWITCH_RETURN] = (uintptr_t)run_current;
    *task = (struct task){.stack_pointer = frame,
                          .stack_size = size,
                          .function = function,
                          .argument = argument,
                          .began = clock_now()};
    struct task **last = &tasks;
    while (*last)
        last = &(*last)->next;
    *last = task;
    task_count++;
    return task;
}

struct task *task_start(void (*function)(void *), void *argument) {
    return start(function, argument, STACK_SIZE);
}

struct task *task_start_small(void (*function)(void *), void *argument) {
    return start(function, argument, SMALL_STACK_SIZE + pages_size());
}

struct task *task_current(void) {
    return current;
}

int64_t task_began(void) {
    return current->began;
}

bool task_is_this_thread(void) {
    return local.runs_tasks;
}

static void suspend(struct descriptor *descriptor, short events, int64_t deadline) {
    current->awaited = descriptor;
    current->events = events;
    current->deadline = deadline;
    current->happened = false;
    arch_switch(&current->stack_pointer, loop_stack_pointer);
}

bool task_wait(struct descriptor *descriptor, short events, int64_t deadline) {
    suspend(descriptor, events, deadline);
    current->woken = false;
    return current->happened;
}

void task_pause(int64_t deadline) {
    task_wait(NULL, 0, deadline);
}

void task_wake(struct task *task) {
    task->woken = true;
}

bool task_sleep(int64_t deadline) {
    while (!current->hurried && clock_now() < deadline)
        task_pause(deadline);
    return !current->hurried;
}

void task_hurry(struct task *task) {
    task->hurried = task->woken = true;
}

bool task_is_hurried(void) {
    return current && current->hurried;
}

void task_watch(struct descriptor *socket) {
    current->watched = socket;
}

void task_pace(void) {
    if (current && clock_coarse() - step_began >= TIME_SLICE)
        suspend(NULL, 0, 0);
}

// Adds an entry to poll for. NULL if the descriptor is lost, which counts as an event.
static struct pollfd *add_entry(size_t *count, struct descriptor *descriptor, short events) {
    int number = descriptor_number(descriptor);
    if (number < 0)
        return NULL;
    entries[*count] = (struct pollfd){.fd = number, .events = events};
    return &entries[(*count)++];
}

static SERVER_STATE int64_t resumed_at, awake_at;

// A process may be stopped in the middle of a turn, as well as in the wait between two.
static int64_t note_time(int64_t expected) {
    awake_at = clock_now();
    if (expected && awake_at - expected > LONGEST_OVERSLEEP)
        resumed_at = awake_at;
    return awake_at;
}

int64_t task_resumed_at(void) {
    note_time(awake_at);
    return resumed_at;
}

static void poll_entries(size_t count, int64_t deadline) {
    int64_t now = note_time(awake_at);
    struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);
    long result = KERNEL(ppoll, entries, count, &timeout, NULL, 0);
    note_time(deadline > now ? deadline : now);
    if (result < 0 && result != -EINTR) {
        // Perhaps the host set a limit on descriptors below `count`. Let every task try.
        timeout = clock_timespec(FAILURE_PAUSE);
        KERNEL(ppoll, NULL, 0, &timeout, NULL, 0);
        for (struct task *task = tasks; task; task = task->next)
            task->awaited_entry = NULL;
    }
}

int64_t task_next_deadline(int64_t latest) {
    for (const struct task *task = tasks; task; task = task->next)
        if (task->woken || task->deadline < latest)
            latest = task->woken ? 0 : task->deadline;
    return latest;
}

bool task_await_events(struct descriptor *doorbell, int64_t deadline) {
    local.runs_tasks = true;
    size_t count = 0;
    const struct pollfd *bell =
        reserve_entries(task_count) ? add_entry(&count, doorbell, POLLIN) : NULL;
    for (struct task *task = tasks; task; task = task->next) {
        if (task->awaited &&
            !(task->awaited_entry = add_entry(&count, task->awaited, task->events)))
            deadline = 0;
        if (task->watched && !(task->watched_entry = add_entry(&count, task->watched, POLLRDHUP)))
            deadline = 0;
    }
    poll_entries(count, task_next_deadline(deadline));
    for (struct task *task = tasks; task; task = task->next) {
        task->happened = task->awaited && (!task->awaited_entry || task->awaited_entry->revents);
        if (task->watched && (!task->watched_entry || task->watched_entry->revents)) {
            task->watched = NULL;
            task_hurry(task);
        }
    }
    return bell && bell->revents;
}

static bool is_ready(const struct task *task, int64_t now) {
    return task->happened || task->woken || task->deadline <= now;
}

bool task_any_has_event(void) {
    const struct task *task = tasks;
    while (task && !task->happened)
        task = task->next;
    return task;
}

bool task_any_is_ready(void) {
    int64_t now = clock_now();
    const struct task *task = tasks;
    while (task && !is_ready(task, now))
        task = task->next;
    return task;
}

void task_run_ready(void) {
    int64_t now = clock_now();
    for (struct task **link = &tasks, *task; (task = *link);) {
        if (is_ready(task, now)) {
            current = task;
            step_began = clock_coarse();
            arch_switch(&loop_stack_pointer, task->stack_pointer);
            current = NULL;
        }
        if (task->finished) {
            *link = task->next;
            task_count--;
            pages_unmap((char *)(task + 1) - task->stack_size, task->stack_size);
        } else {
            link = &task->next;
        }
    }
}
