// Ends by running out of threads. The last one calls exit, which must find stdout as it was left.

#include <threads.h>

#include "tests/hosts/hazards/hazard.h"

static void say_goodbye(void) {
    puts("flushed at exit");
}

FRAME static void *outlive_main(void *unused) {
    hazard_work_to_the_end();
    KEEP(0);
    return unused;
}

// libc starts this thread without calling pthread_create by name.
static int outlive_main_unannounced(void *unused) {
    return outlive_main(unused) != NULL;
}

static void *fork_and_leave(void *unused) {
    pid_t child = fork();
    if (child != 0)
        CHECK(hazard_wait(child) == 0);
    return unused;
}

static pid_t child_of_timer;

static void fork_and_return(union sigval unused) {
    (void)unused;
    STORE(child_of_timer, fork());
}

// The child's only thread is one that libc started.
static void fork_from_a_timer(void) {
    hazard_spawn_through_libc(fork_and_return);
    while (!LOAD(child_of_timer))
        usleep(1000);
    CHECK(hazard_wait(child_of_timer) == 0);
}

static void *sleep_for_ever(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void end_this_thread(int number) {
    (void)number;
    pthread_exit(NULL);
}

// Most get the signal before their first instruction.
static void end_threads_as_they_start(void) {
    hazard_handle(SIGUSR1, end_this_thread, 0);
    for (int round = 0; round < 20; round++) {
        pthread_t thread = hazard_spawn(sleep_for_ever, NULL);
        CHECK(pthread_kill(thread, SIGUSR1) == 0);
        hazard_join(thread);
    }
}

static void *return_at_once(void *is_returning) {
    CHECK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL) == 0);
    STORE(*(bool *)is_returning, true);
    return NULL;
}

static void cancel_threads_as_they_end(void) {
    for (int round = 0; round < 100; round++) {
        bool is_returning = false;
        pthread_t thread = hazard_spawn(return_at_once, &is_returning);
        while (!LOAD(is_returning))
            ;
        pthread_cancel(thread);
        hazard_join(thread);
    }
}

static void *do_nothing(void *unused) {
    return unused;
}

static pthread_key_t early_key;

static void be_cancelled(void *unused) {
    (void)unused;
    CHECK(pthread_cancel(pthread_self()) == 0);
    pthread_testcancel();
}

static void *set_early_key(void *unused) {
    CHECK(pthread_setspecific(early_key, &early_key) == 0);
    return unused;
}

// libc skips the destructors of later keys. The thread's own variables go with its stack.
static void cancel_a_thread_in_a_destructor(void) {
    enum { SIZE = 1 << 20 };
    char *stack = hazard_map_stack(SIZE);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstack(&attributes, stack, SIZE) == 0);
    CHECK(pthread_create(&thread, &attributes, set_early_key, NULL) == 0);
    CHECK(hazard_join(thread) == PTHREAD_CANCELED);
    CHECK(mprotect(stack, SIZE, PROT_NONE) == 0);
}

static void before_constructors(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "early_key") == 0)
        CHECK(pthread_key_create(&early_key, be_cancelled) == 0);
    if (count > 1 && strcmp(arguments[1], "early_thread") == 0)
        hazard_join(hazard_spawn(do_nothing, NULL));
}
__attribute__((section(".preinit_array"), used)) static __auto_type preinit = before_constructors;

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    // Here the shim may miss a thread's end. The process must end all the same.
    if (hazard_is("signalled") || hazard_is("cancelled")) {
        (hazard_is("signalled") ? end_threads_as_they_start : cancel_threads_as_they_end)();
        pthread_exit(outlive_main(NULL));
    }
    if (hazard_is("early_key")) {
        cancel_a_thread_in_a_destructor();
        hazard_say("cancelled");
        pthread_exit(outlive_main(NULL));
    }
    // The timer's own thread never ends.
    if (hazard_is("timer_child")) {
        fork_from_a_timer();
        return outlive_main(NULL) != NULL;
    }
    CHECK(atexit(say_goodbye) == 0);
    if (hazard_is("worker")) {
        CHECK(pthread_detach(hazard_spawn(outlive_main, NULL)) == 0);
    } else if (hazard_is("c11_worker")) {
        thrd_t thread;
        CHECK(thrd_create(&thread, outlive_main_unannounced, NULL) == thrd_success);
    } else if (hazard_is("early_thread")) {
        outlive_main(NULL);
    } else {
        hazard_join(hazard_spawn(fork_and_leave, NULL));
        outlive_main(NULL);
    }
    if (hazard_is("system_call"))
        syscall(SYS_exit, 7);
    if (hazard_is("unhooked_call"))
        ((long (*)(long, ...))dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall"))(SYS_exit, 7);
    pthread_exit(NULL);
}
