#include "shim/output/tree/census.h"

#include "shim/base/io/task.h"
#include "shim/output/death.h"
#include "shim/support/extremes.h"

#include <string.h>

// A process that hangs up before its exit may be back after an exec, so its entry is kept until the
// space is needed.
enum { MAX_PROCESSES = 8192 };

// An exec has closed the earlier program's channel, but we may have more of it to read.
#define EXEC_TIMEOUT SECOND

static struct arena arena;
static struct census *census;
static struct census_process *processes;
static size_t used_count;

bool census_start(int64_t root_cpu) {
    arena_start(&arena);
    census = ARENA_NEW(&arena, struct census, 1);
    processes = ARENA_NEW(&arena, struct census_process, MAX_PROCESSES);
    if (arena.allocator.failed)
        return false;
    processes[used_count++] = (struct census_process){link_own.root, .figures.cpu = root_cpu,
                                                      .cpu_before = root_cpu, .is_used = true};
    census->processes = 1;
    return true;
}

static struct census_program *find_program(const char *name) {
    struct census_program *program = census->programs;
    while (program < census->programs + census->program_count && strcmp(program->name, name) != 0)
        program++;
    if (program == census->programs + CENSUS_MAX_PROGRAMS) {
        memcpy((--program)->name, "(others)", sizeof "(others)");
    } else if (program == census->programs + census->program_count) {
        memcpy(program->name, name, sizeof program->name);
        census->program_count++;
    }
    return program;
}

static void note_case(struct census_case *found, const struct census_process *process) {
    if (found->count++ == 0 || census_cpu_of(process) > census_cpu_of(&found->example))
        found->example = *process;
}

static void note_end(const struct census_process *process) {
    if (process->pid == link_own.root)
        census->root = *process;
    else if (death_is_crash(process->figures.signal))
        note_case(&census->crashed, process);
    else if (process->figures.state == LINK_RUNNING)
        note_case(process->connections ? &census->running : &census->killed, process);
}

// Adds a program's figures to the sums, and frees its entry.
static void count(struct census_process *process) {
    const struct link_figures *figures = &process->figures;
    process->is_used = false;
    if (!process->identity)
        return; // the root, before its first hello
    struct census_program *program = find_program(process->name);
    program->runs++;
    program->cpu = profile_sum(program->cpu, census_cpu_of(process));
    program->resident = larger(program->resident, figures->resident);
    census->cpu = profile_sum(census->cpu, census_cpu_of(process));
    census->own_cpu = profile_sum(census->own_cpu, figures->own_cpu);
    if (figures->cpu_at_load > process->cpu_before)
        census->loading_cpu =
            profile_sum(census->loading_cpu, figures->cpu_at_load - process->cpu_before);
    if (figures->resident > census->largest.figures.resident)
        census->largest = *process;
}

static struct census_process *find_process(int64_t pid) {
    for (size_t i = 0; pid && i < used_count; i++)
        if (processes[i].is_used && processes[i].pid == pid)
            return &processes[i];
    return NULL;
}

static struct census_process *find_space(void) {
    static size_t turn;
    for (size_t i = 0; i < used_count; i++)
        if (!processes[i].is_used)
            return &processes[i];
    if (used_count < MAX_PROCESSES)
        return &processes[used_count++];
    for (size_t i = 0; i < MAX_PROCESSES; i++) {
        struct census_process *process = &processes[turn++ % MAX_PROCESSES];
        if (!process->connections && process->pid != link_own.root) {
            note_end(process);
            count(process);
            return process;
        }
    }
    return NULL;
}

struct census_process *census_enter(int64_t pid, const struct link_hello *hello) {
    struct census_process *process;
    int64_t deadline = clock_now() + EXEC_TIMEOUT, cpu_before = 0;
    while ((process = find_process(pid)) && process->connections && clock_now() < deadline)
        task_pause(clock_now() + MILLISECOND / 4);
    if (process && process->identity == hello->identity) {
        process->connections++;
        return process;
    }
    // If the clock has gone back, the pid has passed to another process.
    if (process && !process->connections && process->figures.cpu <= hello->cpu) {
        cpu_before = process->figures.cpu;
        count(process);
    } else {
        census->processes++;
        process = find_space();
    }
    if (process) {
        *process = (struct census_process){pid, hello->identity, .cpu_before = cpu_before,
                                           .connections = 1, .is_used = true};
        memcpy(process->name, hello->name, sizeof process->name);
    }
    return process;
}

void census_leave(struct census_process *process) {
    if (--process->connections == 0 && process->is_used && process->figures.state == LINK_EXITS) {
        note_end(process);
        count(process);
    }
}

void census_add_caveat(const struct census_process *process, const char *text) {
    for (size_t i = 0; i < CENSUS_MAX_CAVEATS; i++) {
        struct census_caveat *caveat = &census->caveats[i];
        if (!caveat->text)
            *caveat = (struct census_caveat){arena_format(&arena, "%s", process->name),
                                             arena_format(&arena, "%s", text)};
        if (strcmp(caveat->text, text) == 0)
            return;
    }
}

struct census *census_finish(void) {
    for (size_t i = 0; i < used_count; i++) {
        if (processes[i].is_used) {
            note_end(&processes[i]);
            count(&processes[i]);
        }
    }
    return census;
}
