#include "shim/process/threads/threads.h"

#include "shim/base/futex.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signals/spare_stack.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

enum { RECORD_BITS = 10 };
_Static_assert(sizeof(struct thread) <= 1 << RECORD_BITS, "a record fits its slot");

// The kernel keeps other mappings at least twice this far below the main stack's top.
#define MAIN_STACK_TRUSTED (64 * MIB)

// The unused records are a stack. Its top is an address with a count of changes above it, so
// that a record taken and given back meanwhile does not pass for no change.
enum { NUMBER_BITS = 48 - RECORD_BITS };

static _Atomic(struct thread *) all;
static _Atomic uint64_t unused;
static struct slots records = {.size = 1 << RECORD_BITS, .limit = 1 << SLOTS_ID_BITS};
static unsigned forks;
static _Atomic size_t started_count;

static struct thread *top_of(uint64_t word) {
    return (struct thread *)((word & ((UINT64_C(1) << NUMBER_BITS) - 1)) << RECORD_BITS);
}

static bool replace_top(uint64_t word, const struct thread *top) {
    uint64_t changes = (word >> NUMBER_BITS) + 1;
    return atomic_compare_exchange_weak(&unused, &word,
                                        changes << NUMBER_BITS | (uintptr_t)top >> RECORD_BITS);
}

static struct thread *map_record(void) {
    uint32_t id = slots_take(&records);
    if (!id)
        return NULL;
    struct thread *thread = slots_get(&records, id);
    thread->forks = forks;
    slots_publish(&thread->slot);
    thread->next = all;
    while (!atomic_compare_exchange_weak(&all, &thread->next, thread))
        ;
    return thread;
}

struct thread *threads_take(void) {
    struct thread *thread;
    for (uint64_t word;
         (thread = top_of(word = unused)) && !replace_top(word, thread->next_unused);)
        ;
    if (!thread && !(thread = map_record()))
        return NULL;
    thread->state = THREAD_CHANGING;
    thread->generation++;
    size_t first = offsetof(struct thread, routine);
    memset((char *)thread + first, 0,
           offsetof(struct thread, sample) + sizeof thread->sample - first);
    return thread;
}

void threads_give_back(struct thread *thread) {
    thread->state = THREAD_UNUSED;
    uint64_t word;
    do
        thread->next_unused = top_of(word = unused);
    while (!replace_top(word, thread));
}

// pthread_getattr_np would allocate, and so give the thread a malloc arena that it might never have
// had. A pthread_t is the address of libc's record, at the top of the thread's stack.
static struct thread_stack find_stack(const struct thread *thread) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t high = (uintptr_t)thread->handle;
    size_t size = thread->stack_size;
    if (!thread->routine) {
        struct rlimit limit = {0};
        KERNEL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
        high = getauxval(AT_EXECFN);
        size = limit.rlim_cur < MAIN_STACK_TRUSTED ? limit.rlim_cur : MAIN_STACK_TRUSTED;
    }
    if (size <= THREAD_STACK_MARGIN || here >= high || high - here > size - THREAD_STACK_MARGIN)
        return (struct thread_stack){0};
    return (struct thread_stack){high - size + THREAD_STACK_MARGIN, high};
}

size_t threads_expect(int change) {
    return atomic_fetch_add(&started_count, (size_t)change) + (size_t)change;
}

void threads_begin(struct thread *thread) {
    thread->id = (pid_t)KERNEL(gettid);
    thread->handle = pthread_self();
    thread->began = clock_coarse();
    thread->stack = find_stack(thread);
    spare_stack_begin(thread);
    thread->local = &local;
    local.thread = thread;
    thread->state = THREAD_STARTED;
}

size_t threads_end(struct thread *thread) {
    local.thread = NULL;
    // threads_pin stores is_pinned and then reads the state. This does the reverse, so at least one
    // of the two sees the other's store.
    thread->state = THREAD_CHANGING;
    while (thread->is_pinned)
        futex_nap(20 * MICROSECOND);
    spare_stack_end(thread);
    return threads_expect(-1);
}

struct thread *threads_first(void) {
    return all;
}

bool threads_pin(struct thread *thread) {
    if (thread->state < THREAD_STARTED)
        return false;
    thread->is_pinned = true;
    if (thread->state >= THREAD_STARTED)
        return true;
    threads_unpin(thread);
    return false;
}

void threads_unpin(struct thread *thread) {
    thread->is_pinned = false;
}

// The others' records are left for threads_reclaim, since most children exec at once.
void threads_after_fork(void) {
    struct thread *thread = local.thread;
    all = thread;
    unused = 0;
    forks++;
    started_count = thread != NULL;
    if (thread) {
        thread->next = NULL;
        thread->forks = forks;
        thread->is_pinned = false;
        thread->lock_wait.entry = NULL;
        thread->began = clock_coarse();
        thread->asleep = (struct thread_asleep){0};
        thread->id = (pid_t)KERNEL(gettid);
    }
}

void threads_reclaim(void) {
    for (uint32_t id = 0; (id = slots_next(&records, id));) {
        struct thread *thread = slots_get(&records, id);
        if (thread->forks != forks && thread->spare_stack.ss_size)
            spare_stack_free(thread);
    }
}
