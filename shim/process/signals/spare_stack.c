#include "shim/process/signals/spare_stack.h"

#include "shim/base/local.h"
#include "shim/base/memory/pages.h"
#include "shim/base/memory/quota.h"
#include "shim/process/peek.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal_stack.h"

// Enough for the kernel's largest signal frame and a sample.
#define SMALLEST (32 * KIB)
// Without us, a handler of the host's that asks for a signal stack would have the thread's own. So
// ours is as large as that, up to this.
#define LARGEST (440 * KIB)

// Enough to capture a stack, and for the kernel's largest signal frame if a peek then faults.
#define CAPTURE_STACK (18 * KIB)

// A stack with a guard page takes two of the 65,530 mappings that a process may have. Stacks
// without one merge into a single mapping.
enum { MAX_GUARDED = 2048 };

// Stacks kept for the next threads. Each word is an address plus the size in KiB.
enum { KEPT = 8, SIZE_MASK = 4095 };
static _Atomic uintptr_t kept[KEPT];

static _Atomic size_t mapped_count;
static _Atomic bool expects_handlers;

static size_t choose_size(const struct thread *thread) {
    size_t size = thread->routine && thread->stack_size < LARGEST ? thread->stack_size : LARGEST;
    if (size < SMALLEST || (!expects_handlers && quota_is_tight()))
        size = SMALLEST;
    return (size + pages_size() - 1) & -pages_size();
}

static void *obtain(size_t size) {
    for (size_t i = 0; i < KEPT; i++) {
        uintptr_t word = kept[i];
        if ((word & SIZE_MASK) == size / KIB && atomic_compare_exchange_strong(&kept[i], &word, 0))
            return (void *)(word & ~(uintptr_t)SIZE_MASK);
    }
    size_t whole = pages_size() + size;
    if (!quota_allows_thread(whole))
        return NULL;
    char *pages =
        (mapped_count < MAX_GUARDED ? pages_map_stack : pages_map)(whole, PAGES_INHERITED);
    mapped_count += pages != NULL;
    return pages ? pages + pages_size() : NULL;
}

void spare_stack_free(struct thread *thread) {
    static _Atomic unsigned turn;
    uintptr_t word = (uintptr_t)thread->spare_stack.ss_sp | thread->spare_stack.ss_size / KIB;
    thread->spare_stack = (stack_t){0};
    for (size_t i = 0; i < KEPT; i++) {
        uintptr_t none = 0;
        if (atomic_compare_exchange_strong(&kept[i], &none, word))
            return;
    }
    // The newest is kept, since the next thread is likely to need the same size.
    if ((word = atomic_exchange(&kept[turn++ % KEPT], word))) {
        pages_unmap((char *)(word & ~(uintptr_t)SIZE_MASK) - pages_size(),
                    pages_size() + (word & SIZE_MASK) * KIB);
        mapped_count--;
    }
}

void spare_stack_begin(struct thread *thread) {
    size_t size = choose_size(thread);
    void *base = obtain(size);
    thread->spare_stack = (stack_t){.ss_sp = base, .ss_size = base ? size : 0};
    spare_stack_install(thread);
}

// A thread that ends in a handler is still on the stack, which is then left where it is.
void spare_stack_end(struct thread *thread) {
    stack_t now = {0};
    if (!thread->spare_stack.ss_size || !self_may_record() || KERNEL(sigaltstack, NULL, &now) != 0)
        return;
    if (!spare_stack_is_at(thread, now.ss_sp) ||
        KERNEL(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
        spare_stack_free(thread);
}

void spare_stack_expect_handlers(void) {
    expects_handlers = true;
}

void spare_stack_install(const struct thread *thread) {
    stack_t old = {0};
    if (thread->spare_stack.ss_size && KERNEL(sigaltstack, &thread->spare_stack, &old) == 0 &&
        !(old.ss_flags & SS_DISABLE))
        KERNEL(sigaltstack, &old, NULL);
}

// We can't tell how much is left of a fiber, and the host's signal stack was sized without us, so
// both count as full. A child of vfork must keep off the spare stack, which is its parent's.
static bool lacks_space(const struct thread *thread, uintptr_t here) {
    uintptr_t bottom = thread->stack.low - THREAD_STACK_MARGIN;
    if (likely(here >= bottom && here < thread->stack.high))
        return here - bottom <= THREAD_STACK_MARGIN + CAPTURE_STACK && self_is_active();
    return here - (uintptr_t)thread->spare_stack.ss_sp >= thread->spare_stack.ss_size &&
           self_is_ours();
}

// Only the bottom of the spare stack is used, since the top may hold the frame of a handler that
// has switched to a fiber. Signals are blocked because a garbage collector's handler would take our
// stack pointer for the thread's.
void spare_stack_call(void (*function)(void *), void *argument) {
    struct thread *thread = local.thread;
    if (likely(!thread || !lacks_space(thread, (uintptr_t)__builtin_frame_address(0))))
        return function(argument);
    if (!thread->spare_stack.ss_size) {
        if (signal_stack_free_space() > CAPTURE_STACK)
            function(argument);
        return;
    }
    struct local_outside outside = local_enter();
    peek_call_on_stack(argument, function, (char *)thread->spare_stack.ss_sp + CAPTURE_STACK);
    local_leave(outside);
}
