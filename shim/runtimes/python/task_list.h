// Where asyncio keeps its tasks and its running loops.
#pragma once

#include "shim/runtimes/python/types.h"

struct python_task_list {
    struct python_loop {
        uintptr_t loop, thread; // the second is a pthread_t
    } * loops;                  // those that are running in this process
    size_t loop_count, loop_capacity;

    // Each address once. By the time that it is read, a task may have ended and been freed.
    struct python_listed_task {
        uintptr_t address : 48;
        uintptr_t weight : 16; // how many it stands for
    } * tasks;
    size_t count, capacity;
};

// Lists all tasks or a sample of them, as the search asks, in its arena. It may yield.
SERVER_ONLY struct python_task_list python_task_list_take(struct coroutine_search *search,
                                                          struct python_types *types);
