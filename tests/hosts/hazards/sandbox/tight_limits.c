// Uses most of what a tight resource limit allows.

#include <sys/resource.h>

#include "tests/hosts/hazards/hazard.h"

static void set_limit(int resource, rlim_t value) {
    CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

// Some limits are counted by user, and root is exempt from others.
static void become_a_user_of_our_own(void) {
    CHECK(setuid(100000 + getpid()) == 0);
}

static int gate[2];

static void *wait_at_gate(void *unused) {
    char byte;
    CHECK(read(gate[0], &byte, 1) == 0);
    return unused;
}

static void start_threads(pthread_t *threads, int count) {
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, sysconf(_SC_THREAD_STACK_MIN) + (48 << 10)) == 0);
    for (int index = 0; index < count; index++)
        CHECK(pthread_create(&threads[index], &attributes, wait_at_gate, NULL) == 0);
}

static void run_threads(int count) {
    static pthread_t threads[500];
    CHECK(pipe(gate) == 0);
    start_threads(threads, count);
    hazard_work_a_while();
    CHECK(close(gate[1]) == 0);
    for (int index = 0; index < count; index++)
        hazard_join(threads[index]);
    CHECK(close(gate[0]) == 0);
}

// The limit is 128 MiB, from the start.
static void use_memory(void) {
    run_threads(500);
    void *block = malloc(50 << 20);
    CHECK(block);
    KEEP(block);
    free(block);
}

static void lock_memory(void) {
    set_limit(RLIMIT_MEMLOCK, 8 << 20);
    become_a_user_of_our_own();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    run_threads(20);
    // Only a locked page refuses this.
    FAILS_WITH(madvise((void *)((uintptr_t)gate & -getpagesize()), 1, MADV_DONTNEED), EINVAL);
    FAILS_WITH(madvise(hazard_map(1 << 20, PROT_READ | PROT_WRITE), 1, MADV_DONTNEED), EINVAL);
}

static void start_children(int count, int threads_each) {
    CHECK(pipe(gate) == 0);
    for (int index = 0; index < count; index++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            pthread_t threads[30];
            CHECK(close(gate[1]) == 0);
            start_threads(threads, threads_each);
            wait_at_gate(NULL);
            _exit(0);
        }
        usleep(5000);
    }
}

static void end_children(int count) {
    CHECK(close(gate[1]) == 0);
    for (int status; count-- > 0;)
        CHECK(wait(&status) > 0 && status == 0);
}

static void use_a_timer(void) {
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0 && timer_delete(timer) == 0);
    hazard_work();
}

static void use_every_descriptor(void) {
    int count = 0;
    while (open("/dev/null", O_RDONLY) >= 0)
        count++;
    hazard_say("opened %d", count);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("memory")) {
        hazard_repeat(use_memory);
    } else if (hazard_is("memory_once")) {
        use_memory();
        hazard_say("finished");
    } else if (hazard_is("locked_memory")) {
        lock_memory();
    } else if (hazard_is("pending_signals")) {
        become_a_user_of_our_own();
        set_limit(RLIMIT_SIGPENDING, 64);
        start_children(3, 30);
        hazard_repeat(use_a_timer);
        end_children(3);
    } else if (hazard_is("processes")) {
        become_a_user_of_our_own();
        set_limit(RLIMIT_NPROC, 40);
        start_children(30, 0);
        end_children(30);
    } else if (hazard_is("threads")) {
        become_a_user_of_our_own();
        set_limit(RLIMIT_NPROC, 40);
        run_threads(39);
    } else {
        use_every_descriptor();
    }
    return hazard_work_to_the_end();
}
