#include "shim/process/threads.h"

#include "shim/base/futex.h"
#include "shim/base/local.h"
#include "shim/base/pages.h"
#include "shim/process/self.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>

// A record's mapping: room for a guard of the largest page size, the signal stack, the record.
#define GUARD_ROOM (64 * KIB)
#define RECORD_PLACE (GUARD_ROOM + THREAD_SIGNAL_STACK)
#define MAPPING_SIZE (RECORD_PLACE + 4 * KIB)
_Static_assert(sizeof(struct thread) <= 4 * KIB, "a record takes one page");

// A guard costs two of the 65,530 mappings that a process may have; unguarded neighbours merge.
enum { MAX_GUARDED = 2048 };

// The kernel keeps other mappings at least twice this far below the main stack's top.
#define MAIN_STACK_TRUSTED (64 * MIB)
// What libc keeps at the top of a thread's stack above the handle, and may round away below.
#define STACK_MARGIN (8 * KIB)
// Enough to take a stack.
#define ROOM (6 * KIB)
// The far end of the signal stack, which serves a thread that lacks room. The near end may hold the
// frame of a host's handler that has moved to a fiber.
#define SPARE_STACK (64 * KIB)

// The unused records are a stack. Its top is a page number with a count of changes above it, so
// that a record taken and given back meanwhile does not pass for no change.
enum { PAGE_BITS = 12, NUMBER_BITS = 36 };

static _Atomic(struct thread *) all;
static _Atomic uint64_t unused;
static _Atomic size_t mapped_count;
static _Atomic size_t started_count;

static struct thread *top_of(uint64_t word) {
    return (struct thread *)((word & ((UINT64_C(1) << NUMBER_BITS) - 1)) << PAGE_BITS);
}

static bool replace_top(uint64_t word, const struct thread *top) {
    uint64_t changes = (word >> NUMBER_BITS) + 1;
    return atomic_compare_exchange_weak(&unused, &word,
                                        changes << NUMBER_BITS | (uintptr_t)top >> PAGE_BITS);
}

static struct thread *map_record(void) {
    char *mapping = mapped_count++ < MAX_GUARDED ? pages_map_stack(MAPPING_SIZE, PAGES_INHERITED)
                                                 : pages_map(MAPPING_SIZE, PAGES_INHERITED);
    if (!mapping)
        return NULL;
    struct thread *thread = (struct thread *)(mapping + RECORD_PLACE);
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
    memset(thread, 0, offsetof(struct thread, sample) + sizeof thread->sample);
    return thread;
}

void threads_give_back(struct thread *thread) {
    thread->state = THREAD_UNUSED;
    uint64_t word;
    do
        thread->next_unused = top_of(word = unused);
    while (!replace_top(word, thread));
}

static void *signal_stack_of(const struct thread *thread) {
    return (char *)thread - THREAD_SIGNAL_STACK;
}

bool threads_is_signal_stack(const struct thread *thread, const void *base) {
    return thread && base == signal_stack_of(thread);
}

void threads_lend_signal_stack(const struct thread *thread) {
    stack_t ours = {.ss_sp = signal_stack_of(thread), .ss_size = THREAD_SIGNAL_STACK}, old = {0};
    if (KERNEL(sigaltstack, &ours, &old) == 0 && !(old.ss_flags & SS_DISABLE))
        KERNEL(sigaltstack, &old, NULL);
}

// Nothing says how much is left of a fiber, or of the host's signal stack. A child that shares our
// memory must keep off the record's, which is its parent's.
static bool lacks_room(const struct thread *thread, uintptr_t here) {
    uintptr_t bottom = thread->stack.low - STACK_MARGIN;
    if (likely(here >= bottom && here < thread->stack.high))
        return here - bottom <= STACK_MARGIN + ROOM && self_is_active();
    return here - (uintptr_t)signal_stack_of(thread) >= THREAD_SIGNAL_STACK && self_is_ours();
}

// Signals stay out because a collector's handler would take our stack pointer for the thread's.
void threads_call_with_room(void (*function)(void *), void *argument) {
    struct thread *thread = local.thread;
    if (likely(!thread || !lacks_room(thread, (uintptr_t)__builtin_frame_address(0))))
        return function(argument);
    struct local_outside outside = local_enter();
    arch_call_on_stack(argument, function, (char *)signal_stack_of(thread) + SPARE_STACK);
    local_leave(outside);
}

// Asking libc would allocate, and give the thread a malloc arena that it might never have had.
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
    if (size <= STACK_MARGIN || here >= high || high - here > size - STACK_MARGIN)
        return (struct thread_stack){0};
    return (struct thread_stack){high - size + STACK_MARGIN, high};
}

size_t threads_expect(int change) {
    return atomic_fetch_add(&started_count, (size_t)change) + (size_t)change;
}

void threads_begin(struct thread *thread) {
    thread->id = (pid_t)KERNEL(gettid);
    thread->handle = pthread_self();
    thread->stack = find_stack(thread);
    threads_lend_signal_stack(thread);
    thread->local = &local;
    local.thread = thread;
    thread->state = THREAD_STARTED;
}

size_t threads_end(struct thread *thread) {
    local.thread = NULL;
    if (thread->place.account)
        thread->place.give_up(thread);
    // The mirror of threads_pin: one of the two sees the other's store.
    thread->state = THREAD_CHANGING;
    while (thread->is_pinned)
        futex_nap(20 * MICROSECOND);
    stack_t now = {0};
    if (self_may_record() && KERNEL(sigaltstack, NULL, &now) == 0 &&
        threads_is_signal_stack(thread, now.ss_sp))
        KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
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

// The others' records are left behind rather than reused: writing to each would copy its page.
void threads_after_fork(void) {
    struct thread *thread = local.thread;
    all = thread;
    unused = 0;
    started_count = thread != NULL;
    if (thread) {
        thread->next = NULL;
        thread->is_pinned = false;
        thread->place.account = NULL;
        thread->id = (pid_t)KERNEL(gettid);
    }
}
