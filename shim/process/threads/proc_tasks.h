// What the kernel says of the host's threads, through /proc.
#pragma once

#include "shim/process/threads/threads.h"

enum { PROC_TASKS_NAME_SIZE = 16 };

// How many threads the host has, counting a main thread that has ended. SIZE_MAX without /proc.
SERVER_ONLY size_t proc_tasks_count(void);

// The main thread's exit status, if every thread of the host's has ended. Otherwise, or without
// /proc, -1.
SERVER_ONLY int proc_tasks_final_status(void);

// Makes records for threads that we did not see start, and drops those of any that are gone, after
// giving each to `before_dropping`. False if /proc can't be read.
SERVER_ONLY bool proc_tasks_scan(void (*before_dropping)(struct thread *));

// A thread's name, and its state as ps shows it. False if /proc can't say.
SERVER_ONLY bool proc_tasks_describe(pid_t id, char name[PROC_TASKS_NAME_SIZE], char *state);

// How long a thread has waited for a processor, in all; -1 if the kernel does not say.
SERVER_ONLY int64_t proc_tasks_run_delay(pid_t id);

// Where a thread is blocked in the kernel.
struct proc_tasks_call {
    enum { PROC_TASKS_UNKNOWN, PROC_TASKS_RUNNING, PROC_TASKS_BLOCKED } state;
    long number; // of the system call, or -1 in a page fault
    uintptr_t arguments[6];
    uintptr_t sp, ip;
};

// Unknown in a process that setuid has left non-dumpable.
SERVER_ONLY struct proc_tasks_call proc_tasks_call_of(pid_t id);
