// Waits for the locks of libraries that make their own futex calls, and threads that only idle in
// the same libraries.
// build: -fno-optimize-sibling-calls -labsl_synchronization -ltbb -lnsync_cpp -l:libglib-2.0.so.0
#include "tests/hosts/known/known.h"

#include <absl/synchronization/mutex.h>
#include <atomic>
#include <nsync.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/rw_mutex.h>
#include <oneapi/tbb/task_arena.h>

extern "C" {
void g_mutex_lock(void *mutex);
void g_mutex_unlock(void *mutex);
void g_cond_wait(void *condition, void *mutex);
void g_cond_signal(void *condition);
}

enum library { ABSEIL, TBB, TBB_SHARED, NSYNC, GLIB };
enum { WAITERS = 5 };

static absl::Mutex abseil_mutex;
static tbb::mutex tbb_mutex;
static tbb::rw_mutex tbb_shared;
static nsync::nsync_mu nsync_mutex;
static uint64_t glib_mutex;

static library chosen;
static pthread_t waiters[WAITERS];
static std::atomic<int64_t> began, ended, arrived;

// These two are macros, so that the caller's is the innermost frame that is the program's own.
#define TAKE()                                                                                     \
    (chosen == ABSEIL       ? abseil_mutex.Lock()                                                  \
     : chosen == TBB        ? tbb_mutex.lock()                                                     \
     : chosen == TBB_SHARED ? tbb_shared.lock()                                                    \
     : chosen == NSYNC      ? nsync::nsync_mu_lock(&nsync_mutex)                                   \
                            : g_mutex_lock(&glib_mutex))
#define RELEASE()                                                                                  \
    (chosen == ABSEIL       ? abseil_mutex.Unlock()                                                \
     : chosen == TBB        ? tbb_mutex.unlock()                                                   \
     : chosen == TBB_SHARED ? tbb_shared.unlock()                                                  \
     : chosen == NSYNC      ? nsync::nsync_mu_unlock(&nsync_mutex)                                 \
                            : g_mutex_unlock(&glib_mutex))

SITE void *queue_up(void *unused) {
    began += known_now();
    arrived++;
    TAKE();
    ended += known_now();
    RELEASE();
    return unused;
}

template <library which> static void hold() {
    chosen = which;
    began = ended = arrived = 0;
    TAKE();
    for (pthread_t &waiter : waiters)
        waiter = known_start(queue_up, nullptr);
    while (arrived < WAITERS)
        known_sleep(MILLISECOND);
}

SITE void let_go() {
    known_report("caused", known_now() * WAITERS - began);
    RELEASE();
    for (pthread_t waiter : waiters)
        pthread_join(waiter, nullptr);
    known_report("waited", ended - began);
}

static absl::CondVar abseil_condition;
static uint64_t glib_condition[2];
static bool has_work;

static void *idle_on_abseil_condition(void *unused) {
    absl::MutexLock lock(&abseil_mutex);
    arrived++;
    while (!has_work)
        abseil_condition.Wait(&abseil_mutex);
    return unused;
}

static void *idle_on_glib_condition(void *unused) {
    g_mutex_lock(&glib_mutex);
    arrived++;
    g_cond_wait(glib_condition, &glib_mutex);
    g_mutex_unlock(&glib_mutex);
    return unused;
}

SITE void give_work_to_tbb() {
    static tbb::global_control threads(tbb::global_control::max_allowed_parallelism, 2);
    static tbb::task_arena arena(2);
    static std::atomic<bool> is_done;
    is_done = false;
    arena.enqueue([] { is_done = true; });
    while (!is_done)
        known_sleep(MILLISECOND);
}

// Two signals leave the condition's counter at 2, which is also the value of a contended lock.
static void idle() {
    g_cond_signal(glib_condition);
    g_cond_signal(glib_condition);
    waiters[0] = known_start(idle_on_abseil_condition, nullptr);
    while (arrived < 1)
        known_sleep(MILLISECOND);
    waiters[1] = known_start(idle_on_glib_condition, nullptr);
    give_work_to_tbb();
}

static void give_work() {
    abseil_mutex.Lock();
    has_work = true;
    abseil_condition.Signal();
    abseil_mutex.Unlock();
    g_cond_signal(glib_condition);
    give_work_to_tbb();
    pthread_join(waiters[0], nullptr);
    pthread_join(waiters[1], nullptr);
}

int main() {
    static const scene scenes[] = {
        {"abseil", hold<ABSEIL>}, {"tbb", hold<TBB>},      {"tbb_shared", hold<TBB_SHARED>},
        {"nsync", hold<NSYNC>},   {"glib", hold<GLIB>},    {"let_go", let_go},
        {"idle", idle},           {"give_work", give_work}};
    return known_serve(scenes, COUNT(scenes));
}
