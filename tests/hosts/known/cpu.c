// Threads that compute for a span of wall time, and report the CPU time that each function got.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <fcntl.h>
#include <signal.h>

static int64_t start, end;

#define BURNER(name)                                                                               \
    SITE int64_t name(int64_t until) {                                                             \
        return known_burn(CLOCK_MONOTONIC, until);                                                 \
    }
BURNER(first_third)
BURNER(last_two_thirds)
BURNER(with_signals_blocked)
BURNER(started_late)
BURNER(inside_handler)
BURNER(at_the_bottom)
BURNER(short_turn)
BURNER(long_turn)

SITE void *steady(void *unused) {
    known_name("steady");
    known_report("first_third", first_third(start + (end - start) / 3));
    known_report("last_two_thirds", last_two_thirds(end));
    return unused;
}

SITE void *masked(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    known_name("masked");
    known_report("with_signals_blocked", with_signals_blocked(end));
    return unused;
}

SITE void *late(void *unused) {
    known_name("late");
    known_report("started_late", started_late(end));
    return unused;
}

SITE void *sleeper(void *unused) {
    known_name("sleeper");
    known_sleep(end - start);
    return unused;
}

static void mixed(void) {
    start = known_now();
    end = start + 3 * SECOND;
    pthread_t threads[] = {known_start(masked, NULL), known_start(sleeper, NULL), 0};
    threads[2] = known_start(late, NULL);
    steady(NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

SITE void *brief(void *total) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, MILLISECOND);
    *(int64_t *)total += known_cpu();
    return NULL;
}

static void brief_threads(void) {
    int64_t total = 0;
    for (end = known_now() + 2 * SECOND; known_now() < end;)
        pthread_join(known_start(brief, &total), NULL);
    known_report("brief", total);
}

// Turns far shorter than the sampling period, of lengths that can't fall into step with it.
static void turns(void) {
    int64_t in_short = 0, in_long = 0, step = 1;
    for (end = known_now() + 2 * SECOND; known_now() < end; step = step * 75 % 65537) {
        in_short += short_turn(known_now() + step * 4);
        in_long += long_turn(known_now() + step * 12);
    }
    known_report("short_turn", in_short);
    known_report("long_turn", in_long);
}

SITE void on_signal(int number) {
    KEEP(number);
    inside_handler(end);
}

SITE void *interrupted(void *unused) {
    signal(SIGUSR1, on_signal); // NOLINT(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp)
    raise(SIGUSR1);
    return unused;
}

SITE void *read_the_clock(void *unused) {
    known_name("clock");
    while (known_now() < end)
        ;
    return unused;
}

SITE void descend(int depth) {
    if (depth > 0)
        descend(depth - 1);
    else
        at_the_bottom(end);
}

SITE void *deep(void *unused) {
    descend(300);
    return unused;
}

SITE void *in_the_kernel(void *unused) {
    static char zeros[1 << 16];
    int file = open("/dev/zero", O_RDONLY);
    while (file >= 0 && known_now() < end)
        KEEP(read(file, zeros, sizeof zeros));
    known_report("in_the_kernel", known_cpu());
    return unused;
}

static void shapes(void) {
    end = known_now() + 2 * SECOND;
    pthread_t threads[] = {known_start(interrupted, NULL), known_start(read_the_clock, NULL),
                           known_start(deep, NULL), known_start(in_the_kernel, NULL)};
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

int main(void) {
    static const struct scene scenes[] = {
        {"mixed", mixed}, {"brief", brief_threads}, {"turns", turns}, {"shapes", shapes}};
    return known_serve(scenes, COUNT(scenes));
}
