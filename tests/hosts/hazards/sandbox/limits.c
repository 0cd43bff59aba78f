// Runs close to its resource limits.

#include <semaphore.h>
#include <sys/resource.h>

#include "tests/hosts/hazards/hazard.h"

enum { THREADS = 2000, NOBODY = 65534 };

static sem_t release;

static void set_limit(int resource, rlim_t value) {
    CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

static void *wait_for_release(void *unused) {
    hazard_work();
    CHECK(sem_wait(&release) == 0);
    return unused;
}

// Every timer counts against the limit on pending signals.
static void run_many_threads(void) {
    static pthread_t threads[THREADS];
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 1 << 17) == 0);
    CHECK(sem_init(&release, 0, 0) == 0);
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], &attributes, wait_for_release, NULL) == 0);
    hazard_say("started");
    hazard_repeat(hazard_work);
    for (int index = 0; index < THREADS; index++)
        CHECK(sem_post(&release) == 0);
    for (int index = 0; index < THREADS; index++)
        hazard_join(threads[index]);
}

// Takes all the address space that there is, and lives on what its heap already holds.
static void use_up_address_space(void) {
    set_limit(RLIMIT_AS, (rlim_t)8 << 30);
    for (size_t size = 1 << 30; size >= 4096; size /= 2)
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
            continue;
}

static void *return_at_once(void *unused) {
    return unused;
}

static void forbid_new_threads(void) {
    pthread_t thread;
    hazard_report("setuid", setuid(NOBODY));
    set_limit(RLIMIT_NPROC, 0);
    CHECK(setuid(getuid()) == 0);
    CHECK(pthread_create(&thread, NULL, return_at_once, NULL) == EAGAIN);
    FAILS_WITH(fork(), EAGAIN);
}

FRAME static void grow_stack(void) {
    char padding[1 << 17];
    KEEP(memset(padding, 0, sizeof padding));
}

int main(int count, char **arguments) {
    grow_stack();
    hazard_begin(count, arguments);
    if (hazard_is("pending_signals")) {
        set_limit(RLIMIT_SIGPENDING, 500);
        run_many_threads();
    } else if (hazard_is("address_space")) {
        use_up_address_space();
    } else if (hazard_is("file_size")) {
        set_limit(RLIMIT_FSIZE, 0);
    } else {
        forbid_new_threads();
    }
    return hazard_work_to_the_end();
}
