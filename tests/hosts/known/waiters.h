// Threads that wait in a known function, and time themselves.
#pragma once

#include "tests/hosts/known/known.h"

#include <stdatomic.h>
#include <sys/syscall.h>

struct waiter {
    void (*wait)(void *);
    void *object;
    pthread_t thread;
    _Atomic int64_t id, began, ended;
};

static void *waiter_run(void *argument) {
    struct waiter *waiter = argument;
    waiter->began = known_now();
    waiter->id = syscall(SYS_gettid);
    waiter->wait(waiter->object);
    waiter->ended = known_now();
    return NULL;
}

static int waiter_is_asleep(const struct waiter *waiter) {
    char text[128];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", (int)waiter->id);
    FILE *file = fopen(text, "r");
    if (!file)
        return 0;
    int is_asleep = fgets(text, sizeof text, file) && strstr(text, ") S ");
    fclose(file);
    return is_asleep;
}

// Returns once the thread is asleep.
static void waiter_start(struct waiter *waiter, void (*wait)(void *), void *object) {
    *waiter = (struct waiter){.wait = wait, .object = object};
    waiter->thread = known_start(waiter_run, waiter);
    while (!waiter_is_asleep(waiter))
        known_sleep(MILLISECOND / 4);
}

// Returns how long it waited.
static int64_t waiter_join(struct waiter *waiter) {
    pthread_join(waiter->thread, NULL);
    return waiter->ended - waiter->began;
}
