// In the collector: the processes that have reported, how each ended, and their figures by name.
#pragma once

#include "shim/output/tree/link.h"

// One program in one process.
struct census_process {
    int64_t pid;
    uint64_t identity;
    char name[LINK_NAME_SIZE];
    struct link_figures figures;
    int64_t cpu_before; // the part of its clock that belongs to an earlier program
    int connections;
    bool is_used;
};

// How many processes something is true of, and the one of them that used most CPU time.
struct census_case {
    size_t count;
    struct census_process example;
};

struct census_program {
    char name[LINK_NAME_SIZE];
    int64_t runs, cpu, resident;
};

enum { CENSUS_MAX_PROGRAMS = 256, CENSUS_MAX_CAVEATS = 3 };

struct census {
    int64_t processes, cpu, loading_cpu, own_cpu;
    struct census_process root;    // its last program that reported
    struct census_process largest; // by resident memory
    struct census_case crashed, killed, running;
    struct census_program programs[CENSUS_MAX_PROGRAMS]; // the last also has all further ones
    size_t program_count;
    struct census_caveat {
        const char *name, *text;
    } caveats[CENSUS_MAX_CAVEATS];
};

// `root_cpu` is the root's clock as the summary begins. False if there is no memory.
SERVER_ONLY bool census_start(int64_t root_cpu);

// Around a connection. The first is NULL if there are too many at once.
SERVER_ONLY struct census_process *census_enter(int64_t pid, const struct link_hello *hello);
SERVER_ONLY void census_leave(struct census_process *process);

SERVER_ONLY void census_add_caveat(const struct census_process *process, const char *text);

// Counts the processes that have not ended too. Call it once.
SERVER_ONLY struct census *census_finish(void);

SERVER_ONLY static inline int64_t census_cpu_of(const struct census_process *process) {
    return process->figures.cpu > process->cpu_before ? process->figures.cpu - process->cpu_before
                                                      : 0;
}
