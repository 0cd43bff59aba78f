// Ends while other threads are still busy, and allocates in every kind of destructor.

#include <sys/resource.h>
#include <vector>

#include "tests/hosts/hazards/hazard.h"

struct Late {
    std::vector<char> bytes = std::vector<char>(5000);
    ~Late() {
        hazard_work();
    }
};

static Late global;
static thread_local Late local;
static pthread_key_t key;

// Setting the key again earns another round, after every other key's destructor has run.
static void destroy_value(void *value) {
    int *rounds = static_cast<int *>(value);
    hazard_work();
    CHECK(usleep(1) == 0);
    if (--*rounds > 0)
        CHECK(pthread_setspecific(key, rounds) == 0);
    else
        delete rounds;
}

static void *leave_destructors(void *) {
    KEEP(local.bytes.data());
    CHECK(pthread_setspecific(key, new int(4)) == 0);
    return nullptr;
}

static void churn_threads() {
    hazard_join(hazard_spawn(leave_destructors, nullptr));
}

static void work_at_exit() {
    hazard_work_a_while();
    puts("flushed at exit");
}

static void *exit_with_7(void *) {
    exit(7);
}

int main(int count, char **arguments) {
    rlimit no_core = {0, 0};
    CHECK(setrlimit(RLIMIT_CORE, &no_core) == 0);
    CHECK(pthread_key_create(&key, destroy_value) == 0 && atexit(work_at_exit) == 0);
    hazard_begin(count, arguments);
    hazard_spawn(hazard_loop, (void *)hazard_allocate);
    hazard_spawn(hazard_loop, (void *)churn_threads);
    leave_destructors(nullptr);
    hazard_work_to_the_end();
    if (hazard_is("from_a_thread"))
        hazard_join(hazard_spawn(exit_with_7, nullptr));
    if (hazard_is("abort"))
        abort();
    if (hazard_is("fault"))
        *static_cast<volatile char *>(hazard_map(4096, PROT_NONE)) = 1;
    return 7;
}
