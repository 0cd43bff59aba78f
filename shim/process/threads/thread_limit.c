#include "shim/process/threads/thread_limit.h"

#include "shim/base/futex.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_thread.h"

// Nobody tells us when another process's thread has ended, so the call is retried for a while. A
// third process may start a thread first, so we ask the group more than once.
enum { TRIES_PER_ROUND = 20, ROUNDS = 3 };
#define RETRY_PAUSE MILLISECOND

// Giving up sooner would save no time: ending our thread also waits until it has run.
#define ASK_TIMEOUT (2 * SECOND)

static _Atomic unsigned times_asked;

void thread_limit_note_asked(void) {
    times_asked++;
}

static bool ask_group(void) {
    unsigned before = times_asked;
    server_jobs_ask(SERVER_JOB_GIVE_WAY, clock_now() + ASK_TIMEOUT);
    return times_asked != before;
}

bool thread_limit_should_retry(struct thread_limit_attempt *attempt) {
    if (attempt->is_last || local.in_shim || !self_is_ours())
        return false;
    unsigned tries = attempt->tries++;
    if (tries % TRIES_PER_ROUND == 0 && (tries == ROUNDS * TRIES_PER_ROUND || !ask_group())) {
        attempt->is_last = true;
        return server_thread_give_way();
    }
    futex_nap(RETRY_PAUSE);
    return true;
}
