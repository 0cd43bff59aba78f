// Makes a thread's first allocation from inside libc, while libc holds a lock that a profiler
// setting itself up for that thread might want.

#include <locale.h>
#include <pwd.h>

#include "tests/hosts/hazards/hazard.h"

static pthread_key_t keys[100];

static void *ask_for_stack_bounds(void *thread) {
    pthread_attr_t attributes;
    CHECK(pthread_getattr_np(thread ? *(pthread_t *)thread : pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_destroy(&attributes) == 0);
    return NULL;
}

static void *set_a_high_key(void *value) {
    CHECK(pthread_setspecific(keys[COUNT(keys) - 1], value) == 0);
    return NULL;
}

static void *use_locked_services(void *unused) {
    CHECK(setenv("TZ", "UTC0", 1) == 0);
    tzset();
    CHECK(setlocale(LC_ALL, "C") && getpwuid(0));
    FILE *stream = fopen("/dev/null", "w");
    CHECK(stream && fprintf(stream, "%f", 1.5) > 0 && fclose(stream) == 0);
    return unused;
}

static void start_threads(void) {
    pthread_t self = pthread_self();
    hazard_join(hazard_spawn(ask_for_stack_bounds, NULL));
    hazard_join(hazard_spawn(ask_for_stack_bounds, &self));
    hazard_join(hazard_spawn(set_a_high_key, keys));
    hazard_join(hazard_spawn(use_locked_services, NULL));
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    ask_for_stack_bounds(NULL);
    for (int index = 0; index < COUNT(keys); index++)
        CHECK(pthread_key_create(&keys[index], NULL) == 0);
    hazard_begin(count, arguments);
    hazard_repeat(start_threads);
    return hazard_end();
}
