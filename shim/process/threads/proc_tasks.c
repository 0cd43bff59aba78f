#include "shim/process/threads/proc_tasks.h"

#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/base/io/proc_stat.h"
#include "shim/base/memory/arena.h"
#include "shim/process/self.h"
#include "shim/support/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char TASKS[] = "/proc/self/task";

// PF_IO_WORKER and PF_USER_WORKER.
enum { KERNEL_WORKER_FLAGS = 0x10 | 0x4000 };

// Adds an id to the set. False if it was there already, or there is no memory.
static bool note_id(struct table *seen, pid_t id) {
    uint32_t *times = table_put(seen, (uint32_t)id);
    return times && (*times)++ == 0;
}

static bool read_task_file(pid_t id, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "%s/%d/%s", TASKS, id, name);
    return file_read_text(path, text, size);
}

static bool read_stat(pid_t id, struct proc_stat *stat) {
    char path[64];
    snprintf(path, sizeof path, "%s/%d/stat", TASKS, id);
    return proc_stat_read(stat, path);
}

bool proc_tasks_describe(pid_t id, char name[PROC_TASKS_NAME_SIZE], char *state) {
    struct proc_stat stat;
    if (!read_stat(id, &stat))
        return false;
    memset(name, 0, PROC_TASKS_NAME_SIZE);
    memcpy(name, stat.name, strnlen(stat.name, PROC_TASKS_NAME_SIZE - 1));
    *state = *stat.state;
    return true;
}

int64_t proc_tasks_run_delay(pid_t id) {
    char text[96], *next = text;
    bool is_known = read_task_file(id, "schedstat", text, sizeof text) && strtoll(text, &next, 10);
    return is_known ? strtoll(next, NULL, 10) : -1;
}

// -1 if the thread has ended.
static long read_flags(pid_t id) {
    struct proc_stat stat;
    if (!read_stat(id, &stat) || *stat.state == 'Z' || *stat.state == 'X')
        return -1;
    return proc_stat_number(&stat, PROC_STAT_FLAGS);
}

static void consider(const char *name, void *seen) {
    pid_t id = (pid_t)strtol(name, NULL, 10);
    // Where /proc belongs to another PID namespace, its numbers are not ours.
    if (id <= 0 || !note_id(seen, id) || clock_cpu(clock_of_thread(id)) < 0)
        return;
    long flags = read_flags(id);
    struct thread *thread = flags < 0 ? NULL : threads_take();
    if (thread) {
        thread->id = id;
        thread->is_kernel_worker = flags & KERNEL_WORKER_FLAGS;
        thread->state = THREAD_FOUND;
    }
}

// A thread may be found just before it takes a record of its own, which then replaces ours.
static void drop_stale(struct table *seen, void (*before_dropping)(struct thread *)) {
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (thread->state == THREAD_FOUND &&
            (!note_id(seen, thread->id) || clock_cpu(clock_of_thread(thread->id)) < 0)) {
            before_dropping(thread);
            threads_give_back(thread);
        }
    }
}

// The directory has a link for each thread, and the usual two. The caller is one of the threads.
size_t proc_tasks_count(void) {
    struct stat directory;
    return stat(TASKS, &directory) == 0 ? directory.st_nlink - 2 - 1 : SIZE_MAX;
}

// A main thread that has ended has no working directory, which is cheap to ask.
int proc_tasks_final_status(void) {
    struct proc_stat stat;
    if (readlink("/proc/self/cwd", stat.text, 1) >= 0 ||
        !proc_stat_read(&stat, "/proc/self/stat") || *stat.state != 'Z' || proc_tasks_count() != 1)
        return -1;
    return WEXITSTATUS((int)proc_stat_number(&stat, PROC_STAT_EXIT_STATUS));
}

bool proc_tasks_scan(void (*before_dropping)(struct thread *)) {
    bool has_others = proc_tasks_count() != threads_expect(0);
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        has_others |= thread->state == THREAD_FOUND;
    if (!has_others)
        return true;

    struct arena arena;
    arena_start(&arena);
    struct table seen = {.allocator = &arena.allocator};
    note_id(&seen, (pid_t)KERNEL(gettid));
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread->state == THREAD_STARTED || (thread->state == THREAD_CHANGING && thread->id))
            note_id(&seen, thread->id);
    drop_stale(&seen, before_dropping);
    bool listed = !arena.allocator.failed && file_list(TASKS, consider, &seen);
    arena_release(&arena);
    return listed;
}

struct proc_tasks_call proc_tasks_call_of(pid_t id) {
    struct proc_tasks_call call = {0};
    char text[256], *next;
    if (!read_task_file(id, "syscall", text, sizeof text) || !text[0])
        return call;
    call.state = text[0] == 'r' ? PROC_TASKS_RUNNING : PROC_TASKS_BLOCKED;
    call.number = strtol(text, &next, 10);
    for (size_t i = 0; call.number >= 0 && i < COUNT_OF(call.arguments); i++)
        call.arguments[i] = strtoul(next, &next, 16);
    call.sp = strtoul(next, &next, 16);
    call.ip = strtoul(next, &next, 16);
    return call;
}
