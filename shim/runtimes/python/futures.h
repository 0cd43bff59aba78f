// asyncio's futures and tasks, in C or in Python, and which of them waits for which.
#pragma once

#include "shim/runtimes/python/types.h"

enum python_task_field { PYTHON_TASK_WAITER, PYTHON_TASK_COROUTINE, PYTHON_TASK_NAME };

// Where a task keeps a field, or 0. Its waiter is the future that it is waiting for.
SERVER_ONLY uintptr_t python_futures_task_field(struct python_types *types, uintptr_t task,
                                                enum python_task_field field);

// The object in that field, or 0 if that is None.
SERVER_ONLY uintptr_t python_futures_task_get(struct python_types *types, uintptr_t task,
                                              enum python_task_field field);

SERVER_ONLY uintptr_t python_futures_loop(struct python_types *types, uintptr_t future);

// A task that is waiting for this one, by itself or among others; or 0.
SERVER_ONLY uintptr_t python_futures_parent(struct python_types *types, uintptr_t task);

// True of the task that asyncio.run or run_until_complete was given.
SERVER_ONLY bool python_futures_is_main(struct python_types *types, uintptr_t task);

// Picks one of the unfinished things that a task waits for, each as likely as the others, and
// returns it if it is a task; or else 0. `first_argument` is that of the task's innermost frame.
SERVER_ONLY uintptr_t python_futures_pick_child(struct python_types *types, uintptr_t task,
                                                uintptr_t first_argument, uint64_t seed);
