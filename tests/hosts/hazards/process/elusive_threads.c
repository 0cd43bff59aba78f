// Does its work on threads that a sampler is likely to miss.

#include "tests/hosts/hazards/hazard.h"

static bool begun;

FRAME static void elusive_work(void) {
    for (int round = 0; round < 10; round++)
        hazard_work();
    KEEP(0);
}

static void *work_with_signals_blocked(void *unused) {
    hazard_mask_all(SIG_SETMASK);
    hazard_repeat(elusive_work);
    return unused;
}

static void work_for_libc(union sigval unused) {
    (void)unused;
    hazard_repeat(elusive_work);
}

static void *work_once_begun(void *unused) {
    while (!LOAD(begun))
        usleep(1000);
    hazard_repeat(elusive_work);
    return unused;
}

static void start_early(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "before_us") == 0)
        hazard_spawn(work_once_begun, NULL);
}
__attribute__((section(".preinit_array"), used)) static void (*preinit)(int, char **) = start_early;

static void *work_for_a_millisecond(void *unused) {
    elusive_work();
    return unused;
}

static void start_a_short_thread(void) {
    hazard_join(hazard_spawn(work_for_a_millisecond, NULL));
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    STORE(begun, true);
    if (hazard_is("blocks_signals")) {
        hazard_spawn(work_with_signals_blocked, NULL);
    } else if (hazard_is("started_by_libc")) {
        hazard_spawn_through_libc(work_for_libc);
    } else if (hazard_is("short")) {
        hazard_repeat(start_a_short_thread);
    }
    CHECK(hazard_input_within(-1));
    return hazard_end();
}
