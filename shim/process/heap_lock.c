#include "shim/process/heap_lock.h"

#include "shim/base/futex.h"
#include "shim/process/peek.h"
#include "shim/process/threads/proc_tasks.h"

#include <sys/auxv.h>

// libc's variables follow its dynamic section, and the heap's lock is within this many bytes.
#define SEARCHED (16 * KIB)
#define INTERVAL (SECOND / 2)

// What a lock holds while a thread waits for it.
enum { CONTENDED = 2 };

// Requeueing from a futex to itself counts the threads asleep on it, and wakes none.
static bool has_sleeper(uintptr_t word) {
    return KERNEL(futex, word, FUTEX_OPERATION_CMP_REQUEUE | FUTEX_OPERATION_PRIVATE, 0, 1, word,
                  CONTENDED) > 0;
}

static uintptr_t find_awaited_lock(void) {
    const struct module *libc = modules_find((uintptr_t)getauxval);
    if (!libc || libc->is_executable)
        return 0;
    struct peek peek = {0};
    peek_open(&peek);
    uintptr_t found = 0;
    for (uintptr_t word = libc->dynamic;
         !found && word < libc->end && word < libc->dynamic + SEARCHED; word += sizeof(int))
        if (PEEK(int, &peek, word) == CONTENDED && has_sleeper(word))
            found = word;
    peek_close(&peek);
    return found;
}

// The first call only starts the interval, so that short-lived processes never pay for a search.
void heap_lock_end_deadlock(void) {
    static SERVER_STATE int64_t next_look;
    if (threads_expect(0) != 1 || clock_coarse() < next_look)
        return;
    bool is_first_turn = next_look == 0;
    next_look = clock_coarse() + INTERVAL;
    _Atomic int *lock = is_first_turn ? NULL : (_Atomic int *)find_awaited_lock();
    if (lock && proc_tasks_count() == 1 &&
        atomic_compare_exchange_strong(lock, &(int){CONTENDED}, 0))
        futex_wake_all(lock);
}
