// What the hazard hosts share. Each is a legal program that does something profilers trip over.
//
// A host says "ready" and works until a line arrives, so that its hazard starts in the middle of a
// profile. It keeps at it until stdin closes, then says "done". What it prints never depends on how
// long it ran. The first argument picks a variant.

#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : hazard_fail(#condition, __LINE__))
#define FAILS_WITH(call, error) CHECK((errno = 0, (long)(call) == -1 && errno == (error)))
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ADD(variable, value) __atomic_add_fetch(&(variable), value, __ATOMIC_SEQ_CST)
// A function that has a frame of its own, under its own name.
#define FRAME __attribute__((noinline, used))
// Stops the compiler from removing an allocation or making a tail call.
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

typedef void (*hazard_step)(void);

static char **hazard_arguments;
static bool hazard_stopping;

__attribute__((format(printf, 1, 2))) static inline void hazard_say(const char *format, ...) {
    char line[256];
    va_list values;
    va_start(values, format);
    int length = vsnprintf(line, sizeof line, format, values);
    va_end(values);
    length = length < (int)sizeof line ? length : (int)sizeof line - 1;
    line[length] = '\n';
    if (write(STDOUT_FILENO, line, length + 1) != length + 1)
        _exit(2);
}

__attribute__((noreturn)) static inline void hazard_fail(const char *condition, int line) {
    hazard_say("failed at line %d, errno %d: %s", line, errno, condition);
    _exit(1);
}

// For calls that a machine may refuse: the refusal must then be the same under the shim.
static inline void hazard_report(const char *call, long result) {
    hazard_say("%s: %s", call, result < 0 ? strerror(errno) : "ok");
}

static inline bool hazard_is(const char *variant) {
    return hazard_arguments[1] && strcmp(hazard_arguments[1], variant) == 0;
}

// Makes no system call and uses next to no stack.
FRAME static void hazard_compute(long microseconds) {
    uint64_t state = 1;
    for (long step = 0; step < microseconds * 600; step++) {
        state = state * 6364136223846793005U + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

FRAME static void hazard_allocate(void) {
    char *blocks[12];
    for (int index = 0; index < COUNT(blocks); index++) {
        CHECK(blocks[index] = (char *)malloc((size_t)8 << index));
        memset(blocks[index], index, (size_t)8 << index);
        KEEP(blocks[index]);
    }
    for (int index = 0; index < COUNT(blocks); index++) {
        CHECK(blocks[index][0] == index && blocks[index][(8 << index) - 1] == index);
        free(blocks[index]);
    }
}

FRAME static void hazard_work(void) {
    hazard_compute(100);
    hazard_allocate();
    KEEP(0);
}

// Long enough for several of the kernel's ticks, so that a sampler's signal is due.
static inline void hazard_work_a_while(void) {
    for (int round = 0; round < 120; round++)
        hazard_work();
}

static inline bool hazard_input_within(int milliseconds) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    return poll(&input, 1, milliseconds) > 0;
}

FRAME static void hazard_begin(int count, char **arguments) {
    CHECK(count > 0);
    hazard_arguments = arguments;
    hazard_say("ready");
    do
        hazard_work();
    while (!hazard_input_within(0));
    char newline;
    CHECK(read(STDIN_FILENO, &newline, 1) >= 0);
}

static inline void hazard_repeat(hazard_step step) {
    do
        step();
    while (!hazard_input_within(0));
}

static inline int hazard_end(void) {
    hazard_say("done");
    return 0;
}

// The ending for a hazard that happens once.
static inline int hazard_work_to_the_end(void) {
    hazard_repeat(hazard_work);
    return hazard_end();
}

static inline pthread_t hazard_spawn(void *(*start)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, start, argument) == 0);
    return thread;
}

static inline void *hazard_join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

// Has `function` called once, on a thread that libc starts for itself.
static inline void hazard_spawn_through_libc(void (*function)(union sigval)) {
    struct sigevent event;
    memset(&event, 0, sizeof event);
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_notify_function = function;
    struct itimerspec at_once = {{0, 0}, {0, 1}};
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &at_once, NULL) == 0);
}

static inline void *hazard_loop(void *step) {
    do
        ((hazard_step)step)();
    while (!LOAD(hazard_stopping));
    return NULL;
}

// Repeats `step` on this thread, and `first` and `second` on one more thread each.
static inline void hazard_repeat_beside(hazard_step step, hazard_step first, hazard_step second) {
    pthread_t threads[] = {hazard_spawn(hazard_loop, (void *)first),
                           hazard_spawn(hazard_loop, (void *)second)};
    hazard_repeat(step);
    STORE(hazard_stopping, true);
    hazard_join(threads[0]);
    hazard_join(threads[1]);
}

static inline int hazard_wait(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static inline void hazard_handle(int number, void (*handler)(int), int flags) {
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_handler = handler;
    action.sa_flags = flags;
    CHECK(sigaction(number, &action, NULL) == 0);
}

static inline void hazard_mask_all(int how) {
    sigset_t all;
    sigfillset(&all);
    CHECK(pthread_sigmask(how, &all, NULL) == 0);
}

// The signals that a program may catch: libc keeps those between SIGSYS and SIGRTMIN.
static inline bool hazard_can_catch(int number) {
    return number != SIGKILL && number != SIGSTOP && (number <= SIGSYS || number >= SIGRTMIN);
}

// A loop over the signals that the shim may be using: its default, and the real-time ones.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_SPARE_SIGNAL(number)                                                                  \
    for (int number = SIGVTALRM; number <= SIGRTMAX;                                               \
         number = number < SIGRTMIN ? SIGRTMIN : number + 1)
// NOLINTEND(bugprone-macro-parentheses)

static inline struct timespec hazard_deadline(clockid_t clock, long microseconds) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    long nanoseconds = time.tv_nsec + microseconds * 1000;
    time.tv_sec += nanoseconds / 1000000000;
    time.tv_nsec = nanoseconds % 1000000000;
    return time;
}

static inline char *hazard_map(size_t size, int protection) {
    void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    return (char *)memory;
}

// A stack between two pages that fault.
static inline char *hazard_map_stack(size_t size) {
    size_t page = getpagesize();
    char *stack = hazard_map(size + 2 * page, PROT_NONE) + page;
    CHECK(mprotect(stack, size, PROT_READ | PROT_WRITE) == 0);
    return stack;
}

static inline void *hazard_open(const char *path, int flags) {
    void *library = dlopen(path, RTLD_NOW | flags);
    CHECK(library);
    return library;
}

static inline void *hazard_find(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    CHECK(symbol);
    return symbol;
}

// Loads a build of plugin.c, works inside it, and unloads it.
static inline void hazard_visit(const char *path) {
    void *library = hazard_open(path, RTLD_LOCAL);
    ((void (*)(hazard_step))hazard_find(library, "plugin_call"))(hazard_work);
    CHECK(dlclose(library) == 0);
}

static inline void hazard_copy_file(const char *from, const char *to) {
    int source = open(from, O_RDONLY);
    int target = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0755);
    CHECK(source >= 0 && target >= 0);
    char chunk[4096];
    for (ssize_t length; (length = read(source, chunk, sizeof chunk)) > 0;)
        CHECK(write(target, chunk, length) == length);
    CHECK(close(source) == 0 && close(target) == 0);
}
