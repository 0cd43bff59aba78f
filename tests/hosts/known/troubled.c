// Has each kind of trouble that a summary should name. Most of them go on after their scene.

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/hosts/known/known.h"

static pthread_mutex_t locks[3] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                   PTHREAD_MUTEX_INITIALIZER};

SITE void hot_function(void) {
    for (int64_t end = known_cpu() + SECOND; known_cpu() < end;)
        for (long i = 0; i < 1000000; i++)
            KEEP(i);
}

SITE void *spin_for_ever(void *unused) {
    for (;;)
        KEEP(unused);
    return unused;
}

static void spin(void) {
    known_start(spin_for_ever, NULL);
}

SITE void fill_cache(void) {
    for (int i = 0; i < 8; i++)
        KEEP(memset(malloc(8 * MIB), 1, 8 * MIB));
}

SITE void *innocent_waiter(void *unused) {
    pthread_mutex_lock(&locks[2]);
    pthread_mutex_unlock(&locks[2]);
    return unused;
}

SITE void slow_holder(void) {
    pthread_mutex_lock(&locks[2]);
    pthread_t waiter = known_start(innocent_waiter, NULL);
    known_sleep(SECOND);
    pthread_mutex_unlock(&locks[2]);
    pthread_join(waiter, NULL);
}

SITE void ask_database(void) {
    int ends[2];
    char reply;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || recv(ends[0], &reply, 1, 0) < 0)
        err(1, "recv");
}

SITE void *handle_request(void *unused) {
    ask_database();
    return unused;
}

static void hang(void) {
    known_start(handle_request, NULL);
}

SITE void keep_house(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (;;)
        pthread_cond_wait(&has_work, &lock);
}

SITE void *start_housekeeper(void *unused) {
    keep_house();
    return unused;
}

static void rest(void) {
    known_start(start_housekeeper, NULL);
}

static void map_much(void) {
    size_t size = 1100 * MIB;
    if (mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
             0) == MAP_FAILED)
        err(1, "mmap");
}

SITE void *leak_sessions(void *unused) {
    for (int i = 0; i < 1200; i++, known_sleep(100 * MILLISECOND))
        KEEP(malloc(MIB));
    return unused;
}

static void leak(void) {
    known_start(leak_sessions, NULL);
}

static pthread_barrier_t both_hold;

SITE void *take_both(void *first) {
    known_name("a\033[2J\nb");
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(first == locks ? locks + 1 : locks);
    return NULL;
}

static void deadlock(void) {
    pthread_barrier_init(&both_hold, NULL, 2);
    known_start(take_both, locks);
    known_start(take_both, locks + 1);
}

SITE void slow_handler(void) {
    usleep(600000);
    KEEP(0);
}

SITE void stall(void) {
    struct pollfd nothing = {.fd = -1};
    for (int turn = 0; turn < 120; turn++) {
        poll(&nothing, 1, 10);
        if (turn == 100)
            slow_handler();
    }
}

static pid_t fork_worker(void) {
    pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

static void fork_ten(void) {
    for (int i = 0; i < 10; i++)
        if (fork_worker() == 0)
            for (;;)
                pause();
}

// It has run for long enough to leave its history.
static void brief_worker(void) {
    pid_t child = fork_worker();
    if (child == 0) {
        hot_function();
        known_sleep(1900 * MILLISECOND);
        exit(0);
    }
    waitpid(child, NULL, 0);
    known_report("pid", child);
}

int main(void) {
    static const struct scene scenes[] = {
        {"hot", hot_function},   {"spin", spin},   {"cache", fill_cache},
        {"hold", slow_holder},   {"hang", hang},   {"leak", leak},
        {"deadlock", deadlock},  {"stall", stall}, {"fork", fork_ten},
        {"brief", brief_worker}, {"rest", rest},   {"large", map_much}};
    return known_serve(scenes, COUNT(scenes));
}
