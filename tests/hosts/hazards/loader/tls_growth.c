// Loads 30 libraries with TLS while threads allocate. A thread's next dynamic TLS access then
// reallocates its table, from inside whatever made the access.

#include "tests/hosts/hazards/hazard.h"

enum { LIBRARIES = 30 };

static char paths[LIBRARIES][32];
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static void (*newest)(hazard_step);

static void publish(void *function) {
    CHECK(pthread_rwlock_wrlock(&lock) == 0);
    newest = function;
    CHECK(pthread_rwlock_unlock(&lock) == 0);
}

static void *allocate_in_newest(void *unused) {
    for (int round = 0; round < 50; round++) {
        hazard_allocate();
        CHECK(pthread_rwlock_rdlock(&lock) == 0);
        if (newest)
            newest(hazard_allocate);
        CHECK(pthread_rwlock_unlock(&lock) == 0);
    }
    return unused;
}

static void start_with_a_small_table(void) {
    hazard_join(hazard_spawn(allocate_in_newest, NULL));
}

static void load_all(void) {
    void *libraries[LIBRARIES];
    for (int index = 0; index < LIBRARIES; index++) {
        libraries[index] = hazard_open(paths[index], RTLD_LOCAL);
        publish(hazard_find(libraries[index], "plugin_call"));
        hazard_work();
    }
    // The allocator may be locked for ever in these children, so nothing there may call it.
    for (int round = 0; hazard_arguments[2] && round < 20; round++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        CHECK(hazard_wait(child) == 0);
    }
    publish(NULL);
    for (int index = 0; index < LIBRARIES; index++)
        CHECK(dlclose(libraries[index]) == 0);
}

int main(int count, char **arguments) {
    for (int index = 0; index < LIBRARIES; index++) {
        snprintf(paths[index], sizeof paths[index], "./copy%d.so", index);
        hazard_copy_file(arguments[1], paths[index]);
    }
    hazard_begin(count, arguments);
    hazard_repeat_beside(load_all, start_with_a_small_table, hazard_allocate);
    return hazard_end();
}
